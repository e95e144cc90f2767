"""Whether a conductor with the same files would load functions on demand."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Iterator

from nova import objects

from accel_sched.commands.shared.findings import ERROR, OK, WARNING, Finding
from accel_sched.commands.shared.on_demand import DRIVER, Setup
from accel_sched.engine.fleet import Fleet
from accel_sched.errors import UnsupportedNova
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.nova import hooks

_ENTRY_POINT = ("oslo.messaging.notify.drivers", DRIVER)
_OWN_FILES = "Every nova-conductor, a cell's too, reads its own files, so run this on each one's."


def findings(setup: Setup, fleet: Fleet) -> Iterator[Finding]:
    for value in setup.garbled:
        cause = f"driver = {value} loads no notification driver, because a line holds one name."
        yield Finding(ERROR, cause, f"Write driver = {DRIVER}, and a line for each other driver.")
    regions = sum(
        device.resource_class == CYBORG_FPGA and device.region.suits_cyborg
        for device in fleet.accelerators()
        if device.region
    )
    if not (setup.has_line or regions):
        yield Finding(OK, "Loading on demand is off, and no region that Cyborg programs is seen.")
        return
    faults = list(_faults(ERROR if setup.has_line else WARNING))
    if not setup.is_on:
        cause = (
            f"Loading on demand is off: {setup.cause}. So a flavor that names a function gets none "
            "of Cyborg's regions that lack it."
        )
        yield Finding(WARNING, cause, f"To turn it on, {setup.fix}. {_OWN_FILES}")
    elif not faults:
        yield Finding(OK, "These files set up loading on demand.", _OWN_FILES)
    yield from faults


def _faults(level: str) -> Iterator[Finding]:
    """Yield what would keep our driver from working in a conductor of this installation."""
    if not _has_entry_point():
        cause = (
            f"The notification driver {DRIVER} is not installed, so a conductor starts without it."
        )
        yield Finding(
            level, cause, "Install accel-sched again with pip, where nova-conductor runs."
        )
    try:
        objects.register_all()  # The conductor's module needs them as it loads.
        from accel_sched.nova import conductor_seam

        hooks.check(conductor_seam.HOOKS)
    except (ImportError, UnsupportedNova) as error:
        yield Finding(level, f"With the driver {DRIVER}, nova-conductor will not start: {error}")


def _has_entry_point() -> bool:
    points = (point for found in importlib.metadata.distributions() for point in found.entry_points)
    return any((point.group, point.name) == _ENTRY_POINT for point in points)
