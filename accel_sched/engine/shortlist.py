"""The candidates of one host, and the best of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from accel_sched.model.providers import Candidate
from accel_sched.policy.plan import Plan
from accel_sched.policy.verdict import Rank, Verdict

# The link groups that a candidate spans, and then its packing cost. The least is the best.
Cost = tuple[int, float]


class Ranked(NamedTuple):
    rank: Rank
    cost: Cost
    candidate: Candidate


class Shortlist:
    """Verdicts are made once. Their ranks follow the plan, as copies elsewhere are used up."""

    def __init__(
        self, plan: Plan, candidates: Iterable[Candidate], cost: Callable[[Candidate], Cost]
    ) -> None:
        """Of candidates that tie, the earlier wins."""
        self._plan = plan
        # The cheapest first, in each list and among the lists, so that cost settles a tie of ranks.
        self._by_verdict: dict[Verdict, list[tuple[Cost, Candidate]]] = {}
        for costed in sorted(((cost(one), one) for one in candidates), key=operator.itemgetter(0)):
            self._by_verdict.setdefault(plan.verdict(costed[1]), []).append(costed)
        self.unsafe = [verdict for verdict in self._by_verdict if verdict.unsafe]
        self._best: Ranked | None = None
        self._best_as_of: int | None = None

    def best(self) -> Ranked | None:
        if self._best_as_of != self._plan.version:
            rank = self._plan.rank
            verdict = min(self._by_verdict, key=rank, default=None)
            self._best = verdict and Ranked(rank(verdict), *self._by_verdict[verdict][0])
            self._best_as_of = self._plan.version
        return self._best

    def in_order(self) -> list[Ranked]:
        ranked = [
            Ranked(self._plan.rank(verdict), *costed)
            for verdict, some in self._by_verdict.items()
            for costed in some
        ]
        return sorted(ranked, key=lambda one: (one.rank, one.cost))

    def candidates(self) -> Iterator[Candidate]:
        return (candidate for some in self._by_verdict.values() for _, candidate in some)

    def drop_unsafe(self) -> None:
        while self.unsafe:
            del self._by_verdict[self.unsafe.pop()]
        self._best_as_of = None
