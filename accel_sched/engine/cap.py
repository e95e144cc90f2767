"""Seeing past placement's max_allocation_candidates, which cuts a reply without saying so.

Its summaries still show whole trees, its lists of providers have no cap, and a query for hosts
alone has only one candidate for each. Those three make up for what was cut.
"""

from __future__ import annotations

from accel_sched.engine.fleet import Fleet
from accel_sched.engine.folding import Fold, Offer
from accel_sched.engine.ports import PlacementReads
from accel_sched.model.candidates import by_host


class CapCheck:
    """Finds what the cap has cut. Each method adds that to the offers, and says if it found any."""

    def __init__(self, fold: Fold, fleet: Fleet, placement: PlacementReads, is_huge: bool) -> None:
        """A huge fleet's list of providers is larger than all its summaries, so it is avoided."""
        self._is_huge = is_huge
        self._fold = fold
        self._fleet = fleet
        self._placement = placement
        self._listed: dict[int, set[str]] = {}
        # This is the length of the reply about hosts alone, which the cap may cut too.
        self.hosts_listed = 0

    def add_devices(self, offers: dict[str, Offer]) -> bool:
        """This calls placement only if the summaries show a device that it left out."""
        found_any = False
        for index in range(len(self._fold.pools)):
            for host, offer in offers.items():
                if unlisted := self._unlisted(host, offer, index):
                    offer.providers[index].update(unlisted)
                    found_any = True
        return found_any

    def add_hosts(self, offers: dict[str, Offer], limit: int) -> bool:
        reply = self._placement.find(self._fold.host_query().setting("limit", limit))
        self._fleet.update(reply.summaries)
        self.hosts_listed = len(reply.candidates)
        hosts = by_host(reply).items()
        unseen = {host: self._fold.bare_offer(bases) for host, bases in hosts if host not in offers}
        self.add_devices(unseen)
        missed = {host: offer for host, offer in unseen.items() if offer.serves_every_pool}
        offers.update(missed)
        return bool(missed)

    def _unlisted(self, host: str, offer: Offer, index: int) -> set[str]:
        fleet, pool = self._fleet, self._fold.pools[index]
        name, amount = min(pool.amounts.items())
        likely = {
            provider
            for provider in fleet.tree(host)
            if provider not in offer.providers[index] and fleet.free(provider, name) >= amount
            if self._fold.has_traits(pool, provider, fleet)
        }
        if not (likely and all(offer.providers[:index])):
            return set()
        params = self._fold.provider_params(pool)
        # The list adds only what summaries lack: aggregates, and the limits on an amount.
        is_simple = pool.amounts == {name: 1} and dict(params).keys() <= {"resources", "required"}
        if self._is_huge and is_simple:
            return likely
        if index not in self._listed:
            self._listed[index] = self._placement.providers_matching(params)
        return likely & self._listed[index]
