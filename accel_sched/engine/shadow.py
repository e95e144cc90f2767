"""A request that we only watch. Nova's hosts, candidates and calls stay as they are."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from accel_sched.engine import describing, preview
from accel_sched.engine.context import Context, Weighed
from accel_sched.engine.decision import Choice, Decision
from accel_sched.engine.hosts import Host, PlainHost
from accel_sched.engine.question import AskNova
from accel_sched.engine.scheduling import Scheduling, SortHosts
from accel_sched.model.identifiers import Ident, overlap
from accel_sched.model.providers import Candidate, Reply
from accel_sched.model.query import CandidateQuery


class _Ours(NamedTuple):
    host: Host
    candidate: Candidate
    choice: Choice


class Shadow(Scheduling):
    def __init__(self, context: Context) -> None:
        # Nova's hosts by uuid. The ranking gets stand-ins, whose candidates it may change.
        novas: dict[str, Host] = {}
        multipliers = context.multipliers
        watching = dataclasses.replace(
            context, multipliers=lambda host: multipliers(novas[host.uuid])
        )
        # No shuffle, which would change the random numbers that Nova itself draws.
        super().__init__(watching, lambda _: None)
        self._novas = novas
        self._queue: list[Host] = []
        self._ours: _Ours | None = None

    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply | None:
        reply = ask_nova()
        if reply:
            self.placement_answered = True
            self.plan.learn(reply.summaries)
        return reply

    def sort(self, hosts: list[Host], index: int, sort_hosts: SortHosts) -> list[Host]:
        for host in hosts if not self._novas else ():
            self._novas[host.uuid] = host
            self.ranking.offer(PlainHost(host.uuid, host.host, [], host.failed_builds), [])
        self.weighed = ()
        self._queue = sort_hosts(hosts, index)
        if len(self.placed) < len(self.context.servers):
            self._ours = self._would_choose()
        return self._queue

    def admit(self, hosts: list[Host]) -> list[Host]:
        return hosts

    def weigh(self, weigher: str, weighed: Sequence[Weighed]) -> list[float]:
        self.weighed = weighed
        return [0.0] * len(weighed)

    def claim(self, server: str, candidate: Candidate, attempt: Callable[[], object]) -> bool:
        return bool(attempt())

    def follow_claim(self, server: str, candidate: Candidate, won: bool) -> None:
        if not won:
            self.lost_claims += 1
            if self._ours and self._ours.candidate is candidate:  # We would have lost it too.
                self._ours = None
            return
        others = [self.ranking.hosts[host.uuid] for host in self._queue]
        host = next(other for other in others if other.uuid in candidate["allocations"])
        made = self.decide(server, host, candidate, others)
        lost_ours = self.lost_claims and not self._ours
        if made.choice and (lost_ours or self._only_a_mark_could_tell(candidate)):
            # We cannot know what we would have done, so Nova gets the benefit of the doubt.
            self._ours = _Ours(host, candidate, made.choice)
        better = self.plan.verdict(candidate).unsafe
        if ours := self._ours:
            better = self._standing(ours.host, ours.candidate) < self._standing(host, candidate)
        self.placed.append(self._with_ours(made, better))
        self.ranking.take(host, candidate)
        self._ours, self.lost_claims = None, 0

    def some_region_holds(self, functions: frozenset[Ident]) -> bool:
        """Finding out would take a call that stock Nova does not make."""
        return True

    def finish(self, succeeded: bool) -> list[Decision]:
        decisions = super().finish(succeeded)
        return decisions if succeeded else [self._with_ours(d, bool(self._ours)) for d in decisions]

    def _would_choose(self) -> _Ours | None:
        ranking = self.ranking
        for host in self._queue:
            unspent = filter(self.plan.fleet.has_room_for, host.allocation_candidates)
            ranking.offer(ranking.hosts[host.uuid], list(unspent))
        stand_ins = [ranking.hosts[host.uuid] for host in self._queue]
        hosts = [host for host in self.admitted(stand_ins) if host.allocation_candidates]
        novas_weights = {one.obj.uuid: one.weight for one in self.weighed}
        favoured = self.context.favoured([self._novas[host.uuid] for host in hosts])
        ordered = preview.best_first(
            ranking, hosts, lambda h: novas_weights.get(h.uuid, 0.0), favoured
        )
        for host, weight in ordered[:1]:
            if best := ranking.best(host):
                choice = describing.choice(ranking, host, best.candidate, weight)
                return _Ours(host, best.candidate, choice)
        return None

    def _only_a_mark_could_tell(self, candidate: Candidate) -> bool:
        """Whether it joins a busy region that may have its image, or be loading it."""
        return any(
            region.busy
            and not region.marks
            and (not region.published or overlap(function.functions, region.published))
            for _, fit in self.plan.fits(candidate)
            if (region := fit.region) and (function := fit.group.function) and fit.obstacles
        )

    def _standing(self, host: Host, candidate: Candidate) -> tuple[object, ...]:
        ranking = self.ranking
        rarity = -ranking.commonness().get(host.uuid, 1.0)
        return self.plan.rank(self.plan.verdict(candidate)), rarity, ranking.cost(host, candidate)

    def _with_ours(self, made: Decision, better: bool) -> Decision:
        ours = self._ours.choice if self._ours else None
        return dataclasses.replace(made, shadow=True, would_choose=ours, would_do_better=better)
