"""Reading one host again, after it lost a claim or where Nova's limit cut its offer short."""

from __future__ import annotations

import collections

import os_resource_classes as orc

from accel_sched.errors import ServiceError
from accel_sched.fleet.candidates import by_host
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.base import Option
from accel_sched.schedule import options, weights
from accel_sched.schedule.folding import Offer
from accel_sched.schedule.services import PlacementReads
from accel_sched.schedule.state import RequestState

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
    def __init__(self, state: RequestState, placement: PlacementReads) -> None:
        self._state = state
        self._placement = placement
        self.has_raced = False
        # These are the hosts of the failed claims for which placement then showed no cause.
        self.unexplained: list[str] = []
        # Each host has the option whose claim it lost, until the host is read again.
        self._lost: dict[str, Option] = {}
        self._misses = 0
        self._renewals: collections.Counter[str] = collections.Counter()

    def note_lost_claim(self, option: Option) -> bool:
        """Return whether the host may be read again. That waits until it would be the choice."""
        state, host = self._state, option.host.uuid
        has_choice = bool(state.groups) or len(option.candidate["allocations"]) > 1
        if has_choice:
            self._lost[host] = option
            state.outdated.add(host)
        return has_choice

    def note_fresh_reply(self) -> None:
        """A reply about the fleet has replaced the offers. It may explain the lost claims."""
        for host, lost in list(self._lost.items()):
            if self._is_still_free(lost):
                self._state.outdated.add(host)
            else:
                self.has_raced = True
                del self._lost[host]

    def hosts_that_lost(self) -> list[str]:
        """Return the hosts that have not been read again since they lost a claim."""
        return list(self._lost)

    def renew(self, host: str) -> bool:
        """Read an outdated host again. Return False if the current server must give it up."""
        lost = self._lost.pop(host, None)
        return self._retry(lost) if lost else self._complete(host)

    def _retry(self, lost: Option) -> bool:
        host = lost.host.uuid
        # Even if the host is given up now, the next server may try it once, as in stock Nova.
        self._state.outdated.discard(host)
        if not self._read(host):
            return False
        if not self._is_still_free(lost):
            self.has_raced = True
            return True
        self.unexplained.append(host)
        return self.unexplained.count(host) <= MAX_UNEXPLAINED_ON_A_HOST

    def _complete(self, host: str) -> bool:
        state = self._state
        if self._misses < MAX_MISSES and weights.rules_decide(state) and self._read(host):
            if not state.offers[host]:
                self._misses += 1
            return True
        for other in state.outdated - self._lost.keys():
            state.renew(other, [offer for offer in state.offers[other] if offer.is_complete])
        return True

    def _read(self, host: str) -> bool:
        state = self._state
        self._renewals[state.server] += 1
        if self._renewals[state.server] > MAX_RENEWALS or len(self.unexplained) >= MAX_UNEXPLAINED:
            return False
        try:
            state.renew(host, self._fresh_offers(host))
        except ServiceError:
            return False
        return True

    def _is_still_free(self, lost: Option) -> bool:
        state, host = self._state, lost.host.uuid
        has_room = bool(state.offers.get(host)) and state.fleet.has_room_for(lost.candidate)
        return has_room and options.option_of(state, host, lost.candidate).fits == lost.fits

    def _fresh_offers(self, host: str) -> list[Offer]:
        fleet, offers = self._state.fleet, self._state.offers[host]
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
