"""Simulated time."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable


class Timeline:
    def __init__(self) -> None:
        self.now = -math.inf
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._due, (time, next(self._order), action))

    def advance(self, time: float, after_each_moment: Callable[[], None]) -> None:
        """Do all that is due by then. The moment of ``time`` itself is not over yet."""
        while True:
            while self._due and self._due[0][0] <= self.now:
                heapq.heappop(self._due)[2]()
            if self.now == time:
                return
            after_each_moment()
            self.now = min(self._due[0][0], time) if self._due else time
