"""The candidates of one host, in the order to try them."""

from __future__ import annotations

import random
from collections.abc import Iterable

from accel_sched.model.providers import Candidate
from accel_sched.policy.plan import Plan
from accel_sched.policy.verdict import Rank, Verdict


class Shortlist:
    """Verdicts are made once. Their ranks follow the plan, as copies elsewhere are used up."""

    def __init__(self, plan: Plan, candidates: Iterable[Candidate]) -> None:
        self._plan = plan
        self._by_verdict: dict[Verdict, list[Candidate]] = {}
        shuffled = list(candidates)
        self.size = len(shuffled)
        if plan.intent.groups:  # Ties go by chance, so that parallel workers spread out.
            random.shuffle(shuffled)
        for candidate in shuffled:
            self._by_verdict.setdefault(plan.verdict(candidate), []).append(candidate)
        self._unsafe = tuple(verdict for verdict in self._by_verdict if verdict.unsafe)

    def best(self) -> Rank | None:
        return min(map(self._plan.rank, self._by_verdict), default=None)

    def in_order(self) -> list[Candidate]:
        verdicts = sorted(self._by_verdict, key=self._plan.rank)
        return [candidate for verdict in verdicts for candidate in self._by_verdict[verdict]]

    def drop_unsafe(self) -> tuple[Verdict, ...]:
        unsafe, self._unsafe = self._unsafe, ()
        for verdict in unsafe:
            self.size -= len(self._by_verdict.pop(verdict))
        return unsafe
