"""The time of a whole scheduling request, as a ratio to stock Nova's."""

import gc
import statistics
import time
from typing import NamedTuple

from accel_sched import sandbox
from benchmarks.fleets import WANTED, flavor, mixed_fleet, reply_limit

WARM_FIRST = sandbox.FULL + "[accel_sched]\nwarm_first = true\n"


class Timing(NamedTuple):
    wall: float
    # Of the scheduler alone: placement is another process.
    cpu: float


def time_request(cloud: sandbox.Sandbox, specs: dict[str, str], count: int) -> Timing:
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    servers = cloud.boot_many(count, specs)
    timing = Timing(time.perf_counter() - wall, time.process_time() - cpu)
    for server in servers:
        cloud.delete(server)
    return timing


def compare(
    cloud: sandbox.Sandbox,
    title: str,
    specs: dict[str, str],
    *,
    plugin: str = sandbox.FULL,
    both: str = "",
    count: int = 1,
    rounds: int = 40,
) -> None:
    """Time the two in pairs: a shared machine changes speed, but less so within a pair."""
    stock: list[Timing] = []
    ours: list[Timing] = []
    turns = [(sandbox.STOCK, stock), (plugin, ours)]
    for _ in range(rounds):
        for nova_conf, seen in turns:
            cloud.restart(nova_conf + both)
            cloud.delete(cloud.boot(flavor(WANTED)))  # The first request fills the caches.
            seen.append(time_request(cloud, specs, count))
        turns.reverse()
    wall = summary([timing.wall for timing in stock], [timing.wall for timing in ours])
    cpu = summary([timing.cpu for timing in stock], [timing.cpu for timing in ours])
    print(f"{title}: wall {wall}, scheduler CPU {cpu}", flush=True)


def summary(stock: list[float], ours: list[float]) -> str:
    ratios = [mine / theirs for mine, theirs in zip(ours, stock)]
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    return f"{median:.2f} ({low:.2f} to {high:.2f}) x {statistics.median(stock):.2f} s"


def main() -> None:
    with sandbox.Sandbox() as cloud:
        cloud.reset(*mixed_fleet(1000))
        compare(cloud, "1,000 hosts, stock against itself", flavor(WANTED), plugin=sandbox.STOCK)
        compare(cloud, "1,000 hosts", flavor(WANTED))
        compare(cloud, "1,000 hosts, warm_first", flavor(WANTED), plugin=WARM_FIRST)

        cloud.reset(sandbox.fpga_host("h0", *"abcdwxyz"))
        title = "8 regions by 6 groups"
        compare(cloud, title, flavor(*"abcdef"), both=reply_limit(20_160), rounds=4)

        # Stock Nova can claim only one region of a host in one request.
        cloud.reset(*mixed_fleet(250))
        compare(cloud, "100 servers on 250 hosts", flavor(WANTED), count=100, rounds=12)


if __name__ == "__main__":
    main()
