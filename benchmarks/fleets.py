"""The fleets and flavors that the benchmarks share."""

from __future__ import annotations

from accel_sched import sandbox
from accel_sched.sandbox.hardware import FPGA

WANTED = "gzip"


def flavor(*functions: str) -> dict[str, str]:
    specs = {"group_policy": "isolate"}
    for group, function in enumerate(functions, 1):
        specs[f"resources{group}:{FPGA}"] = "1"
        specs[f"function{group}:{sandbox.function_trait(function)}"] = "required"
    return specs


def mixed_fleet(hosts: int, warm: int | None = None) -> list[sandbox.Provider]:
    """Four regions to a host, one of them blank. ``warm`` hold WANTED, or else one in fifty."""
    first_warm = hosts - (hosts * 4 // 50 if warm is None else warm)
    return [
        sandbox.fpga_host(f"h{n}", "aes", WANTED if n >= first_warm else "md5", f"f{n % 30}", None)
        for n in range(hosts)
    ]


def reply_limit(candidates: int) -> str:
    return f"[scheduler]\nmax_placement_results = {candidates}\n"
