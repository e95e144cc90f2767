"""The best candidate of each host, and what each host weighs.

The scheduler, shadow mode, ``explain`` and ``simulate`` all decide here.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import os_resource_classes as orc

from accel_sched.engine.costs import Costs
from accel_sched.engine.history import History
from accel_sched.engine.hosts import Host
from accel_sched.engine.shortlist import Cost, Ranked, Shortlist
from accel_sched.model.devices import Shape
from accel_sched.model.providers import Candidate, amounts_in
from accel_sched.model.request import GroupRequest
from accel_sched.policy import scarcity, weights
from accel_sched.policy.multipliers import Multipliers
from accel_sched.policy.obstacles import Obstacle, Severity
from accel_sched.policy.plan import Plan
from accel_sched.policy.verdict import Rank

# That of every candidate of a server without accelerators.
_PLAIN = Rank()


class Size(NamedTuple):
    """Of each of the request's servers. RAM is in MiB."""

    ram: int
    cpus: int


class _Listed(NamedTuple):
    """A shortlist with the list that it stands for, which other filters replace or shorten."""

    shortlist: Shortlist
    candidates: list[Candidate]
    length: int


class Ranking:
    def __init__(
        self,
        plan: Plan,
        size: Size,
        history: History,
        multipliers: Callable[[Host], Multipliers],
        shuffle: Callable[[list[Candidate]], None] = lambda _: None,
    ) -> None:
        """``shuffle`` breaks ties within a host, so that parallel workers spread out."""
        self.plan = plan
        self.multipliers = multipliers
        self._size = size
        self._history = history
        self._shuffle = shuffle
        # Every host of the request, also those that filters have removed.
        self.hosts: dict[str, Host] = {}
        # Why candidates were dropped, each with the hosts where that happened.
        self.refused: dict[Obstacle, set[str]] = collections.defaultdict(set)
        self._listed: dict[str, _Listed] = {}
        self._commonness: dict[str, float] | None = None

    def offer(self, host: Host, candidates: list[Candidate]) -> None:
        """Give the host its candidates, at first or after placement has told us more."""
        if host.uuid not in self.hosts:
            self.hosts[host.uuid], self._commonness = host, None
        else:
            self._costs.forget(host.uuid)
        if orc.PCPU in self.plan.fleet.summaries[host.uuid]["resources"]:
            # Nova lists its VCPU fallbacks after the PCPU candidates, and relies on that order.
            candidates = list(filter(_is_pinned, candidates)) or candidates
        host.allocation_candidates = candidates

    def take(self, host: Host, candidate: Candidate) -> None:
        """A server has this candidate. Drop those that it has spent (Nova bug 1874664)."""
        fleet = self.plan.fleet
        self.plan.take(candidate)
        # A provider outside the host's tree, such as shared storage, serves other hosts too.
        is_local = all(fleet.root(uuid) == host.uuid for uuid in candidate["allocations"])
        for other in [host] if is_local else self.hosts.values():
            self.offer(other, list(filter(fleet.has_room_for, other.allocation_candidates)))

    def best(self, host: Host) -> Ranked | None:
        if self.plan.groups:
            return self._shortlist(host).best()
        for first in host.allocation_candidates:
            return Ranked(_PLAIN, first)
        return None

    def cost(self, host: Host, candidate: Candidate) -> Cost:
        return self._costs.of(host.uuid, self._direction(host), candidate)

    def in_order(self, host: Host) -> list[Ranked]:
        return self._shortlist(host).in_order()

    def put_best_first(self, hosts: Iterable[Host]) -> None:
        for host in hosts if self.plan.groups else ():
            best, candidates = self.best(host), host.allocation_candidates
            if best and candidates[0] is not best.candidate:
                index = next(i for i, one in enumerate(candidates) if one is best.candidate)
                candidates.insert(0, candidates.pop(index))

    def drop_unsafe(self, hosts: Iterable[Host]) -> list[Host]:
        """Returns the hosts that have any candidate left."""
        kept = []
        for host in hosts:
            shortlist = self._shortlist(host)
            if shortlist.unsafe:
                for obstacle in (o for verdict in shortlist.unsafe for o in verdict.obstacles):
                    if obstacle.severity is Severity.UNSAFE:
                        self.refused[obstacle].add(host.uuid)
                shortlist.drop_unsafe()
                safe = host.allocation_candidates = list(shortlist.candidates())
                self._listed[host.uuid] = _Listed(shortlist, safe, len(safe))
            if host.allocation_candidates:
                kept.append(host)
        return kept

    def weigh(
        self, weigher: str, hosts: Sequence[Host], favoured: Sequence[bool] | None = None
    ) -> list[float]:
        """``weigher`` is a field of Multipliers. ``favoured`` marks a soft policy's choice."""
        if weigher == "function":
            found = self._by_function(hosts)
        elif weigher == "scarcity":
            found = scarcity.weights(self.commonness(), [host.uuid for host in hosts])
        else:
            found = self._by_packing(hosts, favoured)
        if favoured is not None:
            found = weights.among(favoured, found)
        if weigher == "packing" and any(found):
            # The costs are reversed already, and the negative multiplier would undo that.
            found = [weight * (self._direction(host) or 1) for weight, host in zip(found, hosts)]
        return found

    def total_weights(
        self, hosts: Sequence[Host], favoured: Sequence[bool] | None = None
    ) -> list[float]:
        """What our weighers together add to each host, as Nova would sum it."""
        columns = (self.weigh(weigher, hosts, favoured) for weigher in Multipliers._fields)
        return [
            sum(multiplier * weight for multiplier, weight in zip(self.multipliers(host), row))
            for host, row in zip(hosts, zip(*columns))
        ]

    def commonness(self) -> dict[str, float]:
        if self._commonness is None:
            plan = self.plan
            self._commonness = scarcity.commonness(plan.fleet, self.hosts, plan.request.classes)
        return self._commonness

    def remember(self, placed: int) -> None:
        """Count the servers as demand. Packing is to keep room for those it had none for, too."""
        asked = [group.function.functions for group in self.plan.groups if group.function]
        for function_id in sorted({one.id for functions in asked for one in functions}) * placed:
            self._history.demand.record(function_id)
        if not self.hosts:  # So nothing was ranked, and no reply has shown the classes.
            self._history.shapes.record(self._shape(self.plan.request.groups))

    @functools.cached_property
    def _costs(self) -> Costs:
        shape = self._shape(self.plan.groups)
        self._history.shapes.record(shape)
        return Costs(self.plan, self._history.shapes.packer(), shape)

    def _shape(self, groups: Iterable[GroupRequest]) -> Shape:
        devices = sorted(amount for group in groups for amount in group.amounts)
        return Shape(self._size.ram, self._size.cpus, tuple(devices))

    def _by_function(self, hosts: Sequence[Host]) -> list[float]:
        if not self.plan.groups:
            return [0.0] * len(hosts)
        bests = [self.best(host) for host in hosts]
        by_rank = weights.of_ranks(best.rank for best in bests if best)
        least = min(by_rank.values(), default=0.0)
        return [by_rank[best.rank] if best else least for best in bests]

    def _by_packing(self, hosts: Sequence[Host], favoured: Sequence[bool] | None) -> list[float]:
        """Only hosts of the best rank compete, so warmth and loss come first."""
        found = [0.0] * len(hosts)
        if not self.plan.fleet.accelerators:
            return found
        bests = {
            index: best
            for index, host in enumerate(hosts)
            if (favoured is None or favoured[index]) and (best := self.best(host))
        }
        # A host that fails builds would take first place, and still not win.
        healthy = [best.rank for index, best in bests.items() if not hosts[index].failed_builds]
        top = min(healthy or (best.rank for best in bests.values()), default=None)
        # Hosts that spread are not compared with hosts that pack.
        costs: dict[int, dict[int, Cost]] = collections.defaultdict(dict)
        for index, best in bests.items():
            if best.rank == top:
                host = hosts[index]
                costs[self._direction(host)][index] = self.cost(host, best.candidate)
        for some in costs.values():
            rivals = sorted({cost for i, cost in some.items() if not hosts[i].failed_builds})
            for index, cost in some.items():
                found[index] = weights.of_cost(cost, rivals)
        return found

    def _direction(self, host: Host) -> int:
        multiplier = self.multipliers(host).packing
        return (multiplier > 0) - (multiplier < 0)

    def _shortlist(self, host: Host) -> Shortlist:
        listed, candidates = self._listed.get(host.uuid), host.allocation_candidates
        if not (listed and listed.candidates is candidates and listed.length == len(candidates)):
            shuffled = list(candidates)
            self._shuffle(shuffled)
            cost = functools.partial(self._costs.of, host.uuid, self._direction(host))
            shortlist = Shortlist(self.plan, shuffled, cost)
            listed = self._listed[host.uuid] = _Listed(shortlist, candidates, len(candidates))
        return listed.shortlist


def _is_pinned(candidate: Candidate) -> bool:
    return any(name == orc.PCPU for _, name, _ in amounts_in(candidate))
