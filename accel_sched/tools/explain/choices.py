"""The scheduler's ranking of hosts and their candidates, for each server of a request."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from accel_sched.model.providers import Candidate
from accel_sched.policy import reasons, scarcity
from accel_sched.policy.fit import Severity
from accel_sched.policy.plan import Plan
from accel_sched.policy.verdict import Rank
from accel_sched.policy.weights import weights

COLUMNS = ("Server", "Rank", "Host", "Weight", "Devices", "Verdict", "Reason")
REFUSED = "refused"

_SHARING = "MISC_SHARES_VIA_AGGREGATE"


class Choice(NamedTuple):
    server: int
    # The host's. Hosts that weigh the same share a rank, and a refused host has neither.
    rank: int | None
    host: str
    weight: float | None
    devices: str
    verdict: str
    reason: str


class Multipliers(NamedTuple):
    function: float
    scarcity: float


class Chooser:
    """It stands in for the weighers and the filter, and takes every judgement from the plan."""

    def __init__(
        self,
        plan: Plan,
        candidates: Sequence[Candidate],
        name_of: Callable[[str], str],
        multipliers: Multipliers,
    ) -> None:
        self._plan = plan
        self._name_of = name_of
        self._multipliers = multipliers
        self._malformed = bool(plan.intent.groups and plan.problems())
        self._by_host: dict[str, list[Candidate]] = collections.defaultdict(list)
        # By name, so that the same fleet always gives the same explanation.
        for candidate in sorted(candidates, key=self._devices):
            self._by_host[self._host(candidate)].append(candidate)
        self._commonness = scarcity.commonness(plan.fleet, self._by_host, plan.intent.classes)
        self.placed = 0

    def choices(self, servers: int) -> Iterator[Choice]:
        """All of the first server's. Of each later one the best, or all if it has no place."""
        for server in range(1, servers + 1):
            ranked = list(self._ranked())
            if not ranked:
                return
            fits = not self._is_refused(ranked[0][-1])
            shown = ranked[:1] if fits and server > 1 else ranked
            # Candidates that differ in nothing that we judge make one row.
            yield from dict.fromkeys(self._choice(server, *entry) for entry in shown)
            if not fits:
                return
            self._plan.take(ranked[0][-1])
            self.placed = server

    def _ranked(self) -> Iterator[tuple[int | None, str, float | None, Candidate]]:
        lists = {
            host: sorted(unspent, key=self._rank)
            for host, candidates in self._by_host.items()
            if (unspent := list(filter(self._plan.fleet.has_room_for, candidates)))
        }
        weight = self._weigh(
            {
                host: self._rank(best)
                for host, (best, *_) in lists.items()
                if not self._is_refused(best)
            }
        )
        ranks = {w: rank for rank, w in enumerate(sorted(set(weight.values()), reverse=True), 1)}
        for host in sorted(
            lists, key=lambda h: (h not in weight, -weight.get(h, 0), self._name_of(h))
        ):
            rank = ranks[weight[host]] if host in weight else None
            yield from ((rank, host, weight.get(host), candidate) for candidate in lists[host])

    def _weigh(self, best: dict[str, Rank]) -> dict[str, float]:
        by_rank = weights(best.values())
        by_scarcity = scarcity.weights(self._commonness, list(best))
        return {
            host: self._multipliers.function * by_rank[rank] + self._multipliers.scarcity * weight
            for (host, rank), weight in zip(best.items(), by_scarcity)
        }

    def _choice(
        self, server: int, rank: int | None, host: str, weight: float | None, candidate: Candidate
    ) -> Choice:
        parts = [reasons.describe(self._plan, candidate, self._name_of)]
        if self._malformed:
            parts.append("the flavor has an error")
        if self._commonness[host] < 1:
            parts.append("the host has scarce accelerators that the server would not use")
        return Choice(
            server,
            rank,
            self._name_of(host),
            None if weight is None else round(weight, 2),
            self._devices(candidate),
            self._verdict(candidate),
            "; ".join(filter(None, parts)) or "the server asks for no accelerator",
        )

    def _verdict(self, candidate: Candidate) -> str:
        """The worst that can be said of any group."""
        if self._is_refused(candidate):
            return REFUSED
        if obstacles := self._plan.verdict(candidate).obstacles:
            return Severity(max(obstacle.severity for obstacle in obstacles)).name.lower()
        regions = [fit for fit in self._plan.fits(candidate) if fit.is_region]
        if any(fit.overwrites and fit.want.function for fit in regions):
            return "overwrite"
        if any(not fit.warm and not fit.overwrites for fit in regions):
            return "blank"
        return "warm" if any(fit.warm for fit in regions) else "free"

    def _rank(self, candidate: Candidate) -> Rank:
        return self._plan.rank(self._plan.verdict(candidate))

    def _is_refused(self, candidate: Candidate) -> bool:
        return self._malformed or self._plan.verdict(candidate).unsafe

    def _devices(self, candidate: Candidate) -> str:
        return ", ".join(self._name_of(fit.provider) for fit in self._plan.fits(candidate))

    def _host(self, candidate: Candidate) -> str:
        """Shared storage is the root of a tree too."""
        fleet = self._plan.fleet
        summaries = fleet.summaries
        own = min(candidate["allocations"], key=lambda uuid: _SHARING in summaries[uuid]["traits"])
        return fleet.root(own)
