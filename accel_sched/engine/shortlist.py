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
    cost: Cost
    candidate: Candidate


class Shortlist:
    """Verdicts are made once. Their ranks follow the plan, as copies elsewhere are used up."""

    def __init__(
        self, plan: Plan, candidates: Iterable[Candidate], cost: Callable[[Candidate], Cost]
    ) -> None:
        """Of candidates that tie, the earlier wins."""
        self._plan = plan
        self._cost = cost
        self._by_verdict: dict[Verdict, list[Candidate]] = {}
        for candidate in candidates:
            self._by_verdict.setdefault(plan.verdict(candidate), []).append(candidate)
        self.unsafe = [verdict for verdict in self._by_verdict if verdict.unsafe]
        self._cheapest: dict[Verdict, tuple[Cost, Candidate]] = {}
        self._best: Ranked | None = None
        self._best_as_of: int | None = None

    def best(self) -> Ranked | None:
        if self._best_as_of != self._plan.version:
            self._best, self._best_as_of = self._find_best(), self._plan.version
        return self._best

    def in_order(self) -> list[Ranked]:
        ranked = [
            Ranked(self._plan.rank(verdict), self._cost(candidate), candidate)
            for verdict, candidates in self._by_verdict.items()
            for candidate in candidates
        ]
        return sorted(ranked, key=lambda one: (one.rank, one.cost))

    def candidates(self) -> Iterator[Candidate]:
        return (candidate for some in self._by_verdict.values() for candidate in some)

    def drop_unsafe(self) -> None:
        while self.unsafe:
            del self._by_verdict[self.unsafe.pop()]
        self._best_as_of = None

    def _find_best(self) -> Ranked | None:
        if not self._by_verdict:
            return None
        ranks = list(map(self._plan.rank, self._by_verdict))
        least = min(ranks)
        # Packing is dear, and only settles ties.
        tied = (self._cheapest_of(v) for v, rank in zip(self._by_verdict, ranks) if rank == least)
        return Ranked(least, *min(tied, key=lambda found: found[0]))

    def _cheapest_of(self, verdict: Verdict) -> tuple[Cost, Candidate]:
        if verdict not in self._cheapest:
            costed = ((self._cost(one), one) for one in self._by_verdict[verdict])
            self._cheapest[verdict] = min(costed, key=lambda found: found[0])
        return self._cheapest[verdict]
