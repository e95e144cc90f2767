"""What each of our weighers is worth on a host."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple


class Multipliers(NamedTuple):
    """A weigher that is not loaded has 0."""

    function: float = 0.0
    scarcity: float = 0.0
    packing: float = 0.0

    @property
    def packing_direction(self) -> int:
        """This is 1 to pack, -1 to spread, and 0 to do neither."""
        return (self.packing > 0) - (self.packing < 0)


class Competition(NamedTuple):
    """What our weighers are up against, on whichever hosts Nova has not loaded yet."""

    # Nova's other weighers can set two healthy hosts at most this far apart.
    others_range: float = math.inf
    # No aggregate makes our own multipliers smaller than these. Packing's sign is dropped.
    least_multipliers: Multipliers = Multipliers()
    function_varies: bool = False

    @classmethod
    def of(cls, others: float, ours: Collection[Multipliers]) -> Competition:
        """``ours`` has the defaults, and the multipliers of each aggregate."""
        functions, scarcities, packings = zip(*ours)
        one_direction = len({one.packing_direction for one in ours}) == 1
        packing = min(map(abs, packings)) if one_direction else 0
        least = Multipliers(min(functions), min(scarcities), packing)
        # A negative scarcity multiplier works against the rules before it.
        return cls(others + max(-least.scarcity, 0), least, len(set(functions)) > 1)


# These name the options, and the aggregate metadata, in the same order.
OPTIONS = tuple(f"{weigher}_weight_multiplier" for weigher in Multipliers._fields)


def for_host(
    option: str, default: float, aggregates: Iterable[Mapping[str, str]]
) -> tuple[float, str | None]:
    """Like Nova, return the least value in the host's aggregates, or else the default.

    The default also applies if one of them is no finite number, which is then returned too.
    """
    texts = [metadata[option] for metadata in aggregates if option in metadata]
    for text in texts:
        if not is_finite_number(text):
            return default, str(text)
    return min(map(float, texts), default=default), None


def is_finite_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except (TypeError, ValueError):
        return False
