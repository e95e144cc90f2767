"""Asking Cyborg about a region before a server is trusted to it.

Placement's picture can be stale or wrong: a mark may have missed a load, and a card may have lost
its image. Cyborg's record decides what it will program, so only that shows what a server will get.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from accel_sched.errors import ServiceError
from accel_sched.fleet import regions
from accel_sched.fleet.identifiers import overlap
from accel_sched.fleet.regions import Fault, FunctionOfMark, Region
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request.accelerators import GroupRequest
from accel_sched.rules.base import Option
from accel_sched.schedule.services import PlacementCalls, ReadRecord
from accel_sched.schedule.state import RequestState

# Cyborg is asked about this many regions for a request, beside those that its servers may take.
MAX_REGIONS = 32

NO_RECORD = (
    "Cyborg could not be asked about a region: {}. Servers go by the marks, and are kept off "
    "regions whose mark and function trait disagree. Run accel-sched doctor."
)


class Confirmer:
    """Each request has its own."""

    def __init__(
        self,
        placement: PlacementCalls,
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

    def check(self, state: RequestState, best: Option | None) -> bool:
        """Confirm the best option's regions or, before a refusal, every region that is in doubt.

        Return whether that changed anything, so that the decision must be made again.
        """
        groups = [group for group in state.groups if group.cyborg_binds]
        if not groups:
            return False
        if best:
            chosen = {share.device.provider for share in best.shares if share.group.cyborg_binds}
            if not self._correct(state, groups, state.fleet.unloaded_regions(chosen)):
                return False
        every = state.fleet.unloaded_regions()
        if not self._questions_left:  # The rest need no call, so they are all settled at once.
            return self._correct(state, groups, every) or bool(best)
        in_doubt = {uuid: one for uuid, one in every.items() if _may_mislead(one, groups)}
        return bool(best) or self._correct(state, groups, in_doubt)

    def _correct(
        self, state: RequestState, groups: Sequence[GroupRequest], shown: Mapping[str, Region]
    ) -> bool:
        """Return whether any of the regions suits the groups otherwise than it seemed to."""
        changed = False
        for provider, region in shown.items():
            confirmed = self.confirm(provider, region)
            fits = ((state.fit(group, region), state.fit(group, confirmed)) for group in groups)
            if any(before != after._replace(region=region) for before, after in fits):
                state.correct(provider, region, confirmed)
                changed = True
        return changed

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
        # An outage must not stop every boot. A fleet that has used up our questions is in trouble.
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


def _may_mislead(region: Region, groups: Iterable[GroupRequest]) -> bool:
    """A mark is in doubt if the trait does not show it, or cannot tell it from the image wanted."""
    exact = (group.function for group in groups if group.function and group.function.image)
    may_hold_it = any(overlap(function.functions, region.published) for function in exact)
    return region.has_room and (region.is_unconfirmed or may_hold_it)
