"""One request's view of the fleet, which changes as its servers are placed."""

from __future__ import annotations

import functools
from collections.abc import Callable

from accel_sched.model.identifiers import Ident, overlap
from accel_sched.model.keys import Problem
from accel_sched.model.providers import Candidate, Fleet, Region, amounts_in
from accel_sched.model.request import AcceleratorRequest, GroupRequest
from accel_sched.model.vocabulary import is_memory
from accel_sched.policy import fit, verdict
from accel_sched.policy.fit import Fit, Obstacle
from accel_sched.policy.loss import IdleCopies
from accel_sched.policy.verdict import Rank, Verdict


class Plan:
    def __init__(
        self, intent: AcceleratorRequest, fleet: Fleet, demand: Callable[[str], float]
    ) -> None:
        self.intent = intent
        self.fleet = fleet
        asks_for_fpga = not intent.classes.isdisjoint(fleet.vocabulary.fpga_classes)
        self._regions = fleet.read_regions() if asks_for_fpga else {}
        self.stock = IdleCopies(self._regions.values(), demand)
        self._claims_memory = any(map(is_memory, intent.classes))
        # Each want's fits by provider, so that a provider is judged once for a group.
        self._fits: list[tuple[GroupRequest, dict[str, Fit]]] = [
            (want, {}) for want in intent.groups
        ]
        self.rank = functools.cache(functools.partial(_rank, self.stock))
        # The usual request has one group, and gets one verdict on all regions in one state.
        minds_memory = self._claims_memory or any(want.memory for want in intent.groups)
        self._is_usual = len(intent.groups) == 1 and not minds_memory
        self._verdicts: dict[Region, Verdict] = {}
        # Regions that earlier servers of this request use, and for which group.
        self._loaded: dict[str, GroupRequest] = {}
        # Whether any region was warm before this request touched it.
        self.saw_warm = False

    def problems(
        self, held_outside_reply: Callable[[frozenset[Ident]], bool] = lambda _: False
    ) -> list[Problem]:
        """The intent's, and names that neither the catalog nor any region knows."""
        lost_names = [
            function.unless_held
            for want in self.intent.groups
            if (function := want.function) and function.unless_held
            if not any(overlap(function.functions, r.functions) for r in self._regions.values())
            if not (function.functions and held_outside_reply(function.functions))
        ]
        return list(dict.fromkeys(self.intent.problems + lost_names))

    def fits(self, candidate: Candidate) -> list[Fit]:
        found = []
        for want, known in self._fits:
            for provider in _providers(want, candidate):
                if provider not in known:
                    known[provider] = self._fit(want, provider)
                found.append(known[provider])
        return found

    def verdict(self, candidate: Candidate) -> Verdict:
        region = self._only_region(candidate)
        if region is None:
            return self._judge(candidate)
        if region not in self._verdicts:
            self._verdicts[region] = self._judge(candidate)
        return self._verdicts[region]

    def take(self, candidate: Candidate) -> None:
        """A server has this candidate; later ones see what it took and what it will load."""
        fits = self.fits(candidate)
        for uuid, name, amount in amounts_in(candidate):
            self.note_usage(uuid, name, self.fleet.used(uuid, name) + amount)
        for taken in fits:
            function = taken.want.function
            if function and taken.is_region and (taken.warm or not taken.obstacles):
                self._load(taken)

    def note_usage(self, uuid: str, resource_class: str, used: int) -> None:
        region = self._regions.get(uuid)
        if region and resource_class in self.fleet.vocabulary.fpga_classes:
            more = used - self.fleet.used(uuid, resource_class)
            self._change(uuid, region._replace(used=region.used + more))
        self.fleet.set_used(uuid, resource_class, used)

    def _load(self, taken: Fit) -> None:
        region, function = self._regions[taken.provider], taken.want.function
        self._loaded[taken.provider] = taken.want
        if function and not taken.warm:
            held = function.functions | (region.functions if region.flat else set())
            self._change(taken.provider, region._replace(functions=held))

    def _change(self, uuid: str, region: Region) -> None:
        self.stock.count(self._regions[uuid], -1)
        self.stock.count(region, +1)
        self._regions[uuid] = region
        self.rank.cache_clear()
        self._verdicts.clear()
        for _, known in self._fits:
            known.pop(uuid, None)

    def _only_region(self, candidate: Candidate) -> Region | None:
        """The candidate's region, if its state alone decides the verdict."""
        if not self._is_usual:
            return None
        providers = _providers(self.intent.groups[0], candidate)
        if len(providers) != 1 or providers[0] in self._loaded:
            return None
        return self._regions.get(providers[0])

    def _judge(self, candidate: Candidate) -> Verdict:
        fits = self.fits(candidate)
        shared: tuple[Obstacle, ...] = ()
        if len(fits) > 1:
            if len({one.provider for one in fits}) < len(fits):
                shared = tuple(verdict.clashes(fits, self.fleet))
        elif fits and self._claims_memory:
            shared = tuple(verdict.foreign_memory(fits[0].provider, candidate, self.fleet))
        return verdict.judge(fits, shared)

    def _fit(self, want: GroupRequest, provider: str) -> Fit:
        is_fpga = not want.classes.isdisjoint(self.fleet.vocabulary.fpga_classes)
        region = self._regions.get(provider) if is_fpga else None
        warm, overwrites, memory = False, None, 0
        obstacles: list[Obstacle] = []
        if region:
            loaded_by_us = self._loaded.get(provider) is want
            warm = loaded_by_us or bool(want.function and fit.is_warm(want.function, region))
            self.saw_warm |= warm and provider not in self._loaded
            obstacles += fit.function_obstacles(want, want.function, region, loaded_by_us)
            overwrites = None if warm else self.stock.dearest(region)
        if want.memory:
            sizes = self.fleet.memory_sizes(provider)
            memory = fit.fitting_memory(want.memory, sizes)
            obstacles += fit.memory_obstacles(want.memory, sizes)
        return Fit(want, provider, bool(region), warm, overwrites, memory, tuple(obstacles))


def _rank(stock: IdleCopies, judged: Verdict) -> Rank:
    return verdict.rank(judged, stock.loss_of(judged.overwrites))


def _providers(want: GroupRequest, candidate: Candidate) -> list[str]:
    providers: list[str] = candidate["mappings"][want.suffix]
    if len(providers) == 1:
        return providers
    # The unsuffixed group lists the compute node too.
    taken = candidate["allocations"]
    return [p for p in providers if not want.classes.isdisjoint(taken[p]["resources"])]
