"""The time of a request on hosts whose devices only the PCI tracker knows, as a ratio to stock."""

from __future__ import annotations

import gc
import random
import sys
import time
from typing import NamedTuple

from accel_sched import sandbox
from accel_sched.sandbox.machines import GIB, Machine, Node
from accel_sched.sandbox.pci import GPU, NIC, Mode, spread
from accel_sched.sandbox.sites import PINNED, GpuSite
from benchmarks.latency import Timing, summary

HOSTS, HOSTS_PER_RACK, RACKS_PER_SPINE = 250, 25, 5
GPUS, NICS = spread(GPU, 8), spread(NIC, 8)
NODE = Node(shared_cpus=32, dedicated_cpus=32, ram=512 * GIB)
RACKS = "[accel_sched]\ntopology_keys = rack,spine\n"


class Case(NamedTuple):
    title: str
    gpus: int = 0
    nics: int = 0
    pinned: bool = False
    racks: bool = False
    in_group: bool = False
    count: int = 1
    rounds: int = 12


CASES = {
    "plain": Case("A plain server"),
    "one": Case("One GPU", gpus=1),
    "pinned": Case("4 GPUs and 4 NICs, pinned", gpus=4, nics=4, pinned=True, rounds=8),
    "racks": Case("One GPU, with racks", gpus=1, racks=True),
    "group": Case("A group's first server, with racks", gpus=8, nics=8, racks=True, in_group=True),
    "batch": Case("16 servers, with racks", gpus=8, nics=8, racks=True, count=16, rounds=6),
}


def used_site(cloud: sandbox.Sandbox) -> GpuSite:
    """From a fifth of the first rack's hosts to most of the last rack's have servers."""
    machines = []
    for n in range(HOSTS):
        rack = n // HOSTS_PER_RACK
        location = {"rack": f"r{rack}", "spine": f"s{rack // RACKS_PER_SPINE}"}
        machines.append(Machine(f"h{n}", GPUS + NICS, [NODE] * 2, location, 8 * GIB))
    site, chance = GpuSite(cloud, Mode.TRACKER, machines), random.Random(0)
    for n, machine in enumerate(machines):
        if chance.random() < 0.2 + 0.7 * n / HOSTS:
            add_servers(site, machine.name, chance)
    return site


def add_servers(site: GpuSite, host: str, chance: random.Random) -> None:
    for node in chance.choice([[0], [1], [0, 1]]):
        taken = chance.sample(range(4 * node, 4 * node + 4), chance.randint(1, 4))
        nics = [NICS[n] for n in taken] if chance.random() < 0.5 else []
        site.occupy(
            host,
            *(GPUS[n] for n in taken),
            *nics,
            vcpus=len(taken) * chance.choice([2, 4, 8]),
            ram=len(taken) * chance.choice([16, 32, 64, 96]) * GIB,
            pinned_to=chance.choice([node, None]),
        )


def request_spec(site: GpuSite, case: Case) -> object:
    counts = {GPU.alias: case.gpus, NIC.alias: case.nics}
    aliases = ",".join(f"{alias}:{count}" for alias, count in counts.items() if count)
    size = max(case.gpus, 1)
    spec = site.request_spec(
        aliases, PINNED if case.pinned else {}, vcpus=6 * size, ram=64 * GIB * size
    )
    if case.in_group:
        spec.instance_group = site.group("anti-affinity")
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
    first = case._replace(count=1) if case.gpus else CASES["one"]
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
        site = used_site(cloud)
        for case in cases:
            compare(site, case)


if __name__ == "__main__":
    main()
