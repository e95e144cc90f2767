"""Which shapes of request a scheduler worker has been getting."""

import threading

from accel_sched.model.devices import Shape
from accel_sched.policy.packing import Packer

# In requests for accelerators. Counting them rather than seconds suits busy and quiet clouds alike.
HALF_LIFE = 1000
# Past this many shapes, the rarer half is forgotten.
MAX_REMEMBERED = 512
# A packer remembers the hosts that it has judged, so it serves until this part of demand is new.
MAX_DRIFT = 0.2


class RecentShapes:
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
            if self._clock % HALF_LIFE == 0:
                self._counts = {known: count / 2 for known, count in self._counts.items()}
            if len(self._counts) >= MAX_REMEMBERED:
                commonest = sorted(self._counts.items(), key=lambda item: -item[1])
                self._counts = dict(commonest[: MAX_REMEMBERED // 2])
            self._counts[shape] = self._counts.get(shape, 0.0) + 1
            self._drift += 1 / (1 + min(self._packer.requests(name) for name, _ in shape.devices))

    def packer(self) -> Packer:
        """A view for one request, which later requests do not change."""
        with self._lock:
            if self._drift >= MAX_DRIFT:
                self._packer, self._drift = Packer(self._counts), 0.0
            return self._packer
