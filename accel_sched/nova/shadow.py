"""A request that we only watch. The cycle decides as if it steered, and Nova decides for real."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from accel_sched.engine import deciding
from accel_sched.engine.fleet import Fleet
from accel_sched.engine.options import Judged
from accel_sched.engine.ports import AskNova, Claimant
from accel_sched.fpga.fit import only_a_mark_could_tell
from accel_sched.model import decision
from accel_sched.model.candidates import Candidate, Reply, identity
from accel_sched.model.decision import Decision, Removal
from accel_sched.model.query import CandidateQuery
from accel_sched.nova.guard import Call
from accel_sched.nova.hosts import HostState, LoadedHosts, copy_for_filters
from accel_sched.nova.request import ScheduledRequest


class WatchedHosts(LoadedHosts):
    """In shadow mode we work on copies, and draw none of Nova's random numbers."""

    # This has what Nova's own filtering left, if Nova was asked the same question as we.
    _verdicts: dict[str, list[Candidate]] | None = None

    def watch(
        self, loaded: Sequence[HostState], passed: Sequence[HostState], is_same_question: bool
    ) -> None:
        """Take up the hosts as they are after Nova's own sort for a server."""
        if is_same_question:
            self._verdicts = {state.uuid: state.allocation_candidates for state in passed}
        self.sort = self._sort_by_weight
        # A host that we have loaded ourselves may show servers that are on their way.
        self.adopt(copy_for_filters(state) for state in loaded if state.uuid not in self.projected)
        self._have_passed.update(state.uuid for state in passed)

    def filter(self, candidates: Mapping[str, list[Candidate]]) -> dict[str, Sequence[Candidate]]:
        if self._verdicts is None:
            return super().filter(candidates)
        return {
            host: [candidate for candidate in ours if candidate in self._verdicts[host]]
            for host, ours in candidates.items()
            if host in self._verdicts
        }

    def _sort_by_weight(self, states: list[HostState]) -> list[HostState]:
        return [weighed.obj for weighed in self._host_manager.get_weighed_hosts(states, self._spec)]


class WatchedRequest(ScheduledRequest):
    """Nova's hosts, candidates and claims stay as they would be without us."""

    hosts_class = WatchedHosts
    hosts: WatchedHosts

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._replies: list[Reply] = []
        # Only Nova's own filtering explains a refusal, so what ours removes is kept apart.
        self._removed_by_nova: dict[str, set[str]] = {}
        self._removed_earlier: set[str] = set()
        self._is_novas_turn = False
        # These are the hosts in Nova's order for the current server, with their weights.
        self._queue: Sequence[HostState] = ()
        self._weights: dict[str, float] = {}
        self._ours: Decision | None = None
        self._lost_ours = False
        self._lost_claims = 0
        self._placed: list[Decision] = []

    @property
    def removed_by(self) -> dict[str, set[str]]:
        return self._removed_by_nova if self._is_novas_turn else self.hosts.removed_by

    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply | None:
        """Nova's reply may be cut off, so we ask our own questions too."""
        reply = ask_nova()
        if reply is not None:
            self._replies.append(reply)
            self.cycle.ask(query, lambda: reply)
        return reply

    def sort(self, call: Call) -> list[HostState]:
        self.hosts.weighed, self._is_novas_turn = (), True
        self._queue = passed = list(call.proceed())
        call.settle(passed)
        self._weights, self._is_novas_turn = self.hosts.total_weights(), False
        cycle = self.cycle
        picks_devices = any(not group.tracked for group in cycle.ranking.context.groups)
        is_same_question = not (picks_devices or cycle.offers.folded_classes)
        self.hosts.watch(call.arguments["host_states"], passed, is_same_question)
        if len(self._placed) < len(self._servers):
            self._ours = cycle.place()
        return passed

    def claim(self, call: Call) -> bool:
        won, candidate = bool(call.proceed()), call.arguments["alloc_req"]
        call.settle(won)
        if won:
            self._see_claim(candidate)
        else:
            self._lost_claims += 1
            if self._ours and self._ours.ranking:
                self._lost_ours |= identity(self._ours.ranking[0].candidate) == identity(candidate)
        return won

    def _claimant(self, fleet: Fleet) -> Claimant:
        return Claimant()

    def _see_claim(self, candidate: Candidate) -> None:
        cycle, ours = self.cycle, self._ours
        assert ours
        usable = (host for host in self._queue if host.allocation_candidates)
        rest = itertools.dropwhile(lambda h: h.allocation_candidates[0] is not candidate, usable)
        in_line = self._judge(list(itertools.islice(rest, 1 + deciding.RUNNERS_UP)))
        theirs = in_line[0]
        described = [
            deciding.describe(cycle.ranking, option, self._weights.get(option.host.uuid))
            for option, _, _ in in_line
        ]
        would_choose = ours.choice
        if self._lost_ours or any(map(only_a_mark_could_tell, theirs.option.fits)):
            # We cannot know what we would have done, so Nova gets the benefit of the doubt.
            would_choose, is_better = described[0], False
        elif ours.ranking and not theirs.refusal:
            best, count = ours.ranking[0], cycle.ranking.scale.host_rules
            costs = cycle.ranking.judge.judge(best.host.uuid, best.candidate).costs
            is_better = costs[:count] < theirs.costs[:count]
        else:
            is_better = theirs.refusal is not None or cycle.refuses_flavor
        self._placed.append(
            dataclasses.replace(
                ours,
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
        cycle.take(theirs.option)
        self._removed_earlier = set[str]().union(*self._removed_by_nova.values())
        self._ours, self._lost_ours, self._lost_claims = None, False, 0

    def _judge(self, states: Sequence[HostState]) -> list[Judged]:
        """Our own questions may have left out Nova's hosts, as when they are not warm."""
        fleet = self.cycle.fleet
        chosen = {state.uuid: state.allocation_candidates[0] for state in states}
        missing = {uuid for own in chosen.values() for uuid in own["allocations"]}
        missing -= fleet.summaries.keys()
        for _, summaries in self._replies:
            roots = {summaries[uuid]["root_provider_uuid"] for uuid in missing & summaries.keys()}
            if roots := roots - fleet.hosts.keys():
                fleet.update(
                    {u: s for u, s in summaries.items() if s["root_provider_uuid"] in roots}
                )
        unknown = chosen.keys() - fleet.facts.keys()
        fleet.read(self.hosts.read(unknown) if unknown else {})
        self.cycle.screening.rank()
        return list(itertools.starmap(self.cycle.ranking.judge.judge, chosen.items()))

    def _decisions(self, succeeded: bool) -> Sequence[Decision]:
        if succeeded:
            return self._placed
        ours = self._ours or self.cycle.refusal()
        would_choose = None if self._lost_ours else ours.choice
        removed = (
            (name, hosts - self._removed_earlier) for name, hosts in self._removed_by_nova.items()
        )
        refused = dataclasses.replace(
            ours,
            choice=None,
            cause=self._novas_cause(),
            runners_up=(),
            filters=tuple(Removal(name, len(hosts)) for name, hosts in removed if hosts),
            lost_claims=self._lost_claims,
            shadow=True,
            would_choose=would_choose,
            would_do_better=would_choose is not None,
        )
        return [dataclasses.replace(refused, server=server) for server in self._servers]

    def _novas_cause(self) -> str:
        if not any(reply.candidates for reply in self._replies):
            return decision.NO_CANDIDATES if self._replies else decision.NO_REPLY
        if self._placed:
            return decision.TOO_FEW
        return decision.CLAIMS_LOST if self._lost_claims else decision.FILTERED
