"""The time of a request on hosts with PCI devices, as a ratio to stock Nova.

Only the PCI tracker knows the devices, except in the cases whose names end in "placement".
"""

from __future__ import annotations

import gc
import itertools
import random
import sys
import time
from typing import NamedTuple

from accel_sched import sandbox
from benchmarks.latency import Timing, summary
from tests.sites.gpu_site import PINNED, GpuSite, Guest
from tests.sites.machines import GIB, Machine, Node
from tests.sites.pci import GPU, GPU_VF, NIC, Device, Mode, spread

HOSTS, HOSTS_PER_RACK, RACKS_PER_SPINE = 250, 25, 5
SLICED_HOSTS = 100
GPUS, NICS = spread(GPU, 8), spread(NIC, 8)
NODE = Node(shared_cpus=32, dedicated_cpus=32, ram=512 * GIB)
RACKS = "[accel_sched]\ntopology_keys = rack,spine\n"


class Fleet(NamedTuple):
    # With any virtual functions, each host's eight GPUs are sliced into this many in all.
    functions: int = 0
    mode: Mode = Mode.TRACKER


class Case(NamedTuple):
    title: str
    gpus: int = 0
    nics: int = 0
    pinned: bool = False
    racks: bool = False
    policy: str | None = None
    count: int = 1
    rounds: int = 12
    fleet: Fleet = Fleet()


CASES = {
    "plain": Case("A plain server"),
    "one": Case("One GPU", gpus=1),
    "pinned": Case("4 GPUs and 4 NICs, pinned", gpus=4, nics=4, pinned=True, rounds=8),
    "racks": Case("One GPU, with racks", gpus=1, racks=True),
    "group": Case(
        "A group's first server, with racks", gpus=8, nics=8, racks=True, policy="anti-affinity"
    ),
    "batch": Case("16 servers, with racks", gpus=8, nics=8, racks=True, count=16, rounds=6),
}

ON_FUNCTIONS = {
    "plain": CASES["plain"],
    "one": Case("One virtual function", gpus=1),
    "affinity": Case("An affinity group's first server", gpus=1, policy="affinity"),
    "batch": Case("16 servers, with racks", gpus=1, racks=True, count=16, rounds=6),
}
CASES |= {
    f"{name}-{functions}{'-placement' * (mode is Mode.PLACEMENT)}": case._replace(
        title=f"{case.title} ({functions} functions, {mode.value})",
        fleet=Fleet(functions, mode),
    )
    for mode, functions in itertools.product((Mode.TRACKER, Mode.PLACEMENT), (32, 320))
    for name, case in ON_FUNCTIONS.items()
}


def used_site(cloud: sandbox.Sandbox, fleet: Fleet) -> GpuSite:
    """From a fifth of the first rack's hosts to most of the last rack's have servers."""
    machines = []
    gpus = spread(GPU_VF, 8, count=fleet.functions // 8) if fleet.functions else GPUS
    hosts = SLICED_HOSTS if fleet.functions else HOSTS
    for n in range(hosts):
        rack = n // HOSTS_PER_RACK
        location = {"rack": f"r{rack}", "spine": f"s{rack // RACKS_PER_SPINE}"}
        machines.append(Machine(f"h{n}", gpus + NICS, [NODE] * 2, location, 8 * GIB))
    site, chance = GpuSite(cloud, fleet.mode, machines), random.Random(0)
    for n, machine in enumerate(machines):
        if chance.random() < 0.2 + 0.7 * n / hosts:
            add_servers(site, machine.name, chance, gpus)
    return site


def add_servers(
    site: GpuSite, host: str, chance: random.Random, gpus: list[Device] = GPUS
) -> list[Guest]:
    guests = []
    for node in chance.choice([[0], [1], [0, 1]]):
        taken = chance.sample(range(4 * node, 4 * node + 4), chance.randint(1, 4))
        nics = [NICS[n] for n in taken] if chance.random() < 0.5 else []
        guest = site.occupy(
            host,
            *(gpus[n] for n in taken),
            *nics,
            vcpus=len(taken) * chance.choice([2, 4, 8]),
            ram=len(taken) * chance.choice([16, 32, 64, 96]) * GIB,
            pinned_to=chance.choice([node, None]),
        )
        guests.append(guest)
    return guests


def request_spec(site: GpuSite, case: Case) -> object:
    counts = {(GPU_VF if case.fleet.functions else GPU).alias: case.gpus, NIC.alias: case.nics}
    aliases = ",".join(f"{alias}:{count}" for alias, count in counts.items() if count)
    size = max(case.gpus, 1)
    # A server with a virtual function is small, so that the functions run out first.
    vcpus, ram = (1, 4 * GIB) if case.fleet.functions else (6 * size, 64 * GIB * size)
    spec = site.request_spec(aliases, PINNED if case.pinned else {}, vcpus=vcpus, ram=ram)
    if case.policy:
        spec.instance_group = site.group(case.policy)
        spec.instance_group.members = [spec.instance_uuid]
    return spec


def time_request(site: GpuSite, case: Case) -> Timing:
    spec = request_spec(site, case)
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    servers = site.cloud.schedule(spec, case.count)
    timing = Timing(time.perf_counter() - wall, time.process_time() - cpu)
    for server in servers:
        site.delete(server)
    return timing


def compare(site: GpuSite, case: Case) -> None:
    """Time the two in pairs: a shared machine changes speed, but less so within a pair."""
    stock: list[Timing] = []
    ours: list[Timing] = []
    turns = [(sandbox.STOCK, stock), (sandbox.WEIGHERS + RACKS * case.racks, ours)]
    # A worker's first request fills Nova's caches and ours, and gives packing a shape to keep.
    first = case._replace(count=1, gpus=case.gpus or 1)
    for _ in range(case.rounds):
        for nova_conf, seen in turns:
            site.restart(nova_conf)
            time_request(site, first)
            seen.append(time_request(site, case))
        turns.reverse()
    wall = summary([timing.wall for timing in stock], [timing.wall for timing in ours])
    cpu = summary([timing.cpu for timing in stock], [timing.cpu for timing in ours])
    print(f"{case.title}: wall {wall}, scheduler CPU {cpu}", flush=True)


def main() -> None:
    """The arguments, if any, name the cases to run."""
    cases = [CASES[name] for name in sys.argv[1:] or CASES]
    with sandbox.Sandbox() as cloud:
        for fleet, on_fleet in itertools.groupby(cases, key=lambda case: case.fleet):
            site = used_site(cloud, fleet)
            for case in on_fleet:
                compare(site, case)


if __name__ == "__main__":
    main()
