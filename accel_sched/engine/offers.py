"""What placement offers on each host, and which hosts have offers that are alike."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Collection, Hashable, Iterable, Mapping

from accel_sched.engine.fleet import Fleet
from accel_sched.engine.folding import Fold, Offer
from accel_sched.engine.ports import PlacementReads
from accel_sched.errors import ServiceError
from accel_sched.model.candidates import Candidate, amounts_in


class Offers:
    """Placement's offers to one request. A host has one for each of Nova's queries that it met."""

    def __init__(self, fleet: Fleet) -> None:
        self.by_host: dict[str, list[Offer]] = {}
        self.is_answered = False
        # These hosts' offers must be renewed before they are used.
        self.outdated: set[str] = set()
        # Nova's filters have removed these candidates, which go by their identity.
        self.rejected: dict[str, set[Hashable]] = collections.defaultdict(set)
        # The engine combines the devices of these classes itself.
        self.folded_classes: set[str] = set()
        self._focus: str | None = None
        self._fleet = fleet
        self._is_pinned = False
        # For a class and an amount, these are the providers whose max_unit allows it.
        self._can_take: dict[tuple[str, int], set[str] | None] = {}

    @property
    def hosts(self) -> Collection[str]:
        """Return the hosts to choose among."""
        return [self._focus] if self._focus else self.by_host

    def focus_on(self, host: str) -> None:
        """Choose only this host from now on, as if placement offered no other."""
        self._fleet.changed.update(filter(None, (self._focus, host)))
        self._focus = host

    def learn(self, fold: Fold, offers: Mapping[str, Offer]) -> None:
        """Replace the offers for one query. The fleet must already have their summaries."""
        self.is_answered = True
        self._is_pinned |= fold.is_pinned
        self.folded_classes.update(name for pool in fold.pools for name in pool.amounts)
        self._fleet.changed.update(self.by_host, offers)
        kept = {
            host: others
            for host, earlier in self.by_host.items()
            if (others := [offer for offer in earlier if offer.fold is not fold])
        }
        self.by_host = {host: [*kept.pop(host, ()), offer] for host, offer in offers.items()} | kept
        self.outdated = {
            host for host, own in self.by_host.items() for offer in own if not offer.is_complete
        }

    def renew(self, host: str, offers: list[Offer]) -> None:
        self.by_host[host] = offers
        self.outdated.discard(host)
        self._fleet.changed.add(host)

    def with_room(self, host: str) -> list[tuple[Offer, list[Candidate]]]:
        """Leave out the bases that earlier servers have spent, which cures Nova bug 1874664."""
        offers = self.by_host.get(host, [])
        if self._is_pinned and self._fleet.hosts[host].free_pinned_cpus is not None:
            # Nova's second query, for shared CPUs, is a fallback for hosts that report no PCPU.
            offers = [offer for offer in offers if offer.fold.is_pinned]
        left = ((offer, list(filter(self._fleet.has_room_for, offer.bases))) for offer in offers)
        return [(offer, bases) for offer, bases in left if bases]

    def count_candidates(self) -> int:
        """Estimate how many candidates placement would list for these offers without folding."""
        return sum(
            len(offer.bases) * math.prod(map(len, offer.providers))
            for offers in self.by_host.values()
            for offer in offers
        )

    def may_stack(self, provider: str, amounts: Mapping[str, int]) -> bool:
        """No summary shows max_unit, so an amount is allowed until placement says otherwise."""
        known = (self._can_take.get(item) for item in amounts.items())
        return all(providers is None or provider in providers for providers in known)

    def check_stacking(self, placement: PlacementReads, candidates: Iterable[Candidate]) -> bool:
        """Ask about each amount that these candidates stack on one provider, if it is a new one."""
        if not self.folded_classes:
            return False
        stacked = set()
        for candidate in candidates:
            providers = [uuid for some in candidate["mappings"].values() for uuid in some]
            stacked |= {
                (name, amount)
                for uuid, name, amount in amounts_in(candidate)
                if name in self.folded_classes and providers.count(uuid) > 1
            }
        unknown = stacked - self._can_take.keys()
        for name, amount in unknown:
            self._can_take[name, amount] = None
            with contextlib.suppress(ServiceError):  # The claim will tell instead.
                params = (("resources", f"{name}:{amount}"),)
                self._can_take[name, amount] = placement.providers_matching(params)
            self._fleet.changed.update(self.by_host)
        return bool(unknown)

    def likeness(self, host: str) -> Hashable | None:
        """Return a value that is equal for the offers of two hosts that have equal hardware.

        Return None if the host's candidates cannot be told from that.
        """
        offers, free = self.by_host.get(host), self._fleet.free
        if not offers or host in self.rejected or not all(map(_follows_from_host, offers)):
            return None
        # The room on a disk, for example, is no part of the host's hardware.
        bases = (base for offer in offers for base in offer.bases)
        room = [free(provider, name) for base in bases for provider, name, _ in amounts_in(base)]
        layout = self._layout(host) if self.folded_classes else []
        return *[offer.fold for offer in offers], *room, *layout

    def _layout(self, host: str) -> list[Hashable]:
        """Describe the providers on offer by their places in the host's tree."""
        fleet = self._fleet
        places = {provider: place for place, provider in enumerate(fleet.tree(host))}
        # A provider of another tree keeps its uuid.
        layout: list[Hashable] = [
            frozenset([places.get(provider, provider) for provider in providers])
            for offer in self.by_host[host]
            for providers in offer.providers
        ]
        layout += [places.get(device.provider) for device in fleet.hosts[host].devices]
        # A pool's class may be no device, as with device memory or a licence.
        for name in self.folded_classes:
            if name in fleet.accelerator_classes or name in fleet.companion_classes:
                layout.append(fleet.free(host, name))
            else:
                parents = [fleet.summaries[provider]["parent_provider_uuid"] for provider in places]
                layout += [*(fleet.free(uuid, name) for uuid in places), *map(places.get, parents)]
        for allowed in filter(None, self._can_take.values()):
            layout += [provider in allowed for provider in places]
        return layout


def _follows_from_host(offer: Offer) -> bool:
    """Say whether the host and the offer's providers tell all about its candidates."""
    if offer.providers:
        return not offer.fold.unfolded
    return len(offer.bases) == 1 and len(offer.bases[0]["allocations"]) == 1
