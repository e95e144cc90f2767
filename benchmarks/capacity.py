"""The time of ``capacity`` for 20 flavors on 1,000 hosts, as a ratio to one stock boot there."""

from __future__ import annotations

import json
import pathlib
import random
import statistics
import subprocess
import sys
import time

from accel_sched import sandbox
from benchmarks.latency import summary
from benchmarks.tracker_latency import GPUS, NICS, NODE, add_servers
from tests.sites.gpu_site import PINNED, GpuSite
from tests.sites.machines import GIB, Machine
from tests.sites.pci import GPU, NIC, Mode

HOSTS, ROUNDS = 1000, 3


def flavors() -> dict[str, tuple[dict[str, str], int, int]]:
    """Each size comes with few or many CPUs, pinned or not, and with NICs."""
    found = {}
    for gpus in 1, 2, 4, 8:
        alias = {"pci_passthrough:alias": f"{GPU.alias}:{gpus}"}
        with_nics = {"pci_passthrough:alias": f"{GPU.alias}:{gpus},{NIC.alias}:{gpus}"}
        pinned = {**PINNED, "hw:numa_nodes": "2" if gpus == 8 else "1"}
        for kind, specs, vcpus, ram in (
            ("small", alias, 4, 32),
            ("large", alias, 8, 120),
            ("pinned", alias | pinned, 6, 64),
            ("nics", with_nics, 6, 64),
            ("pinned-nics", with_nics | pinned, 6, 64),
        ):
            found[f"g{gpus}.{kind}"] = specs, vcpus * gpus, ram * gpus * GIB
    return found


def used_site(cloud: sandbox.Sandbox, mode: Mode) -> GpuSite:
    """Half of the hosts have servers of random sizes, so few of those are alike."""
    machines = [Machine(f"h{n}", GPUS + NICS, [NODE] * 2, {}, 8 * GIB) for n in range(HOSTS)]
    site, chance = GpuSite(cloud, mode, machines, sandbox.STOCK), random.Random(0)
    for machine in chance.sample(machines, HOSTS // 2):
        add_servers(site, machine.name, chance)
    for name, flavor in flavors().items():
        cloud.add_flavor(name, *flavor)
    return site


def time_stock_boot(site: GpuSite) -> float:
    """This is the cheapest flavor. With PCI in placement, stock Nova needs minutes for some."""
    specs, vcpus, ram = flavors()["g1.small"]
    spec = site.request_spec("", specs, vcpus=vcpus, ram=ram)
    start = time.perf_counter()
    [server] = site.cloud.schedule(spec)
    seconds = time.perf_counter() - start
    site.delete(server)
    return seconds


def time_capacity(site: GpuSite) -> float:
    """This times the whole program, from its start."""
    program = pathlib.Path(sys.executable).with_name("accel-sched")
    words = [program, "--config-file", site.cloud.config_file, "capacity", "-f", "json"]
    start = time.perf_counter()
    rows = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True, env={}).stdout)
    seconds = time.perf_counter() - start
    assert len(rows) == len(flavors()) and all(row["Fits"] for row in rows), rows
    return seconds


def main() -> None:
    """The arguments, if any, name the modes to run."""
    with sandbox.Sandbox() as cloud:
        for mode in map(Mode, sys.argv[1:] or ("tracker", "placement")):
            site = used_site(cloud, mode)
            time_stock_boot(site)  # A worker's first request fills Nova's caches.
            stock: list[float] = []
            ours: list[float] = []
            turns = [
                lambda: stock.append(statistics.median(time_stock_boot(site) for _ in range(3))),  # noqa: B023
                lambda: ours.append(time_capacity(site)),  # noqa: B023
            ]
            for _ in range(ROUNDS):
                for turn in turns:
                    turn()
                turns.reverse()
            print(f"20 flavors, {mode.value}: wall {summary(stock, ours)}", flush=True)


if __name__ == "__main__":
    main()
