"""What a worker remembers from one request to the next. Its threads share it."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Hashable, Set

import cachetools

from accel_sched.fleet.fragmentation import Packer, Shape

# Half-lives count servers and requests rather than seconds, to suit busy and quiet clouds alike.
DEMAND_HALF_LIFE = 64
SHAPES_HALF_LIFE = 1000
# Whatever is older than this many functions has decayed to nothing.
MAX_FUNCTIONS = 2048
# Past this many shapes, the rarer half is forgotten.
MAX_SHAPES = 512
# A packer remembers the hosts that it has judged, so it serves until this part of demand is new.
MAX_DRIFT = 0.2
# What placement's replies have shown about its size is trusted for this many seconds.
REPLY_MEMORY = 600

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


class RecentShapes:
    """Which shapes of request the worker has been getting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: dict[Shape, float] = {}
        self._clock = 0
        self._packer = Packer({})
        self._drift = 0.0

    def record(self, shape: Shape) -> None:
        """Count a request. One without accelerators makes no device usable, and is not counted."""
        if not shape.devices:
            return
        with self._lock:
            self._clock += 1
            if self._clock % SHAPES_HALF_LIFE == 0:
                self._counts = {known: count / 2 for known, count in self._counts.items()}
            if len(self._counts) >= MAX_SHAPES:
                commonest = sorted(self._counts.items(), key=lambda item: -item[1])
                self._counts = dict(commonest[: MAX_SHAPES // 2])
            self._counts[shape] = self._counts.get(shape, 0.0) + 1
            self._drift += 1 / (1 + min(map(self._packer.requests, set(shape.devices))))

    def leave_out(self, classes: Set[str]) -> None:
        """Take these classes out of the shapes, which were counted before a host showed them."""
        with self._lock:
            for shape in list(self._counts):
                asks = tuple([ask for ask in shape.devices if ask.resource_class not in classes])
                if len(asks) < len(shape.devices):
                    count, rest = self._counts.pop(shape), shape._replace(devices=asks)
                    if asks:
                        self._counts[rest] = self._counts.get(rest, 0.0) + count
                    self._drift = MAX_DRIFT

    def packer(self) -> Packer:
        """Return a view for one request, which later requests do not change."""
        with self._lock:
            if self._drift >= MAX_DRIFT:
                self._packer, self._drift = Packer(self._counts), 0.0
            return self._packer


class ReplySizes:
    """What placement's earlier replies say about which question to ask it first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._large: cachetools.TTLCache[Hashable, bool] = cachetools.TTLCache(256, REPLY_MEMORY)
        self._whole: cachetools.TTLCache[int, bool] = cachetools.TTLCache(1, REPLY_MEMORY)

    def note_large(self, classes: frozenset[str]) -> None:
        with self._lock:
            self._large[classes] = True

    def is_large(self, classes: frozenset[str]) -> bool:
        with self._lock:
            return classes in self._large

    def note_whole(self, length: int) -> None:
        with self._lock:
            self._whole[length] = True

    def is_surely_whole(self, length: int) -> bool:
        """Placement's own cap is one number, so it spares any reply no longer than a whole one."""
        with self._lock:
            return any(length <= whole for whole in self._whole)


@dataclasses.dataclass(frozen=True)
class History:
    demand: Demand = dataclasses.field(default_factory=Demand)
    shapes: RecentShapes = dataclasses.field(default_factory=RecentShapes)
    replies: ReplySizes = dataclasses.field(default_factory=ReplySizes)
