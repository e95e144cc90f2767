"""A request that we steer. Nova claims what we decide, and gets another try after a lost claim."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

from accel_sched.rules.base import Option
from accel_sched.schedule import choice
from accel_sched.schedule.alternates import Alternates
from accel_sched.schedule.claims import Claims, Result
from accel_sched.schedule.decision import CLAIMS_LOST, ERROR, Decision
from accel_sched.schedule.marking import NO_MARK, Marker, Stake, stakes_of
from accel_sched.schedule.search import Search
from accel_sched.schedule.services import Services
from accel_sched.schedule.state import RequestState
from accel_sched.schedule.verification import Race, Verifier

_NO_RELEASE = "A failed claim may still be held in placement, and could not be released: {}."


class Steering:
    def __init__(
        self, state: RequestState, services: Services, race: Race, seal: Callable[[], object] | None
    ) -> None:
        """``seal`` is for the alternates of a conductor that can check them."""
        self._state = state
        self.search = search = Search(state, services, is_repeat=bool(race.restarts))
        self._verifier = Verifier(state, services, search, race)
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
        wants_alternates = state.all_placed or len(state.servers) == 1
        while True:
            self._made = self.search.decide(wants_alternates)
            ranking = self._made.ranking
            if state.all_placed:
                return self._alternates.of(ranking)
            if not (ranking and self._verifier.looks_again(ranking[0])):
                return list(ranking)

    def claim(self, server: str, attempt: Callable[[], object]) -> bool:
        """Claim the first of the options. ``attempt`` is Nova's own claim of it."""
        assert self._made
        option = self._made.ranking[0]
        parts = (Stake(s.device.provider, s.fit, s.amount) for s in option.shares if s.fit)
        may_stay = functools.partial(self._verifier.may_stay, option)
        self._result = self._claims.claim(
            server, option.host.uuid, option.candidate, stakes_of(parts), attempt, may_stay
        )
        return self._result is Result.WON

    def follow_claim(self) -> list[Option]:
        """Return the options that Nova is to try next or, after a claim that was won, to keep."""
        assert self._made
        claimed, *others = self._made.ranking
        if self._result is Result.GAVE_WAY:
            self.search.note_giving_way(claimed.host.uuid)
            if self._verifier.is_astray:
                self._made = dataclasses.replace(self._made, choice=None, cause=CLAIMS_LOST)
                return []
            self._verifier.after_giving_way(claimed.host.uuid)
            return self.next_options()
        if self._result is not Result.WON:
            self.search.note_lost_claim(claimed, may_retry=self._result is not Result.UNKNOWN)
            return self.next_options()
        self._placed.append(self._as_claimed(self._made))
        self.search.take(claimed)
        return self._alternates.of(others) if len(self._state.servers) == 1 else others

    def next_race(self) -> Race | None:
        """After a refusal, return how to start again if other requests may have been the cause."""
        return self._verifier.next_race(self.search.has_lost_race)

    def abandon(self) -> bool:
        return self._claims.abandon()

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
        """Where a racer with the same image came first, the conductor will load it once."""
        assert made.choice
        marker = self._marker
        joined = {
            device.provider
            for group, device, _, fit in made.ranking[0].shares
            if marker and fit and group.waits_for_loads and device.provider in marker.joined
        }
        devices = tuple(
            dataclasses.replace(one, programs=False) if one.provider in joined else one
            for one in made.choice.devices
        )
        chosen = dataclasses.replace(made.choice, devices=devices)
        return dataclasses.replace(made, choice=chosen, ranking=())
