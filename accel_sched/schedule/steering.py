"""A request that we steer. Nova claims what we decide, and gets another try after a lost claim."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from accel_sched.rules.base import Option
from accel_sched.schedule import choice
from accel_sched.schedule.alternates import Alternates
from accel_sched.schedule.claims import Claims, Result
from accel_sched.schedule.decision import ERROR, Decision
from accel_sched.schedule.marking import NO_MARK, Marker, Stake, stakes_of
from accel_sched.schedule.search import Search
from accel_sched.schedule.services import Services
from accel_sched.schedule.state import RequestState

_NO_RELEASE = "A failed claim may still be held in placement, and could not be released: {}."


class Steering:
    def __init__(
        self, state: RequestState, services: Services, seal: Callable[[], object] | None = None
    ) -> None:
        """``seal`` is for the alternates of a conductor that can check them."""
        self._state = state
        self.search = search = Search(state, services)
        self._marker = None
        if state.reads_marks:
            self._marker = Marker(services.placement, search.confirmer, services.warner(NO_MARK))
        self._claims = Claims(
            services.placement, state.fleet.root, self._marker, services.warner(_NO_RELEASE)
        )
        self._alternates = Alternates(state, search.confirmer, services.nova.max_attempts - 1, seal)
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
        return self._alternates.of(ranking) if state.all_placed else list(ranking)

    def claim(self, server: str, attempt: Callable[[], object]) -> bool:
        """Claim the first of the options. ``attempt`` is Nova's own claim of it."""
        assert self._made
        option = self._made.ranking[0]
        parts = (Stake(s.device.provider, s.fit, s.amount) for s in option.shares if s.fit)
        self._result = self._claims.claim(
            server, option.host.uuid, option.candidate, stakes_of(parts), attempt
        )
        return self._result is Result.WON

    def follow_claim(self) -> list[Option]:
        """Return the options that Nova is to try next or, after a claim that was won, to keep."""
        assert self._made
        claimed, *others = self._made.ranking
        if self._result is not Result.WON:
            self.search.note_lost_claim(claimed, may_retry=self._result is not Result.UNKNOWN)
            return self.next_options()
        self._placed.append(self._as_claimed(self._made))
        self.search.take(claimed)
        return self._alternates.of(others) if len(self._state.servers) == 1 else others

    def abandon(self) -> None:
        self._claims.abandon()

    def finish(self, succeeded: bool) -> list[Decision]:
        """Return a decision for each server. Nova places all of them or none."""
        self.search.remember(succeeded)
        if succeeded:
            return self._placed
        self.abandon()
        refused = self._made if self._made and not self._made.choice else choice.choose(self._state)
        if refused.choice:  # There was a host, so Nova must have raised an error.
            refused = dataclasses.replace(refused, choice=None, cause=ERROR, ranking=())
        return [dataclasses.replace(refused, server=server) for server in self._state.servers]

    def _as_claimed(self, made: Decision) -> Decision:
        """Where a racer's mark of the same image came first, the conductor will load it once."""
        assert made.choice
        marker = self._marker
        joined = {
            device.provider
            for group, device, _, fit in made.ranking[0].shares
            if marker and fit and group.waits_for_loads and fit.region.shared
            if fit.changes_marks or device.provider in marker.joined
            if device.provider not in marker.written
        }
        devices = tuple(
            dataclasses.replace(one, programs=False) if one.provider in joined else one
            for one in made.choice.devices
        )
        chosen = dataclasses.replace(made.choice, devices=devices)
        return dataclasses.replace(made, choice=chosen, ranking=())
