"""How much each function has been asked for lately."""

import threading

import cachetools

# In servers. Counting servers rather than seconds suits busy and quiet clouds alike.
HALF_LIFE = 64
# Whatever is older than this many functions has decayed to nothing.
MAX_FUNCTIONS = 2048

_DECAY: float = 0.5 ** (1 / HALF_LIFE)


class Demand:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clock = 0
        # Function id to its share, and the clock when that was exact.
        self._shares: cachetools.LRUCache[str, tuple[float, int]] = cachetools.LRUCache(
            MAX_FUNCTIONS
        )

    def record(self, function_id: str) -> None:
        with self._lock:
            self._clock += 1
            self._shares[function_id] = self._share(function_id) + 1 - _DECAY, self._clock

    def share(self, function_id: str) -> float:
        """The function's part of recent demand, from 0 to 1."""
        with self._lock:
            return self._share(function_id)

    def _share(self, function_id: str) -> float:
        share, then = self._shares.get(function_id, (0.0, self._clock))
        return share * _DECAY ** (self._clock - then)
