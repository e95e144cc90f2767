"""One of Nova's queries for candidates, and what placement has answered so far."""

from __future__ import annotations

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

    def ask_in_full(self, keep: bool = True) -> None:
        """``keep`` the earlier answers, whose warm candidates the limit may cut off this time."""
        self.only_warm = False
        if self.fold:
            try:
                self.answers = self._find(self.query)
                return
            except ServiceError:
                self.fold, self.answers = None, {}
        reply = self._ask_nova() or Reply([], {})
        self._plan.learn(reply.summaries)
        self.cut_off = len(reply.candidates) == self.query.limit
        earlier, self.answers = self.answers if keep else {}, by_host(reply)
        for host, candidates in earlier.items():
            both = (*self.answers.get(host, ()), *candidates)
            self.answers[host] = list({identity(c): c for c in both}.values())

    def ask_past_the_cut(self, limit: int) -> None:
        self.cut_off = False
        self.answers.update(self._find(self.query.setting("limit", limit)))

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

    def _find(self, query: CandidateQuery, host: str | None = None) -> dict[str, list[Candidate]]:
        reply = self._placement.find(self.fold.query(query) if self.fold else query)
        self._plan.learn(reply.summaries)
        if self.fold:
            self.fold.learn_stacking(self._placement, self._plan.fleet, reply.candidates, host)
        return by_host(reply)
