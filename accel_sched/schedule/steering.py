"""A request that we steer. Nova claims what we decide, and gets another try after a lost claim."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from accel_sched.rules.base import Option
from accel_sched.schedule import choice
from accel_sched.schedule.claims import Claims, Result
from accel_sched.schedule.decision import Decision
from accel_sched.schedule.marking import Marker
from accel_sched.schedule.search import Search
from accel_sched.schedule.services import Services
from accel_sched.schedule.state import RequestState

_NO_MARK = (
    "Placement did not take a region's mark: {}. Servers go ahead, but a load may be repeated, "
    "or happen under another server. Check the roles of the user in [placement]."
)
_NO_RELEASE = "A failed claim may still be held in placement, and could not be released: {}."


class Steering:
    def __init__(self, state: RequestState, services: Services) -> None:
        self._state = state
        self.search = Search(state, services)
        marker = None
        if state.reads_marks:
            marker = Marker(services.placement, state, _warner(services, _NO_MARK))
        self._claims = Claims(
            services.placement, state.fleet, marker, _warner(services, _NO_RELEASE)
        )
        self._made: Decision | None = None
        self._result = Result.WON
        self._placed: list[Decision] = []

    def next_options(self) -> list[Option]:
        """Return one option for each host, in the order in which Nova is to try them."""
        state = self._state
        # Nova sorts once more for a batch's alternates, and takes a lone server's from this list.
        self._made = self.search.decide(
            wants_alternates=state.all_placed or len(state.servers) == 1
        )
        ranking = self._made.ranking
        return _without_misleading(ranking) if state.all_placed else list(ranking)

    def claim(self, server: str, attempt: Callable[[], object]) -> bool:
        """Claim the first of the options. ``attempt`` is Nova's own claim of it."""
        assert self._made
        self._result = self._claims.claim(server, self._made.ranking[0], attempt)
        return self._result is Result.WON

    def follow_claim(self) -> list[Option]:
        """Return the options that Nova is to try next or, after a claim that was won, to keep."""
        assert self._made
        claimed, *others = self._made.ranking
        if self._result is not Result.WON:
            self.search.note_lost_claim(claimed, may_retry=self._result is not Result.UNKNOWN)
            return self.next_options()
        self._placed.append(dataclasses.replace(self._made, ranking=()))
        self.search.take(claimed)
        return _without_misleading(others)

    def abandon(self) -> None:
        self._claims.abandon()

    def finish(self, succeeded: bool) -> list[Decision]:
        """Return a decision for each server. Nova places all of them or none."""
        self.search.remember(succeeded)
        if succeeded:
            return self._placed
        self.abandon()
        refused = self._made if self._made and not self._made.choice else choice.choose(self._state)
        return [dataclasses.replace(refused, server=server) for server in self._state.servers]


def _without_misleading(alternates: Sequence[Option]) -> list[Option]:
    """The conductor claims an alternate without us, so its load would keep the old mark."""
    return [
        option
        for option in alternates
        if not any(f.changes_marks and f.region.shared and f.region.marks for f in option.fits)
    ]


def _warner(services: Services, template: str) -> Callable[[str], None]:
    return lambda cause: services.warn(template, template.format(cause))
