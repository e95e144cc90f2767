"""Counts over time, in a bounded number of periods, from records in any order."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Generic, TypeVar

K = TypeVar("K")

MAX_PERIODS = 100

# Each is a multiple of the last, so that periods merge exactly. After these they double.
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)


class Timeline(Generic[K]):
    def __init__(self) -> None:
        self.period = _SECONDS[0]
        # By each period's start, in seconds since 1970.
        self._counts: dict[int, collections.Counter[K]] = {}

    def add(self, time: float, keys: Iterable[K]) -> None:
        start = int(time // self.period) * self.period
        if start in self._counts:
            self._counts[start].update(keys)
            return
        self._counts[start] = collections.Counter(keys)
        while max(self._counts) - min(self._counts) >= MAX_PERIODS * self.period:
            self._lengthen()

    def periods(self) -> dict[int, collections.Counter[K]]:
        """From the first to the last, with the empty ones."""
        first, last = min(self._counts, default=0), max(self._counts, default=-1)
        starts = range(first, last + 1, self.period)
        return {start: self._counts.get(start, collections.Counter()) for start in starts}

    def _lengthen(self) -> None:
        self.period = next((s for s in _SECONDS if s > self.period), 2 * self.period)
        merged: dict[int, collections.Counter[K]] = {}
        for start, counted in self._counts.items():
            merged.setdefault(start - start % self.period, collections.Counter()).update(counted)
        self._counts = merged
