"""From a host's offers to its options, and what the rules make of each."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from accel_sched.engine.combinations import Combiner, Taken
from accel_sched.engine.fleet import Fleet
from accel_sched.engine.folding import Offer
from accel_sched.engine.needs import Rating
from accel_sched.engine.offers import Offers
from accel_sched.model.candidates import Candidate, amounts_in
from accel_sched.model.hosts import Device, Host
from accel_sched.model.options import Obstacle, Option, Share
from accel_sched.model.request import GroupRequest
from accel_sched.model.rule import FUNCTION, Context, Rule, Tier

# A host's likely options are shared out among the bases of its offer, at least one for each.
MAX_LIKELY = 64


class Judged(NamedTuple):
    option: Option
    # There is one cost for each of the request's rules, in their order.
    costs: tuple[float, ...]
    refusal: Obstacle | None


class Judge:
    """Makes a host's options, and puts each to the rules. It remembers nothing."""

    def __init__(
        self, context: Context, rules: Sequence[tuple[Tier, Rule]], fleet: Fleet, offers: Offers
    ) -> None:
        self._context = context
        self._tiers = [tier for tier, _ in rules]
        self._rules = [rule for _, rule in rules]
        self._refusing = [rule for rule in self._rules if rule.may_refuse]
        self._asks_for_companions = context.asks_for_companions()
        self._asks_for_pci = bool(context.request.pci_requests)
        self._fleet = fleet
        self._offers = offers

    def judge(self, host: str, candidate: Candidate) -> Judged:
        option = self.option(host, candidate)
        costs = tuple([rule.score(self._context, option).cost for rule in self._rules])
        return Judged(option, costs, self.refusal(option))

    def refusal(self, option: Option) -> Obstacle | None:
        for rule in self._refusing:
            if refusal := rule.refuses(self._context, option):
                return refusal._replace(cause=rule.cause) if rule.cause else refusal
        return None

    def option(self, uuid: str, candidate: Candidate) -> Option:
        context, fleet, host = self._context, self._fleet, self._fleet.hosts[uuid]
        if not (host.accelerators or host.companions or context.groups or self._asks_for_pci):
            return Option(host, (), (), candidate)
        shares = [
            self._share(group, device, amount)
            for group in context.groups
            for provider in candidate["mappings"].get(group.suffix, ())
            for name, amount in group.amounts
            if _takes(candidate, provider, name) and (device := fleet.device(provider, name))
        ]
        companions = []
        if self._asks_for_companions:
            companions = [
                device
                for providers in candidate["mappings"].values()
                for device in host.companions
                if device.provider in providers and _takes(candidate, *device.key)
            ]
        build = fleet.tracker.foresee(context, host, candidate)
        waiting = [group for group in context.groups if group.tracked] if build.picked else []
        for request, device in build.picked:
            group = next((group for group in waiting if group.tracked == request), None)
            if group and device.resource_class in context.accelerator_classes:
                waiting.remove(group)
                shares.append(Share(group, device, 1))
            else:
                companions.append(device)
        return Option(host, tuple(shares), tuple(companions), candidate, build)

    def likely_candidates(self, host: str) -> Iterator[Candidate]:
        """Yield a few candidates, of which the best of all is almost always one."""
        for offer, bases in self._offers.with_room(host):
            if not (combiner := self._combiner(host, offer)):
                yield from bases
                continue
            for base in bases:
                likely = combiner.likely(base, Taken())
                yield from itertools.islice(likely, max(MAX_LIKELY // len(bases), 1))

    def other_candidates(self, host: str) -> Iterator[Candidate]:
        """Yield every folded candidate, taking the bases in turn."""
        each_base = [
            combiner.every(base)
            for offer, bases in self._offers.with_room(host)
            if (combiner := self._combiner(host, offer))
            for base in bases
        ]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*each_base)))

    def count_room(self, host: Host, most: int) -> int:
        """Count how many of the request's servers the host could take safely, up to ``most``."""
        room = self._count_room_in_placement(host.uuid, most)
        return self._fleet.tracker.count_room(self._context, host, room)

    def _count_room_in_placement(self, host: str, most: int) -> int:
        free, count = self._fleet.free, 0
        taken: Taken = collections.Counter()
        offers = [(self._combiner(host, o), bases) for o, bases in self._offers.with_room(host)]
        while count < most:
            options = (self.option(host, candidate) for candidate in self._left(offers, taken))
            option = next(itertools.filterfalse(self.refusal, options), None)
            if not option:
                return count
            amounts = {(uuid, name): n for uuid, name, n in amounts_in(option.candidate)}
            for share in option.shares:
                if share.fit and share.fit.is_exclusive:
                    amounts[share.device.key] = free(*share.device.key) - taken[share.device.key]
            # Later servers take the same providers until one of those runs out.
            servers = max(min((free(*key) - taken[key]) // n for key, n in amounts.items()), 1)
            taken.update({key: servers * amount for key, amount in amounts.items()})
            count += servers
        return most

    def _left(
        self, offers: Iterable[tuple[Combiner | None, list[Candidate]]], taken: Taken
    ) -> Iterator[Candidate]:
        free = self._fleet.free
        for combiner, bases in offers:
            for base in bases:
                if all(n <= free(uuid, rc) - taken[uuid, rc] for uuid, rc, n in amounts_in(base)):
                    yield from combiner.likely(base, taken) if combiner else [base]

    def _combiner(self, host: str, offer: Offer) -> Combiner | None:
        if not offer.providers:
            return None
        return Combiner(self._context, self._fleet, self._offers, host, offer, self._rate)

    def _rate(self, host: Host, group: GroupRequest, device: Device) -> Rating:
        share = self._share(group, device, dict(group.amounts).get(device.resource_class, 1))
        option = Option(host, (share,), (), {"allocations": {}, "mappings": {}})
        suitability: list[float] = [self.refusal(option) is not None]
        other_costs: list[float] = []
        for tier, rule in zip(self._tiers, self._rules):
            if tier is not Tier.SERVER_GROUP:  # A group's costs are the same for every device.
                costs = suitability if tier.weigher == FUNCTION else other_costs
                costs.append(rule.score(self._context, option).cost)
        return tuple(suitability), tuple(other_costs)

    def _share(self, group: GroupRequest, device: Device, amount: int) -> Share:
        fit = self._fleet.regions.fit(group, device.region) if device.region else None
        return Share(group, device, amount, fit)


def _takes(candidate: Candidate, provider: str, resource_class: str) -> bool:
    allocation = candidate["allocations"].get(provider)
    return allocation is not None and resource_class in allocation["resources"]
