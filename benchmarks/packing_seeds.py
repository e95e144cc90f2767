"""How often the plugin refuses less GPU demand than tuned Nova, over many seeded traces.

Each family makes a fleet and its servers from a seed. Both schedulers replay them in
``packing_model``, and the plugin starts each trace with no history.
"""

from __future__ import annotations

import argparse
import functools
import math
import pathlib
import random
import statistics
from collections.abc import Callable, Sequence

from accel_sched.errors import BadInput
from accel_sched.simulation.gpus import files, workload
from accel_sched.simulation.gpus.workload import GpuServer, Host
from benchmarks import packing_model

Trace = tuple[Sequence[Host], Sequence[GpuServer]]

EXAMPLE_FLEET = pathlib.Path(__file__).parents[1] / "etc" / "gpu-fleet.csv"
GIB = 1024
EIGHT_GPUS = Host("", 96, 768 * GIB, 8)
# These are the CPUs and the GiB of RAM that a host of a mixed fleet may have for each GPU.
BESIDE_A_GPU = ((8, 48), (12, 96), (16, 64), (24, 128), (32, 256))
# The load is the share of the GPUs that would be busy if no server were refused.
LOADS = (0.6, 1.1)
TUNED_MULTIPLIER = 100


def example(seed: int) -> Trace:
    hosts = files.read_fleet(str(EXAMPLE_FLEET))
    return hosts, workload.generate(hosts, seed)


def uniform(seed: int) -> Trace:
    hosts = [EIGHT_GPUS] * 16
    return hosts, workload.generate(hosts, seed)


def mixed(seed: int) -> Trace:
    """Two to four kinds of GPU host, up to three hosts without GPUs, and any load."""
    chance = random.Random(f"mixed {seed}")
    hosts = [Host("", 64, 256 * GIB, 0)] * chance.randint(0, 3)
    for gpus in (8, *chance.choices((1, 2, 4, 8), k=chance.randint(1, 3))):
        vcpus, ram = chance.choice(BESIDE_A_GPU)
        hosts += [Host("", vcpus * gpus, ram * GIB * gpus, gpus)] * chance.randint(2, 8)
    return hosts, drawn_from(hosts, workload.generate(hosts, seed), chance)


def flavors(seed: int) -> Trace:
    """Each flavor has its GPUs' share of the host, so only GPUs run out."""
    chance, hosts = random.Random(f"flavors {seed}"), [EIGHT_GPUS] * 16
    sizes = chance.choices((1, 2, 4, 8), [chance.random() / gpus for gpus in (1, 2, 4, 8)], k=400)
    servers = [GpuServer(0, chance.expovariate(1), 12 * n, 96 * GIB * n, n) for n in sizes]
    return hosts, drawn_from(hosts, servers, chance)


def like(hosts: Sequence[Host], servers: Sequence[GpuServer], seed: int) -> Trace:
    return hosts, drawn_from(hosts, servers, random.Random(f"like {seed}"))


def drawn_from(
    hosts: Sequence[Host], servers: Sequence[GpuServer], chance: random.Random
) -> list[GpuServer]:
    """As many servers, with the sizes and lifetimes of random ones, and Poisson arrivals."""
    busy = statistics.mean(server.gpus * (server.end - server.start) for server in servers)
    rate = chance.uniform(*LOADS) * sum(host.gpus for host in hosts) / busy
    drawn, now = [], 0.0
    for server in chance.choices(servers, k=len(servers)):
        drawn.append(server._replace(start=now, end=now + server.end - server.start))
        now += chance.expovariate(rate)
    return drawn


FAMILIES = {family.__name__: family for family in (example, uniform, mixed, flavors)}


def describe(family: Callable[[int], Trace], seeds: range, tracker: bool) -> str:
    ours, theirs = [], []
    for trace in map(family, seeds):
        ours.append(packing_model.run(packing_model.Plugin(tracker), *trace).refused_share)
        theirs.append(packing_model.run(packing_model.Nova(TUNED_MULTIPLIER), *trace).refused_share)
    gains = [100 * (tuned - plugin) for plugin, tuned in zip(ours, theirs)]
    wins, ties = sum(gain > 0 for gain in gains) / len(gains), gains.count(0) / len(gains)
    margin = 1.96 * statistics.stdev(gains) / math.sqrt(len(gains))
    return (
        f"wins {wins:.0%}, ties {ties:.0%}, loses {abs(1 - wins - ties):.0%}; "
        f"refuses {statistics.mean(ours):.2%}, and tuned Nova {statistics.mean(theirs):.2%}; "
        f"gains {statistics.mean(gains):.2f} +/- {margin:.2f} points"
    )


def _read_family(fleet: str, trace: str) -> Callable[[int], Trace]:
    hosts = files.read_fleet(fleet)
    servers = [server for server in files.read_trace(trace) if math.isfinite(server.end)]
    if not any(server.gpus and server.end > server.start for server in servers):
        raise BadInput(f"{trace}: no GPU server has a lifetime to draw")
    return functools.partial(like, hosts, servers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    which.add_argument(
        "--like", nargs=2, metavar=("FLEET", "SERVERS"), help="draw the traces from these CSV files"
    )
    parser.add_argument("--seeds", type=int, default=200, help="traces of each family")
    parser.add_argument("--tracker", action="store_true", help="GPUs are not in placement")
    args = parser.parse_args()
    if args.seeds < 2:
        parser.error("--seeds must be at least 2")
    families: dict[str, Callable[[int], Trace]] = {name: FAMILIES[name] for name in args.families}
    if args.like:
        try:
            families = {f"like {args.like[1]}": _read_family(*args.like)}
        except BadInput as error:
            parser.error(str(error))
    for name, family in families.items():
        print(f"{name}: {describe(family, range(args.seeds), args.tracker)}", flush=True)


if __name__ == "__main__":
    main()
