"""Which functions a worker has been asked for lately. Its threads share this."""

from __future__ import annotations

import threading

import cachetools

# This counts servers rather than seconds, to suit busy and quiet clouds alike.
DEMAND_HALF_LIFE = 64
# Whatever is older than this many functions has decayed to nothing.
MAX_FUNCTIONS = 2048
_DECAY: float = 0.5 ** (1 / DEMAND_HALF_LIFE)


class Demand:
    """How much each function has been asked for lately."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clock = 0
        # Each function id has its share, and the clock at which that was exact.
        self._shares: cachetools.LRUCache[str, tuple[float, int]] = cachetools.LRUCache(
            MAX_FUNCTIONS
        )

    def record(self, function_id: str) -> None:
        with self._lock:
            self._clock += 1
            self._shares[function_id] = self._share(function_id) + 1 - _DECAY, self._clock

    def share(self, function_id: str) -> float:
        """Return the function's part of recent demand, from 0 to 1."""
        with self._lock:
            return self._share(function_id)

    def _share(self, function_id: str) -> float:
        share, then = self._shares.get(function_id, (0.0, self._clock))
        return share * _DECAY ** (self._clock - then)
