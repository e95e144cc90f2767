"""The ids of functions and of region types."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

HEX = re.compile("[0-9A-F]+")


class Ident(NamedTuple):
    """A function or a region type. The vendor matters only when both sides name one."""

    id: str
    vendor: str | None = None

    def matches(self, other: Ident) -> bool:
        return self.id == other.id and (
            self.vendor is None or other.vendor is None or self.vendor == other.vendor
        )


def overlap(some: Iterable[Ident], others: Iterable[Ident]) -> bool:
    return any(ident.matches(other) for ident in some for other in others)
