"""The state of an FPGA region, from its traits and its usage."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple, Optional

from accel_sched.fleet import vendors
from accel_sched.fleet.identifiers import Ident, overlap
from accel_sched.fleet.marks import Mark, marks_in
from accel_sched.fleet.vocabulary import PROGRAMMABLE, Vocabulary

# The function that a mark stands for, if the catalog knows.
FunctionOfMark = Callable[[Mark], Optional[Ident]]


class Region(NamedTuple):
    """It names no provider, so regions that are alike compare equal and are judged once."""

    # What its function traits say. They arrive only after programming.
    published: frozenset[Ident] = frozenset()
    types: frozenset[Ident] = frozenset()
    # The site's own tools load functions into it.
    programmable: bool = False
    # The compute node itself, standing for all of its devices.
    flat: bool = False
    slots: int = 1
    used: int = 0
    vendors: frozenset[str] = frozenset()
    marks: frozenset[Mark] = frozenset()
    # What its marks stand for; empty for an image that the catalog does not know.
    marked: frozenset[Ident] = frozenset()

    @property
    def busy(self) -> bool:
        return self.used > 0

    @property
    def has_room(self) -> bool:
        return self.used < self.slots

    @property
    def shared(self) -> bool:
        """Whether one server's load could disturb another."""
        return self.slots > 1 and not self.flat

    @property
    def images(self) -> frozenset[str]:
        return frozenset(mark.image for mark in self.marks if mark.image)

    @property
    def contradictory(self) -> bool:
        """A load is under way if the region is busy, and otherwise has failed or been lost."""
        return bool(self.marked) and not overlap(self.marked, self.published)

    @property
    def functions(self) -> frozenset[Ident]:
        """What a server would find there."""
        if self.contradictory:
            return self.marked if self.busy else frozenset()
        return self.published


def from_traits(
    traits: Collection[str], vocabulary: Vocabulary, flat: bool, function_of: FunctionOfMark | None
) -> Region:
    """An idle region of one slot. Without ``function_of``, its marks are not read."""
    types = vocabulary.region_types_in(traits)
    region = Region(vocabulary.functions_in(traits), types, PROGRAMMABLE in traits, flat)
    if flat:
        return region
    makers = vendors.in_traits(traits) | vendors.named(found.vendor for found in types)
    region = region._replace(vendors=makers)
    return with_marks(region, marks_in(traits), function_of) if function_of else region


def with_marks(region: Region, marks: frozenset[Mark], function_of: FunctionOfMark) -> Region:
    return region._replace(marks=marks, marked=frozenset(filter(None, map(function_of, marks))))
