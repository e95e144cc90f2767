"""The scheduler's CPU with the decision log and statsd, as a ratio to that without them."""

import gc
import os
import socket
import statistics
import tempfile
import time
from unittest import mock

from accel_sched import sandbox
from accel_sched.nova import runtime
from accel_sched.sandbox import gpus
from benchmarks.fleets import WANTED, flavor, mixed_fleet
from benchmarks.latency import summary, time_request


def compare(
    cloud: sandbox.Sandbox,
    title: str,
    options: str,
    specs: dict[str, str],
    count: int,
    rounds: int,
    nova_conf: str = sandbox.WEIGHERS,
) -> None:
    """Two schedulers take turns. Noise can drown the difference, so it is timed alone too."""
    without: list[float] = []
    recording: list[float] = []
    turns = []
    for lines, seen in ("", without), (options, recording):
        cloud.restart(f"{nova_conf}[accel_sched]\n{lines}")
        cloud.delete(cloud.boot(specs))  # The first request fills the caches.
        turns.append((cloud.scheduler, seen))
    gc.freeze()  # Or the collection before each request would take longer than the request.
    recorder, alone = runtime.shared().recorder, []
    record = recorder.record

    def timed(*arguments: object) -> None:
        start = time.process_time()
        record(*arguments)
        alone.append(time.process_time() - start)

    with mock.patch.object(recorder, "record", timed):
        for _ in range(rounds):
            for cloud.scheduler, seen in turns:
                seen.append(time_request(cloud, specs, count).cpu)
            turns.reverse()
    share = statistics.median(part / whole for part, whole in zip(alone, without))
    print(
        f"{title}: scheduler CPU {summary(without, recording)}; "
        f"recording alone {1000 * statistics.median(alone):.2f} ms, or {share:.1%}",
        flush=True,
    )


def main() -> None:
    with (
        sandbox.Sandbox() as cloud,
        tempfile.TemporaryDirectory() as folder,
        socket.socket(type=socket.SOCK_DGRAM) as statsd,
    ):
        statsd.bind(("127.0.0.1", 0))
        both = (
            f"decision_log = {os.path.join(folder, 'decisions.jsonl')}\n"
            f"statsd_host = 127.0.0.1\nstatsd_port = {statsd.getsockname()[1]}\n"
        )
        # A region's record costs the same on any fleet, so its share is greatest on a small one.
        cloud.reset(*mixed_fleet(10))
        compare(cloud, "10 hosts", both, flavor(WANTED), count=1, rounds=100)
        compare(cloud, "20 servers on 10 hosts", both, flavor(WANTED), count=20, rounds=10)
        # A record of GPUs counts the whole hosts, which costs more on a large fleet.
        cloud.reset(*(gpus.gpu_host(f"h{n}", 8) for n in range(200)))
        compare(
            cloud, "200 GPU hosts", both, gpus.flavor(2), count=1, rounds=10, nova_conf=gpus.PLUGIN
        )


if __name__ == "__main__":
    main()
