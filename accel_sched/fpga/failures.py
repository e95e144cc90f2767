"""The trait that counts a region's failed loads. It outlasts a keeper, and keeps servers away."""

from __future__ import annotations

import re
from collections.abc import Iterable

_PREFIX = "CUSTOM_ACCEL_SCHED_FAILED_LOADS_"
_TRAIT = re.compile(f"{_PREFIX}([1-9])")
MAX_COUNTED = 9


def count_in(traits: Iterable[str]) -> int:
    return max((int(found[1]) for found in map(_TRAIT.fullmatch, traits) if found), default=0)


def counted(traits: Iterable[str], count: int) -> frozenset[str]:
    """Return the traits with this count in place of their own."""
    others = frozenset(trait for trait in traits if not _TRAIT.fullmatch(trait))
    return others | {f"{_PREFIX}{min(count, MAX_COUNTED)}"} if count else others
