"""The scheduler's memory for one request on a large fleet, as a ratio to stock Nova's."""

import gc
import sys
import tracemalloc

from accel_sched import sandbox
from accel_sched.sandbox import gpus
from benchmarks.fleets import WANTED, flavor, mixed_fleet

MIB = 2**20


def measure(cloud: sandbox.Sandbox, specs: dict[str, str]) -> tuple[float, float]:
    """Return the MiB at the peak of a request, and those that are still held after it."""
    spec = cloud.request_spec(specs)
    gc.collect()
    tracemalloc.start()
    [server] = cloud.schedule(spec)
    gc.collect()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    cloud.delete(server)
    return peak / MIB, held / MIB


def compare(cloud: sandbox.Sandbox, peer: str, plugin: str, **cases: dict[str, str]) -> None:
    """The cases run in their order on one worker."""
    results = []
    for nova_conf in peer, plugin:
        cloud.restart(nova_conf)
        results.append([measure(cloud, specs) for specs in cases.values()])
    for name, (stock_peak, _), (peak, held) in zip(cases, *results):
        ratio = f"{peak / stock_peak:.2f} x {stock_peak:.0f} MiB"
        print(f"{name}: peak {peak:.0f} MiB, {ratio}; {held:.1f} MiB held afterwards", flush=True)


def main() -> None:
    """The argument, if any, is the number of hosts."""
    hosts = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with sandbox.Sandbox() as cloud:
        cloud.reset(*mixed_fleet(hosts))
        cases = {"first": flavor(WANTED), "warm": flavor(WANTED), "cold": flavor("new")}
        compare(cloud, sandbox.STOCK, sandbox.WEIGHERS, **cases, plain={})
        cloud.reset(*(gpus.gpu_host(f"h{n}", 8) for n in range(hosts)))
        compare(cloud, gpus.STOCK, gpus.PLUGIN, gpu=gpus.flavor(1))


if __name__ == "__main__":
    main()
