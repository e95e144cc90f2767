"""What each of our weighers is worth on a host."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Multipliers(NamedTuple):
    """0 for a weigher that is not loaded."""

    function: float = 0.0
    scarcity: float = 0.0
    packing: float = 0.0


# The names of the options, and of the aggregate metadata, in the same order.
OPTIONS = tuple(f"{weigher}_weight_multiplier" for weigher in Multipliers._fields)


def for_host(
    option: str, default: float, aggregates: Iterable[Mapping[str, str]]
) -> tuple[float, str | None]:
    """As Nova's own: the least that the metadata of the host's aggregates gives, or the default.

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
