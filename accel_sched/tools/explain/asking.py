"""Placement's candidates for a query, found as the scheduler finds them with ``fold_groups``."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.engine import folding, preview
from accel_sched.engine.decision import Decision
from accel_sched.engine.ranking import Ranking
from accel_sched.engine.search import Search
from accel_sched.model.providers import Candidate, Reply
from accel_sched.policy.plan import Plan
from accel_sched.tools.explain import no_match
from accel_sched.tools.query import Query


class Candidates:
    """It always folds: placement would take minutes over the permutations of 8 GPUs."""

    def __init__(self, placement: SchedulingPlacement, plan: Plan, asked: Query, limit: int):
        self._placement = placement
        self._plan = plan
        self._asked = asked
        self._query = asked.candidate_query().setting("limit", limit)
        self._fold = folding.find(self._query, plan.request.groups)
        self.search = Search(placement, plan)
        self._firsts = Reply([], {})

    def find(self) -> bool:
        """Whether there are any. Raises HttpError if placement refuses the query."""

        def ask_unfolded() -> Reply:
            reply = self._placement.candidates(dict(self._query.params), self._query.limit)
            return Reply(reply["allocation_requests"], reply["provider_summaries"])

        self._firsts = self.search.ask(self._query, ask_unfolded, True, {}, False)
        return bool(self._firsts.candidates)

    def decide(
        self, ranking: Ranking, servers: int, name_of: Callable[[str], str]
    ) -> Iterator[Decision]:
        fleet, search = self._plan.fleet, self.search
        preview.offer(ranking, Reply(self._firsts.candidates, fleet.summaries), name_of)
        for _ in range(servers):
            # A folded host has only a few combinations, which one server may spend.
            for host in ranking.hosts.values():
                unspent = filter(fleet.has_room_for, search.candidates_of(host.uuid))
                ranking.offer(host, sorted(unspent, key=lambda one: _names(one, name_of)))
            (made,) = preview.decide(ranking, 1)
            yield made
            if not made.choice:
                return

    def why_none(self) -> list[str]:
        sets = self._fold.sets if self._fold else ()
        if self.search.hosts():
            counts = (f"{len(one.suffixes)} times {no_match.amounts(one.amounts)}" for one in sets)
            return [f"no host with room for the server has {' and '.join(counts)} free"]
        repeats = {suffix for one in sets for suffix in one.suffixes[1:]}
        groups = [group for group in self._asked.groups if group.suffix not in repeats]
        return no_match.causes(self._placement, dataclasses.replace(self._asked, groups=groups))


def _names(candidate: Candidate, name_of: Callable[[str], str]) -> list[str]:
    return [name_of(uuid) for _, uuids in sorted(candidate["mappings"].items()) for uuid in uuids]
