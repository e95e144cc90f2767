"""Reading one host again, after it lost a claim or where Nova's limit cut its offer short."""

from __future__ import annotations

import collections

import os_resource_classes as orc

from accel_sched.engine.folding import Offer
from accel_sched.engine.ports import PlacementReads
from accel_sched.engine.ranking import Ranking
from accel_sched.errors import ServiceError
from accel_sched.model.candidates import by_host
from accel_sched.model.options import Option
from accel_sched.model.query import CandidateQuery

# A lost race is retried 32 times for each server.
MAX_RENEWALS = 32
# A failed claim for which placement then shows no cause is retried 4 times in a request, and
# twice on one host at most. After that each host gets one claim, as in stock Nova.
MAX_UNEXPLAINED = 4
MAX_UNEXPLAINED_ON_A_HOST = 2
# Hosts that Nova's limit cut off are asked one by one, until this many have had nothing to offer.
# That is worth a call only where the rules can tell that the host would win.
MAX_MISSES = 4


class Retries:
    """The outdated hosts of one request, and how often they have been read again."""

    def __init__(self, ranking: Ranking, placement: PlacementReads) -> None:
        self.has_raced = False
        # The hosts of the failed claims for which placement then showed no cause.
        self.unexplained: list[str] = []
        self._ranking = ranking
        self._offers = ranking.offers
        self._placement = placement
        # Each host has the option whose claim it lost, until the host is read again.
        self._lost: dict[str, Option] = {}
        self._misses = 0
        self._renewals: collections.Counter[str] = collections.Counter()

    def note_lost_claim(self, option: Option) -> bool:
        """Return whether the host may be read again. That waits until it would be the choice."""
        has_choice = bool(self._ranking.context.groups) or len(option.candidate["allocations"]) > 1
        if has_choice:
            self._lost[option.host.uuid] = option
            self._offers.outdated.add(option.host.uuid)
        return has_choice

    def note_fresh_reply(self) -> None:
        """A reply about the fleet has replaced the offers. It may explain the lost claims."""
        for host, lost in list(self._lost.items()):
            if self._is_still_free(lost):
                self._offers.outdated.add(host)
            else:
                self.has_raced = True
                del self._lost[host]

    def lost_hosts(self) -> list[str]:
        """Return the hosts that have not been read again since they lost a claim."""
        return list(self._lost)

    def renew(self, host: str, server: str) -> bool:
        """Read an outdated host again. Return False if the server must give it up."""
        lost = self._lost.pop(host, None)
        if not lost:
            self._complete(host, server)
            return True
        # Even if the host is given up now, the next server may try it once, as in stock Nova.
        self._offers.outdated.discard(host)
        if not self._read(host, server):
            return False
        if not self._is_still_free(lost):
            self.has_raced = True
            return True
        self.unexplained.append(host)
        return self.unexplained.count(host) <= MAX_UNEXPLAINED_ON_A_HOST

    def _complete(self, host: str, server: str) -> None:
        offers, is_worth_a_call = self._offers, self._ranking.scale.rules_decide
        if self._misses < MAX_MISSES and is_worth_a_call and self._read(host, server):
            self._misses += not offers.by_host[host]
            return
        for other in offers.outdated - self._lost.keys():
            offers.renew(other, [offer for offer in offers.by_host[other] if offer.is_complete])

    def _read(self, host: str, server: str) -> bool:
        self._renewals[server] += 1
        if self._renewals[server] > MAX_RENEWALS or len(self.unexplained) >= MAX_UNEXPLAINED:
            return False
        try:
            self._offers.renew(host, self._fresh_offers(host))
        except ServiceError:
            return False
        self._ranking.fleet.read()
        return True

    def _is_still_free(self, lost: Option) -> bool:
        ranking, host = self._ranking, lost.host.uuid
        has_room = self._offers.by_host.get(host) and ranking.fleet.has_room_for(lost.candidate)
        return bool(has_room) and ranking.judge.option(host, lost.candidate).fits == lost.fits

    def _fresh_offers(self, host: str) -> list[Offer]:
        fleet, offers = self._ranking.fleet, self._offers.by_host.get(host)
        if not offers:  # A later reply has left the host out.
            return []
        # The whole query would find nothing on a host whose disk is shared, as in_tree leaves out
        # sharing providers. Any one class of the host's own brings the summaries of its tree.
        own = offers[0].bases[0]["allocations"][host]["resources"]
        name = orc.MEMORY_MB if orc.MEMORY_MB in own else min(own)
        query = CandidateQuery((("resources", f"{name}:{own[name]}"), ("in_tree", host)))
        summaries = self._placement.find(query).summaries
        if not summaries:
            return []
        fleet.update(summaries)
        fresh = []
        for offer in offers:
            fold, bases = offer.fold, offer.bases
            if not offer.is_complete:
                query = fold.unfolded_query().setting(f"in_tree{fold.unfolded_numbered[0]}", host)
                bases = by_host(self._placement.find(query)).get(host, [])
            providers = tuple(
                {
                    uuid
                    for uuid in earlier
                    if fleet.root(uuid) != host
                    or (uuid in summaries and fold.has_traits(pool, uuid, fleet))
                }
                for pool, earlier in zip(fold.pools, offer.providers)
            )
            fresh += [Offer(fold, bases, providers)] if bases else []
        return fresh
