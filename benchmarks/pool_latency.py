"""A GPU boot in a pool of 250 hosts, as a ratio to stock Nova, and its calls as the pool fills.

Every project has a limit and a guarantee, and the pool keeps whole hosts.
"""

from __future__ import annotations

import gc
import random
import time
from collections.abc import Iterator

import sqlalchemy as sa

from accel_sched import sandbox
from benchmarks.latency import Timing, summary
from benchmarks.tracker_latency import GPUS, NODE
from tests.nova.busy_site import BusySite
from tests.sites.machines import GIB, Machine
from tests.sites.pci import Mode

HOSTS, WHOLE_HOSTS, ROUNDS = 250, 4, 7
# These are the servers and the projects at each of two sizes.
SIZES = (150, 20), (1500, 200)


def project(number: int) -> str:
    return f"{number:032x}"


def fill(site: BusySite) -> Iterator[str]:
    chance, servers = random.Random(0), 0
    places = [name for name in list(site.computes)[2 * WHOLE_HOSTS :] for _ in GPUS]
    chance.shuffle(places)
    for wanted, projects in SIZES:
        for number in range(servers, wanted):
            site.lodge(places[number], 1, project(number % projects), vcpus=4, ram=64 * GIB)
        keys = {"accel_sched:whole_hosts": WHOLE_HOSTS}
        for number in range(projects):
            keys[f"accel_sched:limit:{project(number)}"] = 16
            keys[f"accel_sched:guarantee:{project(number)}"] = 8
        site.set_keys("pool-h100", keys)
        servers = wanted
        yield f"{servers} servers of {projects} projects"


def time_boot(site: BusySite) -> tuple[Timing, str]:
    request = site.accept("gpu:1", vcpus=4, ram=64 * GIB, project_id=project(0))
    statements: list[object] = []

    def count(*statement: object) -> None:
        statements.append(None)

    site.cloud.placement.requests()
    sa.event.listen(sa.engine.Engine, "before_cursor_execute", count)
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    [server] = site.choose(request)
    timing = Timing(time.perf_counter() - wall, time.process_time() - cpu)
    sa.event.remove(sa.engine.Engine, "before_cursor_execute", count)
    calls = f"{len(site.cloud.placement.requests())} calls, {len(statements)} SQL statements"
    site.delete(server)
    site.answer(request, [])
    return timing, calls


def compare(site: BusySite) -> str:
    stock: list[Timing] = []
    ours: list[Timing] = []
    turns, calls = [(sandbox.STOCK, stock), (sandbox.WEIGHERS, ours)], {}
    for _ in range(ROUNDS):
        for nova_conf, seen in turns:
            site.restart(nova_conf)
            time_boot(site)  # A worker's first request fills Nova's caches and ours.
            timing, calls[nova_conf] = time_boot(site)
            seen.append(timing)
        turns.reverse()
    wall = summary([timing.wall for timing in stock], [timing.wall for timing in ours])
    cpu = summary([timing.cpu for timing in stock], [timing.cpu for timing in ours])
    return f"wall {wall}, scheduler CPU {cpu}; {calls[sandbox.WEIGHERS]}"


def main() -> None:
    machines = [Machine(f"h{n}", GPUS, [NODE] * 2, {"pool": "h100"}) for n in range(HOSTS)]
    with sandbox.Sandbox() as cloud:
        for mode in Mode.TRACKER, Mode.PLACEMENT:
            site = BusySite(cloud, mode, machines)
            for size in fill(site):
                print(f"{mode.value}, {size}: {compare(site)}", flush=True)


if __name__ == "__main__":
    main()
