"""The keeper's Prometheus metrics. They show its last look, so a scrape waits for nothing."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric

from accel_sched.fpga.keeper.progress import Progress
from accel_sched.text import printable

_PREFIX = "accel_sched_keeper_"


class Collector:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def collect(self) -> Iterator[Metric]:
        progress = self._progress
        meaning = "When the keeper last looked at the fleet without an error; 0 before the first."
        yield Gauge(f"{_PREFIX}heartbeat_timestamp_seconds", meaning, progress.heartbeat)

        loads = Counter(f"{_PREFIX}loads", "Loads that this keeper has ended.", labels=["result"])
        for result, count in progress.loads.items():
            loads.add_metric([result], count)
        yield loads

        meaning = "Idle copies of a function that the keep file asks for, and the fleet lacks."
        shortfall = Gauge(f"{_PREFIX}shortfall", meaning, labels=["name"])
        for name, count in progress.shortfall.items():
            shortfall.add_metric([printable(name)], count)
        yield shortfall

        meaning = "Regions that hold a pinned function from another image."
        left = Gauge(f"{_PREFIX}rollout_regions_left", meaning, labels=["name", "state"])
        for name, rollout in progress.rollouts.items():
            left.add_metric([printable(name), "idle"], rollout.idle)
            left.add_metric([printable(name), "busy"], rollout.busy)
        yield left

        faulty = Gauge(f"{_PREFIX}faulty_regions", "Regions that need a repair.", labels=["fault"])
        for fault, count in progress.faults.items():
            faulty.add_metric([fault.name.lower()], count)
        yield faulty
