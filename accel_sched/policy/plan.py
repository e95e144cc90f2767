"""One request's view of the fleet, which changes as its servers are placed."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection

from accel_sched.model import regions
from accel_sched.model.identifiers import Ident, overlap
from accel_sched.model.keys import Problem
from accel_sched.model.providers import Candidate, Fleet, Summaries
from accel_sched.model.regions import Region
from accel_sched.model.request import AcceleratorRequest, GroupRequest
from accel_sched.model.vocabulary import is_memory
from accel_sched.policy import fit, memory, together, verdict
from accel_sched.policy.fit import Fit
from accel_sched.policy.loss import IdleCopies
from accel_sched.policy.obstacles import Obstacle
from accel_sched.policy.verdict import Rank, Verdict


class Plan:
    def __init__(
        self,
        request: AcceleratorRequest,
        fleet: Fleet,
        demand: Callable[[str], float] = lambda _: 0.0,
        reads_marks: bool = True,
    ) -> None:
        self.request = request
        self.fleet = fleet
        self._demand = demand
        self._reads_marks = reads_marks
        # The regions that earlier servers of this request use, as they will be.
        self._taken: dict[str, Region] = {}
        # Changes whenever a verdict's rank may have.
        self.version = 0
        self._read()

    def learn(self, summaries: Summaries) -> None:
        self.fleet.update(summaries)
        self._read()

    def change_request(self, request: AcceleratorRequest) -> None:
        self.request = request
        self._read()

    def problems(
        self, held_outside_reply: Callable[[frozenset[Ident]], bool] = lambda _: False
    ) -> list[Problem]:
        """The request's, and names that neither the catalog nor any region knows."""
        lost_names = [
            function.unless_held
            for group in self.request.groups
            if (function := group.function) and function.unless_held
            if not any(overlap(function.functions, r.functions) for r in self._regions.values())
            if not (function.functions and held_outside_reply(function.functions))
        ]
        return list(dict.fromkeys(self.request.problems + lost_names))

    def fits(self, candidate: Candidate) -> list[tuple[str, Fit]]:
        """Each accelerator provider of the candidate, with how it suits its group."""
        return [
            (provider, self.fit(group, provider))
            for group in self.groups
            for provider in _providers(group, candidate)
        ]

    def fit(self, group: GroupRequest, provider: str) -> Fit:
        key = group.suffix, provider
        if key not in self._fits:
            self._fits[key] = self._fit(group, provider)
        return self._fits[key]

    def refit(self, earlier: Fit, traits: Collection[str], used_by_others: int) -> Fit:
        """The same region, as placement shows it now."""
        assert earlier.region
        function_of = self.request.function_of
        now = regions.from_traits(traits, self.fleet.vocabulary, earlier.region.flat, function_of)
        now = now._replace(slots=earlier.region.slots, used=used_by_others)
        return fit.of_region(earlier.group, now)

    def verdict(self, candidate: Candidate) -> Verdict:
        if self._has_one_plain_group:
            providers = _providers(self.groups[0], candidate)
            if len(providers) == 1:  # The region's state alone decides.
                region = self._regions.get(providers[0])
                known = self._verdicts.get(region)
                if known is None:
                    known = self._verdicts[region] = self._judge(candidate)
                return known
        return self._judge(candidate)

    def rank_of_fit(self, one: Fit) -> Rank:
        return self.rank(self._add_up([("", one)]))

    def overwritten(self, one: Fit) -> str | None:
        """The id of the function that others could no longer use there."""
        return self.copies.most_missed(one.region) if one.region and not one.warm else None

    def take(self, candidate: Candidate) -> None:
        """A server has this candidate; later ones see what it took and what it will load."""
        fits = self.fits(candidate)
        self.fleet.take(candidate)
        fpga_classes = self.fleet.vocabulary.fpga_classes
        for provider, taken in fits:
            if taken.region:
                before = self._regions[provider]
                amounts = candidate["allocations"][provider]["resources"]
                slots = sum(amounts[name] for name in fpga_classes.intersection(amounts))
                after = _loaded(before, taken, self.request)._replace(
                    used=taken.region.used + slots
                )
                self._regions[provider] = self._taken[provider] = after
                self.copies.add(before, -1)
                self.copies.add(after, +1)
        self._forget_judgements()

    def _read(self) -> None:
        request, fleet = self.request, self.fleet
        self.groups = [group for asked in request.groups if (group := _on_devices(asked, fleet))]
        self._regions = {}
        if not request.classes.isdisjoint(fleet.vocabulary.fpga_classes):
            self._regions = fleet.read_regions(request.function_of if self._reads_marks else None)
        for uuid, region in self._taken.items():  # Our marks may not be in placement.
            self._regions[uuid] = region._replace(used=self._regions[uuid].used)
        self.copies = IdleCopies(self._regions.values(), self._demand)
        self._claims_memory = any(map(is_memory, request.classes))
        minds_memory = self._claims_memory or any(group.memory for group in self.groups)
        asks_more = minds_memory or request.together or self._regions
        self._asks_only_for_devices = not asks_more
        self._has_one_plain_group = len(self.groups) == 1 and not (minds_memory or request.together)
        self._verdicts: dict[Region | None, Verdict] = {}
        self._forget_judgements()

    def _forget_judgements(self) -> None:
        self.version += 1
        self._fits: dict[tuple[str, str], Fit] = {}
        # No closure over self, which would keep the whole reply until a garbage collection.
        self.rank = functools.cache(functools.partial(_rank, self.copies))

    def _fit(self, group: GroupRequest, provider: str) -> Fit:
        is_fpga = not group.classes.isdisjoint(self.fleet.vocabulary.fpga_classes)
        region = self._regions.get(provider) if is_fpga else None
        found = fit.of_region(group, region) if region else Fit(group)
        if not group.memory:
            return found
        sizes = self.fleet.memory_sizes(provider)
        obstacles = (*found.obstacles, *memory.shortfalls(group.memory, sizes))
        return found._replace(memory=memory.fitting(group.memory, sizes), obstacles=obstacles)

    def _judge(self, candidate: Candidate) -> Verdict:
        if self._asks_only_for_devices:
            return Verdict()
        fits = self.fits(candidate)
        judged, providers = self._add_up(fits), {provider for provider, _ in fits}
        shared = list(together.clashes(fits)) if len(providers) < len(fits) else []
        if len(fits) == 1 and self._claims_memory:
            shared += memory.from_another_card(fits[0][0], candidate, self.fleet)
        if fits and self.request.together:
            units = sum(amount for group in self.groups for _, amount in group.amounts)
            shared += together.splits(self.request.together, self.fleet, providers, units)
        return judged._replace(obstacles=(*judged.obstacles, *shared)) if shared else judged

    def _add_up(self, fits: list[tuple[str, Fit]]) -> Verdict:
        warm = unconfirmed = mebibytes = 0
        obstacles: tuple[Obstacle, ...] = ()
        # By provider, because groups that share a region overwrite it once.
        overwrites: dict[str, str] = {}
        for provider, one in fits:
            warm += one.warm
            unconfirmed += one.unconfirmed
            mebibytes += one.memory
            obstacles += one.obstacles
            if lost := self.overwritten(one):
                overwrites[provider] = lost
        return Verdict(warm, unconfirmed, mebibytes, tuple(sorted(overwrites.values())), obstacles)


def _rank(copies: IdleCopies, judged: Verdict) -> Rank:
    return verdict.rank(judged, copies.loss_of(judged.overwrites))


def _loaded(region: Region, taken: Fit, request: AcceleratorRequest) -> Region:
    if region.flat and taken.loads and taken.group.function:
        return region._replace(published=region.published | taken.group.function.functions)
    if taken.changes_marks:
        return regions.with_marks(region, taken.marks, request.function_of)
    return region


def _on_devices(group: GroupRequest, fleet: Fleet) -> GroupRequest | None:
    """The group without the custom classes that the reply shows to be no accelerators."""
    amounts = tuple(
        (name, amount)
        for name, amount in group.amounts
        if name in fleet.accelerator_classes or fleet.vocabulary.is_accelerator(name)
    )
    return dataclasses.replace(group, amounts=amounts) if amounts else None


def _providers(group: GroupRequest, candidate: Candidate) -> list[str]:
    providers: list[str] = candidate["mappings"][group.suffix]
    if len(providers) == 1:
        return providers
    # The unsuffixed group lists the compute node too.
    taken, classes = candidate["allocations"], group.classes
    return [p for p in providers if not classes.isdisjoint(taken[p]["resources"])]
