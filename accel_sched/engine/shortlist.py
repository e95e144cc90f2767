"""The candidates of one host, and the best of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from accel_sched.model.providers import Candidate
from accel_sched.policy.plan import Plan
from accel_sched.policy.verdict import Rank, Verdict

# The link groups that a candidate spans, and then its packing cost. The least is the best.
Cost = tuple[int, float]


class Ranked(NamedTuple):
    rank: Rank
    candidate: Candidate


class Shortlist:
    """Verdicts are made once. Their ranks follow the plan, as copies elsewhere are used up."""

    def __init__(
        self, plan: Plan, candidates: Iterable[Candidate], cost: Callable[[Candidate], Cost]
    ) -> None:
        """Of candidates that tie in rank and cost, the earlier wins."""
        self._plan = plan
        self._cost = cost
        self._by_verdict: dict[Verdict, list[Candidate]] = {}
        for candidate in candidates:
            self._by_verdict.setdefault(plan.verdict(candidate), []).append(candidate)
        self.unsafe = [verdict for verdict in self._by_verdict if verdict.unsafe]
        self._is_sorted = False
        self._best: Ranked | None = None
        self._best_as_of: int | None = None

    def best(self) -> Ranked | None:
        if self._best_as_of != self._plan.version:
            self._best, self._best_as_of = self._find_best(), self._plan.version
        return self._best

    def in_order(self) -> list[Ranked]:
        plan = self._plan
        ranked = [Ranked(plan.rank(v), one) for v, some in self._by_verdict.items() for one in some]
        return sorted(ranked, key=lambda one: (one.rank, self._cost(one.candidate)))

    def candidates(self) -> Iterator[Candidate]:
        return (candidate for some in self._by_verdict.values() for candidate in some)

    def drop_unsafe(self) -> None:
        while self.unsafe:
            del self._by_verdict[self.unsafe.pop()]
        self._best_as_of = None

    def _find_best(self) -> Ranked | None:
        if not self._by_verdict:
            return None
        rank = self._plan.rank
        verdict = min(self._by_verdict, key=rank)
        least, candidates = rank(verdict), self._by_verdict[verdict]
        # Packing is dear, and only settles ties.
        if not self._is_sorted and (
            candidates[1:] or [*map(rank, self._by_verdict)].count(least) > 1
        ):
            self._sort_by_cost()
            return self._find_best()
        return Ranked(least, candidates[0])

    def _sort_by_cost(self) -> None:
        """Within each verdict, and the verdicts by their cheapest."""
        for candidates in self._by_verdict.values():
            candidates.sort(key=self._cost)
        self._by_verdict = dict(sorted(self._by_verdict.items(), key=lambda v: self._cost(v[1][0])))
        self._is_sorted = True
