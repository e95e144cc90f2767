"""What became of each server under each scheduler, with the rows and sentences that say so."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

from accel_sched.simulation import clock
from accel_sched.simulation.regions import workload
from accel_sched.simulation.regions.workload import FpgaServer


class Landing(NamedTuple):
    server: FpgaServer
    # None if the scheduler found no host.
    region: str | None = None
    # Cyborg programmed the region for it.
    waited: bool = False


class BackgroundLoad(NamedTuple):
    start: float
    region: str
    function: str


@dataclasses.dataclass
class Run:
    scheduler: str
    regions: list[str]
    landings: list[Landing] = dataclasses.field(default_factory=list)
    background_loads: list[BackgroundLoad] = dataclasses.field(default_factory=list)
    # The servers under which another function was loaded.
    disturbed: int = 0

    @property
    def placed(self) -> int:
        return sum(landing.region is not None for landing in self.landings)

    @property
    def refused(self) -> int:
        return len(self.landings) - self.placed

    @property
    def waited(self) -> int:
        """The first server on a blank region is one too."""
        return sum(landing.waited for landing in self.landings)

    @property
    def reprogrammings(self) -> int:
        return self.waited + len(self.background_loads)

    @property
    def warm_share(self) -> float:
        return 1 - self.waited / self.placed if self.placed else 0.0


class Comparison(NamedTuple):
    stock: Run
    plugin: Run
    # The plugin and a keeper.
    kept: Run | None = None

    @property
    def runs(self) -> list[Run]:
        return [run for run in self if run]

    def waits_avoided(self, run: Run) -> int:
        return self.stock.waited - run.waited


def columns(
    runs: Comparison, slots: int, seconds_each: float | None
) -> dict[str, Callable[[Run], object]]:
    found: dict[str, Callable[[Run], object]] = {
        "Scheduler": lambda run: run.scheduler,
        "Placed": lambda run: run.placed,
        "Reprogrammings": lambda run: run.reprogrammings,
        "Warm Percent": lambda run: round(100 * run.warm_share, 1),
    }
    if seconds := seconds_each:
        found["Seconds Saved"] = lambda run: round(runs.waits_avoided(run) * seconds, 3)
    if slots > 1:
        found["Disturbed"] = lambda run: run.disturbed
    if runs.kept:
        found["Waited"] = lambda run: run.waited
        found["Background Loads"] = lambda run: len(run.background_loads)
        found["Refused"] = lambda run: run.refused
    return found


def notes(runs: Comparison, slots: int, seconds_each: float | None) -> Iterator[str]:
    stock, plugin, kept = runs
    avoided = runs.waits_avoided(plugin)
    saved = f", which saves {clock.in_words(avoided * seconds_each)}" if seconds_each else ""
    yield f"accel-sched avoided {avoided} of {stock.reprogrammings} reprogrammings{saved}."
    if stock.disturbed:
        yield f"Stock Nova had another function loaded under {stock.disturbed} running servers."
    if kept:
        yield (
            f"With the keeper, {kept.waited} boots waited for programming instead of "
            f"{plugin.waited}, for {len(kept.background_loads)} background loads."
        )
    if plugin.refused:
        servers = [landing.server for landing in plugin.landings]
        # How many shared regions would do depends on which servers come to share them.
        advice = f"; all would fit with --regions {workload.peak(servers)}" if slots == 1 else ""
        yield f"{plugin.refused} of {len(servers)} servers found no free region{advice}."
