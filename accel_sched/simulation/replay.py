"""Booting and deleting a workload's servers in the sandbox."""

from __future__ import annotations

import contextlib
import heapq
import random
from collections.abc import Iterable, Iterator, Sequence

import fixtures
import tqdm

from accel_sched import sandbox
from accel_sched.sandbox.hardware import FPGA
from accel_sched.simulation.run import Comparison, Landing, Run
from accel_sched.simulation.workload import REGIONS_PER_HOST, Server

_RAM = 262144


def compare(servers: Sequence[Server], loaded: Sequence[str | None]) -> Comparison:
    """``servers`` are in order of start; ``loaded`` has each region's function before them."""
    hosts = _fleet(loaded)
    regions = [node.name for host in hosts for node, _ in host.walk() if FPGA in node.inventory]
    runs = []
    with _local_cloud() as cloud:
        for scheduler, nova_conf in ("Stock Nova", sandbox.STOCK), ("accel-sched", sandbox.FULL):
            cloud.reset(*hosts)
            cloud.restart(nova_conf)
            random.seed(0)  # The plugin breaks ties by chance, and a result should repeat.
            bar = tqdm.tqdm(servers, desc=scheduler, unit="server", leave=False, disable=None)
            runs.append(Run(scheduler, regions, list(_replay(cloud, bar))))
    return Comparison(*runs)


@contextlib.contextmanager
def _local_cloud() -> Iterator[sandbox.Sandbox]:
    # Placement lists candidates in the order of a set, and stock Nova takes the first.
    with fixtures.EnvironmentVariable("PYTHONHASHSEED", "0"), sandbox.Sandbox() as cloud:
        yield cloud


def _fleet(loaded: Sequence[str | None]) -> list[sandbox.Provider]:
    # Nova takes equal hosts in the order of a set too, so each has a MiB less than the last.
    return [
        sandbox.fpga_host(f"host{n}", *loaded[first : first + REGIONS_PER_HOST], ram=_RAM - n)
        for n, first in enumerate(range(0, len(loaded), REGIONS_PER_HOST), 1)
    ]


def _replay(cloud: sandbox.Sandbox, servers: Iterable[Server]) -> Iterator[Landing]:
    running: list[tuple[float, int, sandbox.Server]] = []
    for number, server in enumerate(servers):
        while running and running[0][0] <= server.start:
            *_, ended = heapq.heappop(running)
            cloud.delete(ended)
            cloud.report_usage(ended.host)
        wish = f"function1:{sandbox.function_trait(server.function)}"
        try:
            booted = cloud.boot({f"resources1:{FPGA}": "1", wish: "required"})
        except sandbox.NoValidHost:
            yield Landing(server, None, False)
            continue
        cloud.report_usage(booted.host)
        heapq.heappush(running, (server.end, number, booted))
        [region] = booted.groups["1"]
        yield Landing(server, region, cloud.program(region, server.function))
