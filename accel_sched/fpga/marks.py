"""Marks: the traits that say what a region was last given to load.

A function trait arrives only after programming, and names a function, whereas Cyborg goes by
image. So whoever decides on a load writes it down where every scheduler worker already reads.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from accel_sched.model.identifiers import canonical_id, image_id
from accel_sched.model.vocabulary import OUR_PREFIX

IMAGE_PREFIX = f"{OUR_PREFIX}IMAGE_"
FUNCTION_PREFIX = f"{OUR_PREFIX}FUNCTION_"

_MARK = re.compile(f"{IMAGE_PREFIX}([0-9A-F]{{32}})|{FUNCTION_PREFIX}([A-Z0-9]+)")


class Mark(NamedTuple):
    """An image's id as Glance writes it or, where no image is named, a function's id."""

    image: str | None = None
    function: str | None = None

    @property
    def trait(self) -> str:
        if self.image:
            return IMAGE_PREFIX + canonical_id(self.image)
        return f"{FUNCTION_PREFIX}{self.function}"


# A server whose device profile could not be read may have loaded anything.
UNKNOWN = Mark(function="UNKNOWN")


def parse(trait: str) -> Mark | None:
    found = _MARK.fullmatch(trait)
    if not found:
        return None
    return Mark(image=image_id(found[1])) if found[1] else Mark(function=found[2])


def marks_in(traits: Iterable[str]) -> frozenset[Mark]:
    """We write one. A region has more only if someone else has added them."""
    return frozenset(filter(None, map(parse, traits)))


def replacing(traits: Iterable[str], marks: Iterable[Mark]) -> list[str]:
    """The traits with these marks in place of their own."""
    return [trait for trait in traits if not parse(trait)] + [mark.trait for mark in marks]
