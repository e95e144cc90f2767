"""How long to leave a region or an image alone after its loads have failed."""

from __future__ import annotations

from accel_sched.fleet.failures import MAX_COUNTED

DRAIN_AFTER = 3

# Seconds. Each further failure doubles the wait.
FIRST_WAIT = 60
LONGEST_REGION_WAIT = 3600
# Shorter, so that an image gets past a few broken regions to a sound one.
LONGEST_IMAGE_WAIT = 600


class Backoff:
    """Which regions, or which images, to leave alone for now. Times are monotonic."""

    def __init__(self, longest: float) -> None:
        self._longest = longest
        self._until: dict[str, float] = {}

    def wait(self, key: str, failures: int, now: float) -> None:
        doublings = min(failures, MAX_COUNTED) - 1
        self._until[key] = now + min(FIRST_WAIT * 2**doublings, self._longest)

    def waiting(self, now: float) -> frozenset[str]:
        self._until = {key: until for key, until in self._until.items() if until > now}
        return frozenset(self._until)
