"""The optional libraries."""

import contextlib
import importlib.util
import warnings
from collections.abc import Iterator

from accel_sched.errors import Error

_MODULES = {
    "client": {"openstack": "openstacksdk"},
    "exporter": {"prometheus_client": "prometheus-client"},
    "report": {"jinja2": "Jinja2", "matplotlib": "matplotlib"},
    "sandbox": {
        "nova": "nova",
        "placement": "openstack-placement",
        "fixtures": "fixtures",
        "tqdm": "tqdm",
    },
}


def require(extra: str) -> None:
    missing = [
        package
        for module, package in _MODULES[extra].items()
        if importlib.util.find_spec(module) is None
    ]
    if missing:
        raise Error(
            f"this command needs {', '.join(missing)}: "
            f"in the accel-sched source tree, run pip install '.[{extra}]'"
        )


@contextlib.contextmanager
def loading_nova() -> Iterator[None]:
    """Import Nova within this block. That takes seconds, and its libraries give many warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Nova 32 chooses threads as this loads its API, and fails if its scheduler loaded first.
        importlib.import_module("accel_sched.nova.parsers")
        yield
