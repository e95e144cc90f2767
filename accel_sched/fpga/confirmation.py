"""Asking Cyborg about a region before a server is trusted to it.

Placement's picture can be stale or wrong: a mark may have missed a load, and a card may have lost
its image. Cyborg's record decides what it will program, so only that shows what a server will get.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Optional

from accel_sched.errors import ServiceError
from accel_sched.fpga import regions
from accel_sched.fpga.identifiers import overlap
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.regions import Fault, FunctionOfMark, Record, Region
from accel_sched.fpga.request import RegionGroup
from accel_sched.fpga.vocabulary import Vocabulary

# This asks Cyborg about a region, and may raise ServiceError. It gives None for another's region.
ReadRecord = Callable[[str, Region], Optional[Record]]

# Cyborg is asked about this many regions for a request, beside those that its servers may take.
MAX_REGIONS = 32

NO_RECORD = (
    "Cyborg could not be asked about a region: {}. Servers go by the marks, and are kept off "
    "regions whose mark and function trait disagree. Run accel-sched doctor."
)


class Confirmer:
    """Asks Cyborg about the regions of one request, and remembers the answers."""

    def __init__(
        self,
        placement: RegionPlacement,
        read_record: ReadRecord,
        vocabulary: Vocabulary,
        function_of: FunctionOfMark,
        warn: Callable[[str], None],
        reads_marks: bool = True,
        regions_wanted: int = 1,
    ) -> None:
        """``warn`` is told why Cyborg gave no answer. It is then not asked again."""
        self.vocabulary = vocabulary
        self._placement = placement
        self._read_record = read_record
        self._function_of = function_of
        self._warn = warn
        self._reads_marks = reads_marks
        self._questions_left = MAX_REGIONS + regions_wanted
        self._has_failed = False
        self._answers: dict[tuple[str, Region], Region] = {}

    def shown(self, traits: Collection[str], slots: int, used: int) -> Region:
        """Return a region below the compute node as placement shows it."""
        function_of = self._function_of if self._reads_marks else None
        region = regions.from_traits(traits, self.vocabulary, False, function_of)
        return region._replace(slots=slots, used=used)

    def confirm(self, provider: str, shown: Region) -> Region:
        """Return the region by Cyborg's word, which holds until placement shows a change."""
        if (provider, shown) not in self._answers:
            confirmed = self._ask(provider, shown)
            self._answers[provider, shown] = self._answers[provider, confirmed] = confirmed
        return self._answers[provider, shown]

    @property
    def has_questions_left(self) -> bool:
        return self._questions_left > 0

    def _ask(self, provider: str, shown: Region) -> Region:
        if shown.fault:
            return shown
        if self._questions_left:
            self._questions_left -= 1
            try:
                return self._with_record(provider, shown)
            except ServiceError as error:
                self._questions_left, self._has_failed = 0, True
                self._warn(str(error))
        # An outage must not stop every boot. Past the limit on lookups, refuse the regions that are
        # unchecked.
        is_trusted = shown.programmable or (self._has_failed and not shown.is_unconfirmed)
        return shown if is_trusted else shown._replace(fault=Fault.UNANSWERED)

    def _with_record(self, provider: str, shown: Region) -> Region:
        record = self._read_record(provider, shown)
        if record is None:
            return shown
        region = regions.with_record(shown, record, self._function_of)
        if region.fault or region.skipped:
            # Cyborg sets the trait before its record, so our traits may just be too old.
            now = self.shown(self._placement.traits_of(provider)[1], shown.slots, shown.used)
            region = regions.with_record(now, record, self._function_of)
        return region


def may_mislead(region: Region, groups: Iterable[RegionGroup]) -> bool:
    """A mark is in doubt if the trait does not show it, or cannot tell it from the image wanted."""
    exact = (group.function for group in groups if group.function and group.function.image)
    may_hold_it = any(overlap(function.functions, region.published) for function in exact)
    return region.has_room and (region.is_unconfirmed or may_hold_it)
