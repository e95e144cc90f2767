"""The time of a whole scheduling request, as a ratio to stock Nova's."""

import gc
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
    rounds: int = 8,
) -> None:
    """Take turns, and keep each scheduler's least time: noise only ever adds."""
    timings: dict[str, list[Timing]] = {sandbox.STOCK: [], plugin: []}
    for _ in range(rounds):
        for nova_conf, seen in timings.items():
            cloud.restart(nova_conf + both)
            seen += [time_request(cloud, specs, count) for _ in range(2)]
    stock, ours = (Timing(*map(min, zip(*seen, strict=True))) for seen in timings.values())
    print(
        f"{title}: wall {ours.wall / stock.wall:.2f} x {stock.wall:.2f} s, "
        f"scheduler CPU {ours.cpu / stock.cpu:.2f} x {stock.cpu:.2f} s",
        flush=True,
    )


def main() -> None:
    with sandbox.Sandbox() as cloud:
        cloud.reset(*mixed_fleet(1000))
        compare(cloud, "1,000 hosts", flavor(WANTED))
        compare(cloud, "1,000 hosts, warm_first", flavor(WANTED), plugin=WARM_FIRST)

        cloud.reset(sandbox.fpga_host("h0", *"abcdwxyz"))
        title = "8 regions by 6 groups"
        compare(cloud, title, flavor(*"abcdef"), both=reply_limit(20_160), rounds=2)

        # Stock Nova can claim only one region of a host in one request.
        cloud.reset(*mixed_fleet(250))
        compare(cloud, "100 servers on 250 hosts", flavor(WANTED), count=100, rounds=3)


if __name__ == "__main__":
    main()
