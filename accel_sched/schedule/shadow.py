"""A request that we only watch. We decide as we would when steering, and Nova decides for real."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from accel_sched.fleet.candidates import Candidate, Reply, identity
from accel_sched.fleet.identifiers import overlap
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.base import Option
from accel_sched.schedule import choice, decision, options, reasons, weights
from accel_sched.schedule.decision import Decision
from accel_sched.schedule.search import Search
from accel_sched.schedule.services import Services
from accel_sched.schedule.state import HostFacts, RequestState


class NovasChoice(NamedTuple):
    host: str
    facts: HostFacts
    candidate: Candidate
    weight: float | None


class Shadow:
    def __init__(self, state: RequestState, services: Services) -> None:
        self._state = state
        self.search = Search(state, services)
        self._replies: list[Reply] = []
        self._ours: Decision | None = None
        self._lost_ours = False
        self._lost_claims = 0
        self._placed: list[Decision] = []

    def see_reply(self, query: CandidateQuery, reply: Reply | None) -> None:
        """Nova's reply may be cut off, so we ask our own questions too."""
        if reply is not None:
            self._replies.append(reply)
            self.search.ask(query, lambda: reply)

    def decide(self) -> None:
        if not self._state.all_placed:
            self._ours = self.search.decide(wants_alternates=False)

    def see_lost_claim(self, candidate: Candidate) -> None:
        self._lost_claims += 1
        if self._ours and self._ours.ranking:
            self._lost_ours |= identity(self._ours.ranking[0].candidate) == identity(candidate)

    def see_claim(self, novas: Sequence[NovasChoice]) -> None:
        """``novas`` has the host that Nova has claimed, and then those that were next in line."""
        state = self._state
        assert self._ours
        in_line = [self._option(one) for one in novas]
        chosen = in_line[0]
        described = [reasons.describe(state, o, one.weight) for o, one in zip(in_line, novas)]
        would_choose, theirs = self._ours.choice, options.judge(state, chosen)
        if self._lost_ours or _only_a_mark_could_tell(chosen):
            # We cannot know what we would have done, so Nova gets the benefit of the doubt.
            would_choose, is_better = described[0], False
        elif self._ours.ranking and not theirs.refusal:
            ours, count = (
                options.judge(state, self._ours.ranking[0]),
                weights.count_host_rules(state),
            )
            is_better = ours.costs[:count] < theirs.costs[:count]
        else:
            is_better = theirs.refusal is not None or state.refuses_flavor
        self._placed.append(
            dataclasses.replace(
                self._ours,
                choice=described[0],
                cause=None,
                filters=(),
                runners_up=tuple(described[1:]),
                lost_claims=self._lost_claims,
                shadow=True,
                would_choose=would_choose,
                would_do_better=is_better,
                ranking=(),
            )
        )
        self.search.take(chosen)
        self._ours, self._lost_ours, self._lost_claims = None, False, 0

    def finish(self, succeeded: bool) -> list[Decision]:
        state = self._state
        self.search.remember(succeeded)
        if succeeded:
            return self._placed
        ours = self._ours or choice.choose(state)
        would_choose = None if self._lost_ours else ours.choice
        refused = dataclasses.replace(
            ours,
            choice=None,
            cause=self._novas_cause(),
            runners_up=(),
            filters=choice.removals(state),
            lost_claims=self._lost_claims,
            shadow=True,
            would_choose=would_choose,
            would_do_better=would_choose is not None,
        )
        return [dataclasses.replace(refused, server=server) for server in state.servers]

    def _option(self, novas: NovasChoice) -> Option:
        """Our own questions may have left out Nova's host, as when it is not warm."""
        state = self._state
        for reply in self._replies:
            if not state.fleet.summaries.keys() >= novas.candidate["allocations"].keys():
                known = state.fleet.hosts
                new = reply.summaries.items()
                state.fleet.update({u: s for u, s in new if s["root_provider_uuid"] not in known})
        if novas.host not in state.loaded:
            state.note_facts({novas.host: novas.facts})
        return options.option_of(state, novas.host, novas.candidate)

    def _novas_cause(self) -> str:
        if not any(reply.candidates for reply in self._replies):
            return decision.NO_CANDIDATES if self._replies else decision.NO_REPLY
        if self._placed:
            return decision.TOO_FEW
        return decision.CLAIMS_LOST if self._lost_claims else decision.FILTERED


def _only_a_mark_could_tell(option: Option) -> bool:
    """Say whether the server joins a busy region that may have its image, or be loading it."""
    return any(
        fit.region.busy
        and not fit.region.marks
        and (not fit.region.published or overlap(function.functions, fit.region.published))
        for fit in option.fits
        if (function := fit.group.function) and fit.obstacles
    )
