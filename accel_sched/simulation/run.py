"""What became of each server under one scheduler."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import NamedTuple

from accel_sched.simulation.workload import Server


class Landing(NamedTuple):
    server: Server
    # None if the scheduler found no host.
    region: str | None
    reprogrammed: bool


@dataclasses.dataclass(frozen=True)
class Run:
    scheduler: str
    regions: list[str]
    landings: list[Landing]

    @functools.cached_property
    def span(self) -> tuple[float, float]:
        """From the first start to the last start or end."""
        times = [time for one in self.landings for time in (one.server.start, one.server.end)]
        return min(times), max(filter(math.isfinite, times))

    @property
    def placed(self) -> int:
        return sum(landing.region is not None for landing in self.landings)

    @property
    def unplaced(self) -> int:
        return len(self.landings) - self.placed

    @property
    def reprogrammings(self) -> int:
        """The first load into a blank region is one too."""
        return sum(landing.reprogrammed for landing in self.landings)

    @property
    def warm_share(self) -> float:
        return 1 - self.reprogrammings / self.placed if self.placed else 0.0


class Comparison(NamedTuple):
    stock: Run
    plugin: Run

    @property
    def avoided(self) -> int:
        return self.stock.reprogrammings - self.plugin.reprogrammings
