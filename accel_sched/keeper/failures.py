"""Loads that failed: how many in a row, and how long to wait before the next."""

from __future__ import annotations

import re
from collections.abc import Iterable

# The count is a trait of the region, so it outlasts a keeper, and audit sees it.
_PREFIX = "CUSTOM_ACCEL_SCHED_FAILED_LOADS_"
_TRAIT = re.compile(f"{_PREFIX}([1-9])")
MAX_COUNTED = 9
DRAIN_AFTER = 3

# Seconds. Each further failure doubles the wait.
FIRST_WAIT = 60
LONGEST_REGION_WAIT = 3600
# Shorter, so that an image gets past a few broken regions to a sound one.
LONGEST_IMAGE_WAIT = 600


def count_in(traits: Iterable[str]) -> int:
    return max((int(found[1]) for found in map(_TRAIT.fullmatch, traits) if found), default=0)


def counted(traits: Iterable[str], count: int) -> frozenset[str]:
    """The traits with this count in place of their own."""
    others = frozenset(trait for trait in traits if not _TRAIT.fullmatch(trait))
    return others | {f"{_PREFIX}{min(count, MAX_COUNTED)}"} if count else others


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
