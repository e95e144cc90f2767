"""Our part in one request: what steering it and only watching it have in common."""

from __future__ import annotations

import abc
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

from accel_sched.engine import decision, describing
from accel_sched.engine.context import Context, Weighed
from accel_sched.engine.decision import Choice, Decision
from accel_sched.engine.hosts import Host
from accel_sched.engine.question import AskNova
from accel_sched.engine.ranking import Ranking
from accel_sched.model.identifiers import Ident
from accel_sched.model.keys import Problem
from accel_sched.model.providers import Candidate, Fleet, Reply
from accel_sched.model.query import CandidateQuery
from accel_sched.model.resolution import UNKNOWN_NAME
from accel_sched.policy.plan import Plan

# Nova's filters and weighers, ours among them, for the nth server of the request.
SortHosts = Callable[[list[Host], int], list[Host]]

# A host with more candidates than this is not searched for runners-up.
_MAX_LISTED = 64


class Scheduling(abc.ABC):
    """Nova calls ``candidates``, then ``sort`` and ``claim`` for each server, then ``finish``.

    Within ``sort``, our filter calls ``admit`` and our weighers call ``weigh``.
    """

    def __init__(self, context: Context, shuffle: Callable[[list[Candidate]], None]) -> None:
        self.context = context
        self.plan = Plan(
            context.resolve(False),
            Fleet({}, context.vocabulary),
            context.history.demand.share,
            context.settings.mark_regions,
        )
        self.ranking = Ranking(
            self.plan, context.size, context.history, context.multipliers, shuffle
        )
        self.placed: list[Decision] = []
        self.lost_claims = 0
        self.placement_answered = False
        # Whether the last hosts that our filter saw were all unsafe.
        self.all_unsafe = False
        self.weighed: Sequence[Weighed] = ()

    @abc.abstractmethod
    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply | None: ...

    @abc.abstractmethod
    def sort(self, hosts: list[Host], index: int, sort_hosts: SortHosts) -> list[Host]: ...

    @abc.abstractmethod
    def admit(self, hosts: list[Host]) -> list[Host]: ...

    @abc.abstractmethod
    def weigh(self, weigher: str, weighed: Sequence[Weighed]) -> list[float]: ...

    @abc.abstractmethod
    def claim(self, server: str, candidate: Candidate, attempt: Callable[[], object]) -> bool: ...

    @abc.abstractmethod
    def follow_claim(self, server: str, candidate: Candidate, won: bool) -> None: ...

    @abc.abstractmethod
    def some_region_holds(self, functions: frozenset[Ident]) -> bool: ...

    def finish(self, succeeded: bool) -> list[Decision]:
        """One for each server. Nova places all of them or none."""
        self.ranking.remember(len(self.placed) if succeeded else 0)
        if succeeded:
            return self.placed
        refused = self.decision("", None, cause=self._cause())
        return [dataclasses.replace(refused, server=server) for server in self.context.servers]

    @functools.cached_property
    def problems(self) -> list[Problem]:
        return self.plan.problems(self.some_region_holds)

    @property
    def refuses_flavor(self) -> bool:
        """A running server's flavor cannot be edited, so a plain server is never refused.

        Nor is a move, for a name: a worker that started after its image was deleted never knew it.
        """
        if not (self.context.settings.refuses and self.plan.groups):
            return False
        return any(one.code != UNKNOWN_NAME or not self.context.is_move for one in self.problems)

    def admitted(self, hosts: list[Host]) -> list[Host]:
        if not (self.context.settings.refuses and self.plan.groups):
            return hosts
        kept = [] if self.refuses_flavor else self.ranking.drop_unsafe(hosts)
        self.all_unsafe = not kept if hosts else self.all_unsafe
        return kept

    def decide(
        self, server: str, host: Host, candidate: Candidate, others: Iterable[Host]
    ) -> Decision:
        """``others``: the hosts that were next in line."""
        ranking, weights = self.ranking, {one.obj.uuid: one.weight for one in self.weighed}
        bests = ((other, ranking.best(other)) for other in others if other.uuid != host.uuid)
        next_best = ((other, best.candidate) for other, best in bests if best)
        options = [(host, candidate), *itertools.islice(next_best, describing.RUNNERS_UP)]
        if len(options) <= describing.RUNNERS_UP and len(host.allocation_candidates) <= _MAX_LISTED:
            listed = ranking.in_order(host) if self.plan.groups else ()
            options += [(host, one.candidate) for one in listed if one.candidate is not candidate]
        chosen, *runners_up = (
            describing.choice(ranking, where, what, weights.get(where.uuid))
            for where, what in options[: 1 + describing.RUNNERS_UP]
        )
        return self.decision(server, chosen, runners_up)

    def decision(
        self,
        server: str,
        chosen: Choice | None,
        runners_up: Sequence[Choice] = (),
        cause: str | None = None,
    ) -> Decision:
        problems = self.problems + self.plan.request.overruled
        made = describing.decision(self.ranking, server, chosen, runners_up, problems, cause)
        return dataclasses.replace(made, lost_claims=self.lost_claims)

    def _cause(self) -> str:
        if not self.ranking.hosts:
            return decision.NO_CANDIDATES if self.placement_answered else decision.NO_REPLY
        if self.placed:
            return decision.TOO_FEW
        if self.lost_claims:
            return decision.CLAIMS_LOST
        return decision.FILTERED
