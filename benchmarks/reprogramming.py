"""Reprogrammings under stock Nova and under the plugin, as demand holds, drifts and jumps."""

import random
from collections.abc import Callable

from accel_sched.simulation import local_cloud
from accel_sched.simulation.regions import replay
from accel_sched.simulation.regions.workload import FpgaServer, Regions

REGIONS = 32
FUNCTIONS = 12
SERVERS = 500
# The share of the regions that are busy, on average.
LOAD = 0.55

# How each workload reorders the functions, most wanted first, before server number n.
Change = Callable[[list[str], int, random.Random], None]


def steady(functions: list[str], n: int, chance: random.Random) -> None:
    pass


def drifting(functions: list[str], n: int, chance: random.Random) -> None:
    if n % 50 == 0:
        functions.append(functions.pop(0))


def jumping(functions: list[str], n: int, chance: random.Random) -> None:
    if n % 125 == 0:
        chance.shuffle(functions)


def workload(change: Change) -> list[FpgaServer]:
    """Poisson arrivals, exponential lifetimes and Zipf demand."""
    chance = random.Random(0)
    functions = [f"f{n}" for n in range(FUNCTIONS)]
    weights = [1 / rank for rank in range(1, FUNCTIONS + 1)]
    servers, now = [], 0.0
    for n in range(SERVERS):
        change(functions, n, chance)
        [function] = chance.choices(functions, weights)
        servers.append(FpgaServer(now, now + chance.expovariate(1), function))
        now += chance.expovariate(REGIONS * LOAD)
    return servers


def main() -> None:
    blank = Regions([None] * REGIONS)
    with local_cloud.start() as cloud:
        for change in steady, drifting, jumping:
            stock, plugin, _ = replay.compare(cloud, blank, workload(change))
            print(
                f"{change.__name__}: {stock.reprogrammings} with stock Nova, "
                f"{plugin.reprogrammings} with the plugin, for {plugin.placed} servers",
                flush=True,
            )


if __name__ == "__main__":
    main()
