"""How much a function would be missed if a region that holds it were overwritten."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable

from accel_sched.model.regions import Region

# The share of demand granted to a function nobody asked for lately. It keeps a blank
# region strictly best, and lets a restarted worker rank by copies alone.
FLOOR = 0.01
# A popular function needs several copies, but each further one is worth much less.
COPIES_EXPONENT = 1.5

# Stands for what a marked region holds when its traits do not confirm it. The region may be
# broken, so it must not pass for blank, and draw every boot.
UNKNOWN = "?"


def loss(demand: float, idle_copies: int) -> float:
    return float((demand + FLOOR) / max(idle_copies, 1) ** COPIES_EXPONENT)


class IdleCopies:
    """The copies of each function that another server could use."""

    def __init__(self, regions: Iterable[Region], demand: Callable[[str], float]) -> None:
        self.demand = functools.cache(demand)
        self.counts: collections.Counter[str] = collections.Counter()
        for region, count in collections.Counter(regions).items():
            self.add(region, count)

    def add(self, region: Region, count: int) -> None:
        if region.has_room:
            for function_id in {function.id for function in region.functions}:
                self.counts[function_id] += count

    def loss_of(self, function_ids: Iterable[str]) -> float:
        """Of overwriting one copy for each id; the second copy of a function costs more."""
        total = 0.0
        gone: dict[str, int] = {}
        for function_id in function_ids:
            earlier = gone.get(function_id, 0)
            total += loss(self.demand(function_id), self.counts[function_id] - earlier)
            gone[function_id] = earlier + 1
        return total

    def most_missed(self, region: Region) -> str | None:
        """A flat host shows several functions, and any of them might be the one to go."""
        ids = sorted(function.id for function in region.functions)
        if len(ids) > 1:
            return max(ids, key=lambda found: self.loss_of([found]))
        return next(iter(ids), UNKNOWN if region.marks else None)
