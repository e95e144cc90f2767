"""The time of a whole scheduling request, as a ratio to stock Nova's."""

import gc
import statistics
import sys
import time
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from accel_sched import sandbox
from accel_sched.fpga.marks import Mark
from accel_sched.model.groups import DEVICE_PROFILE_KEY
from accel_sched.sandbox import cyborg, gpus
from accel_sched.sandbox.hardware import RAM
from benchmarks.fleets import WANTED, flavor, mixed_fleet, reply_limit


class Timing(NamedTuple):
    wall: float
    # Of the scheduler alone: placement is another process.
    cpu: float


def fields(specs: dict[str, str]) -> dict[str, object]:
    """Nova's API turns a device profile into request groups."""
    return {"requested_resources": cyborg.groups()} if DEVICE_PROFILE_KEY in specs else {}


def time_request(cloud: sandbox.Sandbox, specs: dict[str, str], count: int) -> Timing:
    spec = cloud.request_spec(specs, **fields(specs))
    gc.collect()
    wall, cpu = time.perf_counter(), time.process_time()
    servers = cloud.schedule(spec, count)
    timing = Timing(time.perf_counter() - wall, time.process_time() - cpu)
    for server in servers:
        cloud.delete(server)
    return timing


def compare(
    cloud: sandbox.Sandbox,
    title: str,
    specs: dict[str, str],
    *,
    peer: str = sandbox.STOCK,
    plugin: str = sandbox.WEIGHERS,
    both: str = "",
    first: Sequence[dict[str, str]] = (flavor(WANTED),),
    count: int = 1,
    rounds: int = 12,
) -> None:
    """Time the two in pairs: a shared machine changes speed, but less so within a pair."""
    stock: list[Timing] = []
    ours: list[Timing] = []
    turns = [(peer, stock), (plugin, ours)]
    for _ in range(rounds):
        for nova_conf, seen in turns:
            cloud.restart(nova_conf + both)
            for earlier in first:  # A worker's first requests fill Nova's caches, and ours.
                cloud.delete(cloud.boot(earlier, **fields(earlier)))
            seen.append(time_request(cloud, specs, count))
        turns.reverse()
    wall = summary([timing.wall for timing in stock], [timing.wall for timing in ours])
    cpu = summary([timing.cpu for timing in stock], [timing.cpu for timing in ours])
    print(f"{title}: wall {wall}, scheduler CPU {cpu}", flush=True)


def summary(stock: list[float], ours: list[float]) -> str:
    ratios = [mine / theirs for mine, theirs in zip(ours, stock)]
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    return f"{median:.2f} ({low:.2f} to {high:.2f}) x {statistics.median(stock):.2f} s"


def control(cloud: sandbox.Sandbox) -> None:
    cloud.reset(*mixed_fleet(1000))
    compare(cloud, "1,000 hosts, stock against itself", flavor(WANTED), plugin=sandbox.STOCK)


def one(cloud: sandbox.Sandbox) -> None:
    cloud.reset(*mixed_fleet(1000))
    compare(cloud, "One server, 1,000 hosts", flavor(WANTED))


def plain(cloud: sandbox.Sandbox) -> None:
    sizes = (0, 0, 2, 4, 8)
    cloud.reset(*(gpus.gpu_host(f"h{n}", sizes[n % 5], ram=RAM + n) for n in range(1000)))
    shapes = [gpus.flavor(1)]  # So that packing has a request to keep room for.
    compare(
        cloud,
        "A plain server, 1,000 hosts",
        {},
        peer=gpus.STOCK,
        plugin=gpus.PLUGIN,
        first=shapes,
        rounds=20,
    )


def bare(cloud: sandbox.Sandbox) -> None:
    cloud.reset(*(gpus.gpu_host(f"h{n}", 0, ram=RAM + n) for n in range(1000)))
    title = "A plain server, 1,000 hosts without accelerators"
    compare(cloud, title, {}, peer=gpus.STOCK, plugin=gpus.PLUGIN, first=[{}], rounds=20)


def few_warm(cloud: sandbox.Sandbox) -> None:
    """There is one warm host too few for the alternates, so a second question is asked."""
    for attempts in 3, 10:
        cloud.reset(*mixed_fleet(1000, warm=attempts - 1))
        title = f"{attempts - 1} warm hosts, max_attempts = {attempts}"
        compare(cloud, title, flavor(WANTED), both=f"[scheduler]\nmax_attempts = {attempts}\n")


def cold(cloud: sandbox.Sandbox) -> None:
    """No region is warm, so the whole fleet's reply is needed."""
    cloud.reset(*mixed_fleet(1000, warm=0))
    compare(cloud, "No warm host", flavor(WANTED))


def profile(cloud: sandbox.Sandbox) -> None:
    """The profile and the chosen region are read afresh, from a stand-in that has no database."""
    image = str(uuid.uuid4())
    specs = {DEVICE_PROFILE_KEY: image}
    warm = [sandbox.function_trait(WANTED), Mark(image).trait]
    with cyborg.Cyborg([image]) as api:
        for size in 10, 1000:
            regions = [sandbox.Provider(f"r{n}", {"FPGA": 1}, warm) for n in range(size)]
            cloud.reset(*(sandbox.host(f"h{r.name}", r) for r in regions))
            title = f"A device profile, {size:,} warm hosts"
            compare(cloud, title, specs, both=api.nova_conf, first=[specs])


def varied(cloud: sandbox.Sandbox) -> None:
    """No two hosts are alike, so each one is judged."""
    cloud.reset(*(gpus.gpu_host(f"h{n}", 8, link_size=4, ram=RAM + n) for n in range(250)))
    title, specs = "One GPU, 250 hosts that all differ", gpus.flavor(1)
    compare(cloud, title, specs, peer=gpus.STOCK, plugin=gpus.PLUGIN, first=[specs])


def outweighed(cloud: sandbox.Sandbox) -> None:
    """The site's own weigher beats every rule, so every host is loaded."""
    cloud.reset(*mixed_fleet(1000))
    both = "[filter_scheduler]\nram_weight_multiplier = 1000\n"
    compare(cloud, "ram_weight_multiplier = 1000", flavor(WANTED), both=both, rounds=8)


def shadow(cloud: sandbox.Sandbox) -> None:
    cloud.reset(*mixed_fleet(1000))
    watching = f"{sandbox.WEIGHERS}[accel_sched]\nshadow = true\n"
    compare(cloud, "Shadow mode", flavor(WANTED), plugin=watching, rounds=8)


def batch(cloud: sandbox.Sandbox) -> None:
    # Stock Nova can claim only one region of a host in one request.
    functions = [f"f{n}" for n in range(64)]
    cloud.reset(*(sandbox.fpga_host(f"h{n}", *functions) for n in range(100)))
    title = "100 servers over 6,400 candidates"
    compare(cloud, title, flavor(WANTED), both=reply_limit(6400), count=100, rounds=5)


def groups(cloud: sandbox.Sandbox) -> None:
    cloud.reset(sandbox.fpga_host("h0", *"abcdwxyz"))
    compare(cloud, "4 functions on 8 regions", flavor(*"abcd"), both=reply_limit(1680), rounds=8)


CASES = {
    case.__name__: case
    for case in (
        control,
        one,
        plain,
        bare,
        few_warm,
        cold,
        profile,
        varied,
        outweighed,
        shadow,
        batch,
        groups,
    )
}


def main() -> None:
    """The arguments, if any, name the cases to run."""
    with sandbox.Sandbox() as cloud:
        for name in sys.argv[1:] or CASES:
            CASES[name](cloud)


if __name__ == "__main__":
    main()
