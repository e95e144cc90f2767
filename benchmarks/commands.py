"""The time of each command, and of finding a refusal's cause, in stock boots on the same fleet."""

from __future__ import annotations

import argparse
import contextlib
import functools
import pathlib
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from unittest import mock

from accel_sched import sandbox
from accel_sched.nova.request import ScheduledRequest
from benchmarks.latency import summary
from benchmarks.tracker_latency import GPUS, NICS, NODE, add_servers
from tests.nova.busy_site import BusySite
from tests.sites.gpu_site import PINNED
from tests.sites.machines import GIB, Machine
from tests.sites.pci import GPU, NIC, Mode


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


def used_site(cloud: sandbox.Sandbox, mode: Mode, hosts: int) -> BusySite:
    """Half of the hosts have servers of random sizes, so few of those are alike."""
    machines = [Machine(f"h{n}", GPUS + NICS, [NODE] * 2, {}, 8 * GIB) for n in range(hosts)]
    site, chance = BusySite(cloud, mode, machines, sandbox.STOCK), random.Random(0)
    for machine in chance.sample(machines, hosts // 2):
        for guest in add_servers(site, machine.name, chance):
            site.register(guest)
    for name, flavor in flavors().items():
        cloud.add_flavor(name, *flavor)
    return site


def time_stock_boot(site: BusySite) -> float:
    """This is the cheapest flavor. With PCI in placement, stock Nova needs minutes for some."""
    specs, vcpus, ram = flavors()["g1.small"]
    spec = site.request_spec("", specs, vcpus=vcpus, ram=ram)
    start = time.perf_counter()
    [server] = site.cloud.schedule(spec)
    seconds = time.perf_counter() - start
    site.delete(server)
    return seconds


def time_search(site: BusySite, aliases: str, ram: int, code: str) -> float:
    """This times only what the search for the cause adds to the refusal."""
    search, seconds = ScheduledRequest._diagnose, []

    def timed(*args: object) -> object:
        start = time.perf_counter()
        cause = search(*args)
        seconds.append(time.perf_counter() - start)
        assert cause.code == code, cause
        return cause

    patch = mock.patch.object(ScheduledRequest, "_diagnose", timed)
    with patch, contextlib.suppress(sandbox.NoValidHost):
        site.schedule(site.request_spec(aliases, ram=ram))
    return seconds[0]


def time_command(site: BusySite, *words: str) -> float:
    """This times the whole program, from its start."""
    program = pathlib.Path(sys.executable).with_name("accel-sched")
    start = time.perf_counter()
    command = [program, "--config-file", site.cloud.config_file, *words]
    done = subprocess.run(command, capture_output=True, env={})
    assert done.stdout, done.stderr
    return time.perf_counter() - start


def searches(site: BusySite) -> Iterator[tuple[str, Callable[[], float]]]:
    """No host stays whole, so each of these is refused."""
    whole = 2 * NODE.ram - 8 * GIB
    for name in site.computes:
        if site.free_gpus(name) == len(GPUS + NICS):
            site.lodge(name, 1)
    for aliases, ram, code in (
        ("gpu:8", GIB, "devices_scattered"),
        ("gpu:1", whole, "ram"),
        ("gpu:1", whole + 1, "no_such_host"),
    ):
        yield f"The cause {code}", functools.partial(time_search, site, aliases, ram, code)


def plans(site: BusySite) -> Iterator[tuple[str, Callable[[], float]]]:
    """This follows ``searches``, so every server of eight GPUs needs moves."""
    # No NUMA node has eight GPUs, which only Nova's filters can tell, host by host.
    site.cloud.add_flavor("hopeless", {"pci_passthrough:alias": "gpu:8", **PINNED}, 8, 64 * GIB)
    for goal in "g8.small", "g8.small --count 20", "hopeless":
        words = "plan", "--room-for", *goal.split()
        yield " ".join(words), functools.partial(time_command, site, *words)


def commands(site: BusySite, folder: str) -> Iterator[tuple[str, Callable[[], float]]]:
    log = f"{folder}/decisions.jsonl"
    site.restart(f"{sandbox.WEIGHERS}[accel_sched]\ndecision_log = {log}\n")
    sent = site.send("gpu:1")
    site.finish(sent)
    [server] = sent[0].servers
    busy = [name for name in site.computes if site.consumers(name)]
    for words in (
        ["explain", "g1.small"],
        ["explain", "--server", server],
        ["capacity"],
        ["status"],
        ["allocation", server],
        ["why", server, log],
        ["check", "--all"],
        ["status", "--projects"],
        ["plan", "--empty", *busy[:10]],
        ["simulate", f"--save-fleet={folder}/f.csv", f"--save-trace={folder}/t.csv"],
    ):
        title = " ".join(word for word in words[:2] if word != server and folder not in word)
        yield title, functools.partial(time_command, site, *words)


def compare(site: BusySite, cases: dict[str, Callable[[], float]], rounds: int) -> Iterator[str]:
    stock: list[float] = []
    ours: dict[str, list[float]] = {title: [] for title in cases}
    for _ in range(rounds):
        site.restart(sandbox.STOCK)
        time_stock_boot(site)  # A worker's first request fills Nova's caches.
        stock.append(time_stock_boot(site))
        site.restart(sandbox.WEIGHERS)
        for title, measure in cases.items():
            ours[title].append(measure())
    return (f"{title}: {summary(stock, seconds)}" for title, seconds in ours.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="*", type=int, default=[10, 1000])
    parser.add_argument("--placement", action="store_true", help="GPUs are in placement")
    parser.add_argument("--only", default="", help="a pattern for the titles of the cases")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with sandbox.Sandbox() as cloud, tempfile.TemporaryDirectory() as folder:
        mode = Mode.PLACEMENT if arguments.placement else Mode.TRACKER
        for hosts in arguments.hosts:
            site = used_site(cloud, mode, hosts)
            for cases in commands(site, folder), searches(site), plans(site):
                chosen = {title: case for title, case in cases if re.search(arguments.only, title)}
                for line in compare(site, chosen, arguments.rounds) if chosen else ():
                    print(f"{hosts} hosts, {mode.value}: {line}", flush=True)


if __name__ == "__main__":
    main()
