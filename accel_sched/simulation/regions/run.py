"""What became of each server under one scheduler."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from accel_sched.simulation.regions.workload import Server


class Landing(NamedTuple):
    server: Server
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
