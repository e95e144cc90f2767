"""Booting and deleting a workload's servers on GPU hosts in the sandbox."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence

from accel_sched import sandbox
from accel_sched.sandbox import gpus
from accel_sched.simulation import local_cloud
from accel_sched.simulation.gpus.run import Comparison, Landing, Run
from accel_sched.simulation.gpus.workload import Host, Server
from accel_sched.simulation.local_cloud import Scheduler

# With placement as it comes, one request for eight GPUs would take minutes.
STOCK = Scheduler("Stock Nova", gpus.STOCK, gpus.TUNED_PLACEMENT)
TUNED = Scheduler("Tuned Nova", gpus.TUNED, gpus.TUNED_PLACEMENT)
PLUGIN = Scheduler("accel-sched", gpus.PLUGIN)

# GiB; so much that the disk decides nothing but ties.
_DISK = 10**9


def compare(cloud: sandbox.Sandbox, hosts: Sequence[Host], servers: Sequence[Server]) -> Comparison:
    return Comparison(*(run(cloud, one, hosts, servers) for one in (STOCK, TUNED, PLUGIN)))


def run(
    cloud: sandbox.Sandbox, scheduler: Scheduler, hosts: Sequence[Host], servers: Sequence[Server]
) -> Run:
    """``servers`` are in order of start. One that is refused does not come back."""
    trees = [_tree(number, host) for number, host in enumerate(hosts)]
    local_cloud.begin_run(cloud, scheduler, trees)
    arrivals = local_cloud.with_progress(servers, scheduler.name)
    return Run(scheduler.name, hosts, list(_replay(cloud, trees, arrivals)))


def _tree(number: int, host: Host) -> sandbox.Provider:
    tree = gpus.gpu_host(f"host{number}", host.gpus, vcpus=host.vcpus, ram=host.ram)
    # Nova takes equal hosts in the order of a set, so each has a little less than the last.
    tree.inventory["DISK_GB"] = _DISK - number
    return tree


def _replay(
    cloud: sandbox.Sandbox, trees: Sequence[sandbox.Provider], servers: Iterable[Server]
) -> Iterator[Landing]:
    hosts = {tree.name: number for number, tree in enumerate(trees)}
    running: list[tuple[float, int, sandbox.Server]] = []
    for number, server in enumerate(servers):
        while running and running[0][0] <= server.start:
            *_, ended = heapq.heappop(running)
            cloud.delete(ended)
            cloud.report_usage(ended.host)
        try:
            booted = cloud.boot(gpus.flavor(server.gpus), vcpus=server.vcpus, ram=server.ram)
        except sandbox.NoValidHost:
            yield Landing(server)
            continue
        cloud.report_usage(booted.host)
        heapq.heappush(running, (server.end, number, booted))
        yield Landing(server, hosts[booted.host])
