"""One of Nova's queries for candidates, and what placement has answered so far."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping
from typing import Optional

from accel_sched.engine import combinations
from accel_sched.engine.folding import Fold
from accel_sched.engine.placement import Placement
from accel_sched.errors import ServiceError
from accel_sched.model.providers import Candidate, Reply, by_host, identity
from accel_sched.model.query import CandidateQuery
from accel_sched.policy.plan import Plan

# Nova's own call. It gives None where placement did not answer, and has logged why.
AskNova = Callable[[], Optional[Reply]]

# Nova's PCI and NUMA filters take milliseconds for each candidate.
FEW_COMBINATIONS = 4
# How many candidates to ask for when none within max_placement_results is safe, and to keep.
PAST_THE_CUT = 50_000
KEPT_PAST_THE_CUT = 1000


class Question:
    def __init__(
        self,
        query: CandidateQuery,
        ask_nova: AskNova,
        fold: Fold | None,
        placement: Placement,
        plan: Plan,
    ) -> None:
        self.query = query
        self.fold = fold
        self.answered = False
        # Whether the answers so far leave out the cold candidates, or stop at the limit.
        self.only_warm = False
        self.cut_off = False
        # By host, in the folded form if there is a fold.
        self.answers: dict[str, list[Candidate]] = {}
        self._ask_nova = ask_nova
        self._placement = placement
        self._plan = plan
        self._combined: dict[tuple[str, int], list[Candidate]] = {}
        self._combined_as_of = plan.version

    def ask_for_warm(self, traits: Mapping[str, list[str]]) -> None:
        """``traits``: for each group's suffix, those of which a warm region has one."""
        query = self.query
        for suffix, any_of in traits.items():
            query = query.adding(f"required{suffix}", f"in:{','.join(any_of)}")
        self.answers = self._find(query)
        self.only_warm = True

    def ask_in_full(self) -> None:
        """The first time. Nova's own call raises and logs as it would without us."""
        self.only_warm = False
        if self.fold:
            try:
                self.answers = self._find(self.query)
                return
            except ServiceError:
                self.fold, self.answers = None, {}
        reply = self._ask_nova()
        if reply:
            self._learn(reply)
            self.cut_off = len(reply.candidates) == self.query.limit
            self._add(by_host(reply))

    def ask_again(self, keep: bool) -> None:
        """``keep`` the earlier answers, whose warm candidates the limit may cut off this time."""
        self.only_warm = False
        found = self._find(self.query)
        if not self.fold:
            self.cut_off = len({id(c) for some in found.values() for c in some}) == self.query.limit
        self.answers = self.answers if keep else {}
        self._add(found)

    def ask_past_the_cut(self) -> None:
        """Only the best that are safe go on to Nova's filters, which are slow."""
        self.cut_off, plan = False, self._plan
        limit = self.query.limit or 0
        reply = self._placement.find(self.query.setting("limit", max(PAST_THE_CUT, limit)))
        self._learn(reply)
        safe = (one for one in reply.candidates if not plan.verdict(one).unsafe)
        best = heapq.nsmallest(
            max(KEPT_PAST_THE_CUT, limit), safe, lambda c: plan.rank(plan.verdict(c))
        )
        self._add(by_host(Reply(best, reply.summaries)))

    def ask_about(self, host: str) -> None:
        """Replace what is known of one host."""
        self.answers[host] = self._find(self.query.setting("in_tree", host), host).get(host, [])

    def candidates_of(self, host: str, most: int = FEW_COMBINATIONS) -> list[Candidate]:
        answers = self.answers.get(host, [])
        if not (self.fold and answers):
            return answers
        if self._combined_as_of != self._plan.version:
            self._combined, self._combined_as_of = {}, self._plan.version
        if (host, most) not in self._combined:
            bases = self.fold.bases(answers)
            self._combined[host, most] = combinations.candidates(self._plan, self.fold, bases, most)
        return self._combined[host, most]

    def _add(self, found: dict[str, list[Candidate]]) -> None:
        for host, candidates in found.items():
            if earlier := self.answers.get(host):
                candidates = list({identity(one): one for one in (*earlier, *candidates)}.values())
            self.answers[host] = candidates

    def _learn(self, reply: Reply) -> None:
        self.answered = True
        self._plan.learn(reply.summaries)

    def _find(self, query: CandidateQuery, host: str | None = None) -> dict[str, list[Candidate]]:
        reply = self._placement.find(self.fold.query(query) if self.fold else query)
        self._learn(reply)
        if self.fold:
            self.fold.learn_stacking(self._placement, self._plan.fleet, reply.candidates, host)
        return by_host(reply)
