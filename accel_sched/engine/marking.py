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

from accel_sched.engine.placement import Placement
from accel_sched.errors import ServiceError
from accel_sched.model.marks import Mark, marks_in
from accel_sched.model.providers import Candidate
from accel_sched.model.request import Loading
from accel_sched.policy.fit import Fit
from accel_sched.policy.obstacles import Severity
from accel_sched.policy.plan import Plan

# Every claim and trait on a provider moves its generation on.
MAX_TRIES = 8


class Marker:
    def __init__(self, placement: Placement, plan: Plan, warn: Callable[[str], None]) -> None:
        """``warn`` is told why placement would not take a mark. The boot then goes ahead."""
        self._placement = placement
        self._plan = plan
        self._warn = warn
        # For each region that we marked, what it had before and what we wrote.
        self.written: dict[str, tuple[frozenset[Mark], frozenset[Mark]]] = {}
        # The slots of this request's earlier servers, which are no strangers even without a mark.
        self._earlier: collections.Counter[str] = collections.Counter()

    def before_claim(self, candidate: Candidate) -> bool:
        """False if another server has come first."""
        return all(
            self._settle(provider, fit, own_slots=0)
            for provider, fit in self._regions(candidate)
            if fit.changes_marks and fit.region and fit.region.shared and not fit.region.busy
        )

    def after_claim(self, candidate: Candidate) -> bool:
        """False if the server must not stay."""
        may_stay = all(
            self._settle(
                provider, fit, self._slots(candidate["allocations"][provider]["resources"])
            )
            for provider, fit in self._regions(candidate)
            # Placement's reply may be seconds old, and a claim does not check the generation.
            if fit.changes_marks or (fit.region and fit.region.shared)
        )
        for provider, share in candidate["allocations"].items() if may_stay else ():
            self._earlier[provider] += self._slots(share["resources"])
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

    def _regions(self, candidate: Candidate) -> Iterator[tuple[str, Fit]]:
        """Each once. Where groups share one, that which loads it speaks for all."""
        fits = [
            (provider, fit)
            for provider, fit in self._plan.fits(candidate)
            if fit.group.function or fit.changes_marks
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
        """None if the provider changed under us."""
        assert fit.region
        generation, traits = self._placement.traits_of(provider)
        found = marks_in(traits)
        function = fit.group.function
        always_loads = function is not None and function.loading is Loading.BY_FUNCTION_ID
        if found == fit.marks and not always_loads:
            return True
        # Even with one slot: under contention, placement on MariaDB can grant it twice.
        used = self._slots(self._placement.usages(provider))
        others = used - own_slots - self._earlier[provider]
        now = self._plan.refit(fit, traits, others)
        if now.severity > max(fit.severity, Severity.SUSPECT):
            return False
        if now.changes_marks:
            if not self._placement.set_marks(provider, generation, traits, now.marks):
                return None
            self.written[provider] = self.written.get(provider, (found,))[0], now.marks
        return True

    def _slots(self, amounts: Mapping[str, int]) -> int:
        return sum(amounts.get(name, 0) for name in self._plan.fleet.vocabulary.fpga_classes)
