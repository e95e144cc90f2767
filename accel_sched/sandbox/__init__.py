"""A local cloud: Nova's real scheduler, and the real placement on SQLite.

Import this before any other part of Nova, which chooses between threads and
eventlet as it loads.
"""

import inspect
import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from nova import monkey_patch  # Before Nova 32, importing it is what patches.

    if hasattr(monkey_patch, "patch"):
        has_threads = "backend" in inspect.signature(monkey_patch.patch).parameters
        monkey_patch.patch(**({"backend": "threading"} if has_threads else {}))

    from accel_sched.sandbox.cloud import NoValidHost, Sandbox, Server
    from accel_sched.sandbox.configurations import FULL, STOCK, WEIGHERS
    from accel_sched.sandbox.hardware import Provider, fpga_host, function_trait, host, region

__all__ = [
    "FULL",
    "STOCK",
    "WEIGHERS",
    "NoValidHost",
    "Provider",
    "Sandbox",
    "Server",
    "fpga_host",
    "function_trait",
    "host",
    "region",
]
