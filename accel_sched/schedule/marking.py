"""Writing marks, and settling the races for them.

One rule makes it safe: no worker replaces a mark on a region that has turned busy behind its back,
which the provider's generation enforces. So a server that holds a slot, and then reads its own mark
there, is safe from every server that was judged safe.

A shared region is marked before the claim too, or two workers that claimed it together would each
see the other, and both leave.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterator, Mapping

from accel_sched.errors import ServiceError
from accel_sched.fleet import regions
from accel_sched.fleet.marks import Mark, marks_in
from accel_sched.request.accelerators import Loading
from accel_sched.request.fit import Fit, Severity
from accel_sched.rules.base import Option
from accel_sched.schedule.services import PlacementCalls
from accel_sched.schedule.state import RequestState

# Every claim and trait on a provider moves its generation on.
MAX_TRIES = 8


class Marker:
    def __init__(
        self, placement: PlacementCalls, state: RequestState, warn: Callable[[str], None]
    ) -> None:
        """``warn`` is told why placement would not take a mark. The boot then goes ahead."""
        self._placement = placement
        self._state = state
        self._warn = warn
        # Each region that we marked has the marks it had before, and those that we wrote.
        self.written: dict[str, tuple[frozenset[Mark], frozenset[Mark]]] = {}
        # Slots held by this request's earlier servers do not count as other servers'.
        self._earlier: collections.Counter[str] = collections.Counter()

    def before_claim(self, option: Option) -> bool:
        """Return False if another server has come first."""
        return all(
            self._settle(provider, fit, own_slots=0)
            for provider, fit in self._regions(option)
            if fit.changes_marks and fit.region.shared and not fit.region.busy
        )

    def after_claim(self, option: Option) -> bool:
        """Return False if the server must not stay."""
        allocations = option.candidate["allocations"]
        may_stay = all(
            self._settle(provider, fit, self._slots(allocations[provider]["resources"]))
            for provider, fit in self._regions(option)
            # Placement's reply may be seconds old, and a claim does not check the generation.
            if fit.changes_marks or fit.region.shared
        )
        if may_stay:
            for provider, allocation in allocations.items():
                self._earlier[provider] += self._slots(allocation["resources"])
        return may_stay

    def undo(self, providers: Collection[str]) -> None:
        """No load will follow, so give these regions their old marks, unless others came since."""
        for provider in self.written.keys() & providers:
            before, ours = self.written.pop(provider)
            try:
                generation, traits = self._placement.traits_of(provider)
                if marks_in(traits) == ours and not self._slots(self._placement.usages(provider)):
                    self._placement.set_marks(provider, generation, traits, before)
            except ServiceError as error:
                self._warn(str(error))

    def _regions(self, option: Option) -> Iterator[tuple[str, Fit]]:
        """Yield each region once. Where groups share one, the group that loads it decides."""
        fits = [
            (share.device.provider, share.fit)
            for share in option.shares
            if share.fit and (share.group.function or share.fit.changes_marks)
        ]
        return iter(dict(sorted(fits, key=lambda pair: pair[1].changes_marks)).items())

    def _settle(self, provider: str, fit: Fit, own_slots: int) -> bool:
        try:
            for _ in range(MAX_TRIES):
                if (may_stay := self._try(provider, fit, own_slots)) is not None:
                    return may_stay
            self._warn(f"provider {provider} changed {MAX_TRIES} times in a row")
        except ServiceError as error:
            self._warn(str(error))
        return True

    def _try(self, provider: str, fit: Fit, own_slots: int) -> bool | None:
        """Return None if the provider changed under us."""
        generation, traits = self._placement.traits_of(provider)
        found = marks_in(traits)
        function = fit.group.function
        always_loads = function is not None and function.loading is Loading.BY_FUNCTION_ID
        if found == fit.marks and not always_loads:
            return True
        # One slot needs this too, because placement on MariaDB can grant it twice in a race.
        used = self._slots(self._placement.usages(provider))
        others = used - own_slots - self._earlier[provider]
        now = self._refit(fit, traits, others)
        if now.severity > max(fit.severity, Severity.SUSPECT):
            return False
        if now.changes_marks:
            if not self._placement.set_marks(provider, generation, traits, now.marks):
                return None
            self.written[provider] = self.written.get(provider, (found,))[0], now.marks
        return True

    def _refit(self, earlier: Fit, traits: Collection[str], used_by_others: int) -> Fit:
        """Judge the same region again, as placement shows it now."""
        state = self._state
        now = regions.from_traits(traits, state.vocabulary, earlier.region.flat, state.function_of)
        now = now._replace(slots=earlier.region.slots, used=used_by_others)
        return state.fit(earlier.group, now)

    def _slots(self, amounts: Mapping[str, int]) -> int:
        return sum(amounts.get(name, 0) for name in self._state.vocabulary.classes.fpgas)
