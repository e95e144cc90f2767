"""Doing something at most once in a while."""

from __future__ import annotations

import threading
from collections.abc import Hashable

import cachetools


class Reminders:
    def __init__(self, seconds: float) -> None:
        self._done: cachetools.TTLCache[Hashable, bool] = cachetools.TTLCache(256, seconds)
        self._lock = threading.Lock()

    def is_due(self, what: Hashable) -> bool:
        """True once, and then not until the time has passed."""
        with self._lock:
            due = what not in self._done
            if due:
                self._done[what] = True
            return due
