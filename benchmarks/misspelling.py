"""What misspelt function names cost the scheduler, as a ratio to stock Nova's request.

Stock Nova ignores the names and places the server. The plugin refuses it, and suggests names.
"""

import contextlib
import gc
import json
import logging
import pathlib
import sys
import tempfile
import time

from nova.exception import NoValidHost

from accel_sched import sandbox
from accel_sched.sandbox.hardware import FPGA
from benchmarks.latency import summary

NAMES = 5000
GROUPS = 8
# Nova's longest key.
LONGEST = 255 - len("function_name1:")


def asking_for(names: list[str]) -> dict[str, str]:
    specs = {"group_policy": "none"}
    for group, name in enumerate(names, 1):
        specs[f"resources{group}:{FPGA}"] = "1"
        specs[f"function_name{group}:{name}"] = "required"
    return specs


def cpu_time(cloud: sandbox.Sandbox, specs: dict[str, str]) -> float:
    gc.collect()
    servers = []
    start = time.process_time()
    with contextlib.suppress(NoValidHost):
        servers.append(cloud.boot(specs))
    spent = time.process_time() - start
    for server in servers:
        cloud.delete(server)
    return spent


def compare(cloud: sandbox.Sandbox, plugin: str, title: str, names: list[str], rounds: int) -> None:
    stock: list[float] = []
    ours: list[float] = []
    turns = [(sandbox.STOCK, stock), (plugin, ours)]
    for _ in range(rounds):
        for nova_conf, seen in turns:
            cloud.restart(nova_conf)
            cpu_time(cloud, asking_for(["misspelt"]))  # The first one indexes the names.
            seen.append(cpu_time(cloud, asking_for(names)))
        turns.reverse()
    print(f"{title}: scheduler CPU {summary(stock, ours)}", flush=True)


def main(rounds: int = 20) -> None:
    logging.disable(logging.WARNING)
    bitstreams = [{"name": f"function-{n:04}", "function": f"{n:032x}"} for n in range(NAMES)]
    with tempfile.TemporaryDirectory() as folder, sandbox.Sandbox() as cloud:
        path = pathlib.Path(folder, "catalog.yaml")
        path.write_text(json.dumps({"version": 1, "bitstreams": bitstreams}))
        plugin = f"{sandbox.WEIGHERS}[accel_sched]\ncatalog_file = {path}\n"
        # One candidate to a host, so that the request itself is cheap and hides nothing.
        cloud.reset(
            *(sandbox.host(f"h{n}", sandbox.region(f"r{n}", slots=GROUPS)) for n in range(10))
        )
        short = [f"fucntion-{n:04}" for n in range(GROUPS)]
        compare(cloud, plugin, f"{GROUPS} misspelt names among {NAMES:,}", short, rounds)
        long = [(name * 20)[:LONGEST] for name in short]
        compare(cloud, plugin, f"the same, of {LONGEST} characters", long, rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
