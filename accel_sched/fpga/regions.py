"""The state of an FPGA region, from its traits and its usage, and from Cyborg's record of it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection
from typing import NamedTuple, Optional

from accel_sched.fpga import failures, vendors
from accel_sched.fpga.identifiers import Ident, overlap
from accel_sched.fpga.marks import UNKNOWN, Mark, marks_in
from accel_sched.fpga.vocabulary import PROGRAMMABLE, Vocabulary

# The function that a mark stands for, if the catalog knows.
FunctionOfMark = Callable[[Mark], Optional[Ident]]


class Fault(enum.Enum):
    """Why nobody can say what a region holds. The values are for operators."""

    FAILED = "its last load failed"
    MISREAD = "its card does not read back as the function that was loaded"
    LOST = "its card has lost its function under running servers, as in a power cycle"
    UNSETTLED = "a load that Cyborg never finished may have changed its card, or still may"
    UNANSWERED = "Cyborg could not be asked what it holds"


class Record(NamedTuple):
    """What Cyborg says of a region."""

    # Cyborg last programmed this image, and will not program it again.
    image: str | None = None
    # The agent has read these functions from the card since. It is None if it may not have looked.
    read: frozenset[Ident] | None = None
    # This many used slots have a finished bind. They are counted only where the marks differ.
    bound: int = 0
    # The provider changed so recently that a load which began then may still be running.
    is_recent: bool = False

    @property
    def marks(self) -> frozenset[Mark]:
        return frozenset([Mark(image=self.image)] if self.image else [])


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
    fault: Fault | None = None
    # The rest is known only once Cyborg has been asked.
    record: Record | None = None
    # Cyborg would skip this image, although the card is not known to have it.
    skipped: str | None = None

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
    def suits_cyborg(self) -> bool:
        """Cyborg programs only Intel's cards, and a card of an unknown vendor may be one."""
        return self.vendors <= {vendors.INTEL} and not self.flat

    @property
    def seems_loadable(self) -> bool:
        """Cyborg's fake devices, for one, show no vendor, type or function."""
        return self.suits_cyborg and any((self.vendors, self.types, self.published, self.marks))

    @property
    def images(self) -> frozenset[str]:
        return frozenset(mark.image for mark in self.marks if mark.image)

    @property
    def contradictory(self) -> bool:
        """The function trait is not the one that the mark stands for."""
        return bool(self.marked) and not overlap(self.marked, self.published)

    @property
    def shows_mark(self) -> bool:
        """Without the catalog, any function trait is taken to be the marked image's."""
        return bool(self.marks and self.published) and not self.contradictory

    @property
    def is_unconfirmed(self) -> bool:
        """The traits do not show the marked load. It is under way, or failed, or was lost."""
        return bool(self.marks) and not self.shows_mark

    @property
    def is_loading(self) -> bool:
        if not self.busy or self.fault or self.skipped:
            return False
        if self.record and self.images:
            return self.marks != self.record.marks
        return self.is_unconfirmed

    @property
    def may_be_programming(self) -> bool:
        """The agent may still be loading the marked image, so no other image may follow.

        Cyborg reports a bind that timed out just as it reports one whose driver failed.
        """
        has_failed = self.fault in (Fault.FAILED, Fault.UNSETTLED)
        return has_failed and self.record is not None and self.record.is_recent

    @property
    def functions(self) -> frozenset[Ident]:
        """What a server would find there."""
        if self.fault:
            return frozenset()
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
    fault = Fault.FAILED if failures.count_in(traits) else None
    region = region._replace(vendors=makers, fault=fault)
    return with_marks(region, marks_in(traits), function_of) if function_of else region


def with_marks(region: Region, marks: frozenset[Mark], function_of: FunctionOfMark) -> Region:
    return region._replace(marks=marks, marked=frozenset(filter(None, map(function_of, marks))))


def with_record(region: Region, record: Record, function_of: FunctionOfMark) -> Region:
    """Return the region with the marks that it should have, and with any fault that now shows.

    A mark says what was meant to be loaded, the record says what Cyborg believes that it loaded,
    and the function trait follows what the agent reads from the card. Any of them can be wrong.
    """
    region = region._replace(record=record)
    # Cyborg knows nothing of what the site's own tools load.
    if region.fault or (region.programmable and not region.images):
        return region
    recorded = with_marks(region, record.marks, function_of)
    if (
        region.marks
        and region.marks != record.marks
        and not _is_mark_stale(region, recorded, record)
    ):
        return _after_marked_load(region, recorded, record)
    if record.image and not recorded.shows_mark:
        return _lost(recorded)
    if record.image and _is_misread(recorded, record):
        return recorded._replace(fault=Fault.MISREAD, skipped=record.image)
    # A server that left no mark, and has yet to bind, may load anything.
    return region if not region.marks and record.bound < region.used else recorded


def doubt_about(region: Region) -> str | None:
    """Return why the region needs a repair, if it does."""
    if region.fault:
        return str(region.fault.value)
    return region.skipped and f"Cyborg wrongly believes that it has image {region.skipped}"


def _is_mark_stale(region: Region, recorded: Region, record: Record) -> bool:
    """Say whether the record is right, and the mark names no load that has come or can come."""
    if _ended_late(region, recorded):
        return False
    if region.busy:
        return record.bound >= region.used
    if not region.images:  # Such a mark names no image, so the record may well be of its load.
        has_ended = region.shows_mark and recorded.shows_mark
        return has_ended or UNKNOWN in region.marks or not record.is_recent
    # If both images carry one function, its trait can never tell which of them is there.
    return not (record.is_recent or overlap(region.marked, recorded.marked))


def _after_marked_load(region: Region, recorded: Region, record: Record) -> Region:
    """The marked load is under way, or has ended without Cyborg, or nobody knows."""
    if region.busy and not record.bound:
        return region
    if _ended_late(region, recorded):
        return region._replace(skipped=record.image)
    return region._replace(fault=Fault.UNSETTLED, skipped=record.image)


def _ended_late(region: Region, recorded: Region) -> bool:
    """Cyborg gave up on the marked load, and its agent has since read it from the card."""
    return bool(region.images and region.marked) and region.shows_mark and recorded.contradictory


def _is_misread(recorded: Region, record: Record) -> bool:
    expected = recorded.marked or recorded.published
    return record.read is not None and not overlap(expected, record.read)


def _lost(recorded: Region) -> Region:
    """The card is not known to have the image that Cyborg's record names."""
    region = recorded._replace(skipped=min(recorded.images))
    if region.busy:
        return region._replace(fault=Fault.LOST)
    return region._replace(marks=frozenset(), marked=frozenset())
