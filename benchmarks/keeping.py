"""Boots that wait for programming, with the plugin alone and with a keeper that follows demand.

    python -m benchmarks.keeping [TRACE.csv]

Without a trace, it replays the three workloads of benchmarks.reprogramming.
"""

import math
import statistics
import sys

from accel_sched.fpga.keeper.file import KeepFile
from accel_sched.simulation import local_cloud
from accel_sched.simulation.regions import files, replay
from accel_sched.simulation.regions.run import Run
from accel_sched.simulation.regions.workload import Regions
from benchmarks.reprogramming import REGIONS, drifting, jumping, steady, workload

KEEP = KeepFile(follow_demand=True, max_loading=2)
# Of a server's mean lifetime.
SLOW_LOAD = 0.1


def show(label: str, run: Run) -> None:
    print(
        f"  {label}: {run.waited} of {len(run.landings)} boots waited, "
        f"{len(run.background_loads)} background loads, {run.refused} refused",
        flush=True,
    )


def main(paths: list[str]) -> None:
    workloads = {path: files.read_trace(path) for path in paths} or {
        change.__name__: workload(change) for change in (steady, drifting, jumping)
    }
    instant = Regions([None] * REGIONS)
    with local_cloud.start() as cloud:
        for name, servers in workloads.items():
            lifetime = statistics.mean(s.end - s.start for s in servers if math.isfinite(s.end))
            slow = instant._replace(load_seconds=SLOW_LOAD * lifetime)
            print(name)
            show("no keeper", replay.run(cloud, replay.PLUGIN, instant, servers))
            show("instant loads", replay.run(cloud, replay.KEPT, instant, servers, KEEP))
            show("slow loads", replay.run(cloud, replay.KEPT, slow, servers, KEEP))


if __name__ == "__main__":
    main(sys.argv[1:])
