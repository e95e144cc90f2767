"""What a worker remembers from one request to the next. Its threads share it."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Hashable, Set

import cachetools

from accel_sched.model.fragmentation import Packer, Shape

# This counts requests rather than seconds, to suit busy and quiet clouds alike.
SHAPES_HALF_LIFE = 1000
# Past this many shapes, the rarer half is forgotten.
MAX_SHAPES = 512
# A packer remembers the hosts that it has judged, so it serves until this part of demand is new.
MAX_DRIFT = 0.2
# What placement's replies have shown about its size is trusted for this many seconds.
REPLY_MEMORY = 600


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
        if not classes:
            return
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
        """A reply that is no longer than an earlier complete one was not truncated."""
        with self._lock:
            return any(length <= whole for whole in self._whole)


@dataclasses.dataclass(frozen=True)
class History:
    """What a worker has learned from its earlier requests."""

    shapes: RecentShapes = dataclasses.field(default_factory=RecentShapes)
    replies: ReplySizes = dataclasses.field(default_factory=ReplySizes)
