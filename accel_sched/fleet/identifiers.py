"""The ids of functions, region types and images."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterable
from typing import NamedTuple

HEX = re.compile("[0-9A-F]+")
UUID_HEX = re.compile("[0-9A-F]{32}")


class Ident(NamedTuple):
    """A function or a region type. The vendor matters only when both sides name one."""

    id: str
    vendor: str | None = None

    def matches(self, other: Ident) -> bool:
        return self.id == other.id and (
            self.vendor is None or other.vendor is None or self.vendor == other.vendor
        )


def overlap(some: Iterable[Ident], others: Iterable[Ident]) -> bool:
    return any(one.matches(other) for one in some for other in others)


def canonical_id(text: str) -> str:
    return text.strip().upper().replace("-", "").replace("_", "")


def canonical_name(name: str) -> str:
    return name.strip().casefold()


def image_id(text: str) -> str | None:
    """The id as Glance writes it, or None if this is no UUID."""
    digits = canonical_id(text)
    return str(uuid.UUID(digits)) if UUID_HEX.fullmatch(digits) else None
