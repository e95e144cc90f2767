"""FPGA and GPU scheduling for an unmodified Nova scheduler."""

from typing import Any


def all_weighers() -> list[type]:
    """The classes for ``[filter_scheduler] weight_classes``."""
    return _classes_in("accel_sched.weighers")


def all_filters() -> list[type]:
    """The classes for ``[filter_scheduler] available_filters``."""
    return _classes_in("accel_sched.filters")


def _classes_in(namespace: str) -> list[type]:
    from stevedore import extension

    # Left to itself, stevedore would log a broken class and start without it.
    def fail(manager: object, entry_point: object, error: BaseException) -> None:
        raise error

    found: Any = extension.ExtensionManager(namespace, on_load_failure_callback=fail)
    return [found[name].plugin for name in sorted(found.names())]
