"""The optional libraries."""

import importlib.util

from accel_sched.errors import Error

_MODULES = {
    "client": {"openstack": "openstacksdk", "tqdm": "tqdm"},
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
