"""The plugin's own time and memory, at 1,000 candidates and at 10,000."""

import gc
import pathlib
import statistics
import time
import tracemalloc
from typing import Any
from unittest import mock

import accel_sched
from accel_sched import sandbox
from benchmarks.fleets import WANTED, flavor, mixed_fleet, reply_limit

SIZES = (1000, 10_000)
ROUNDS = 5
REQUESTS = 3


def own_seconds(cloud: sandbox.Sandbox) -> float:
    """All of the plugin's work passes through Request.guarded."""
    from accel_sched.nova.request import Request

    guarded, spent = Request.guarded, []

    def timed(*args: Any) -> Any:
        started = time.process_time()
        result = guarded(*args)
        spent.append(time.process_time() - started)
        return result

    # A collection costs what Nova's heap costs, whichever code happens to set it off.
    gc.disable()
    with mock.patch.object(Request, "guarded", timed):
        cloud.delete(cloud.boot(flavor(WANTED)))
    gc.enable()
    return sum(spent)


def own_bytes(cloud: sandbox.Sandbox) -> int:
    """What the plugin's code has allocated and still holds as the request ends."""
    from accel_sched.nova.request import Request

    ours = tracemalloc.Filter(True, f"{pathlib.Path(accel_sched.__file__).parent}/*")
    detach, snapshots = Request.detach, []

    def measured(request: Request) -> None:
        snapshots.append(tracemalloc.take_snapshot().filter_traces([ours]))
        detach(request)

    tracemalloc.start()
    with mock.patch.object(Request, "detach", measured):
        cloud.delete(cloud.boot(flavor(WANTED)))
    tracemalloc.stop()
    return sum(trace.size for trace in snapshots[0].traces)


def main() -> None:
    seconds: dict[int, list[float]] = {size: [] for size in SIZES}
    memory = {}
    with sandbox.Sandbox(sandbox.FULL + reply_limit(max(SIZES))) as cloud:
        for size in SIZES * ROUNDS:
            cloud.reset(*mixed_fleet(size // 4))
            seconds[size] += [own_seconds(cloud) for _ in range(REQUESTS)]
            if size not in memory:
                memory[size] = own_bytes(cloud)
    median = {size: statistics.median(seconds[size]) for size in SIZES}
    for size in SIZES:
        print(f"{size} candidates: {median[size] * 1000:.1f} ms, {memory[size] >> 10} KiB")
    few, many = SIZES
    print(
        f"Ten times the candidates: {median[many] / median[few]:.1f} x the time, "
        f"{memory[many] / memory[few]:.1f} x the memory"
    )


if __name__ == "__main__":
    main()
