"""Asking placement for one of Nova's queries, so that the choice is made from the whole fleet."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterable, Sequence

import os_resource_classes as orc

from accel_sched.errors import ServiceError
from accel_sched.fleet.candidates import Candidate, Reply, amounts_in, by_host
from accel_sched.request.query import CandidateQuery
from accel_sched.schedule.folding import Fold, Offer
from accel_sched.schedule.services import AskNova, PlacementCalls
from accel_sched.schedule.state import RequestState

# This takes the place of Nova's limit, so that memory stays bounded on any fleet.
MAX_CANDIDATES = 50_000
# From this many candidates, it pays to ask about the warm regions alone first.
LARGE_REPLY = 500
# Nobody sets placement's own max_allocation_candidates below this. A shorter reply is checked for
# it only if its summaries show a sign of it, or before a refusal.
LEAST_LIKELY_CAP = 100


class Reach(enum.IntEnum):
    """How much of the fleet the offers cover."""

    WARM = enum.auto()
    # The warm regions, and as many others as Nova's limit allows.
    SAMPLE = enum.auto()
    WHOLE = enum.auto()


class Inquiry:
    def __init__(
        self,
        state: RequestState,
        placement: PlacementCalls,
        query: CandidateQuery,
        ask_nova: AskNova,
    ) -> None:
        self._state = state
        self._placement = placement
        self._ask_nova = ask_nova
        self.fold = Fold.of(query)
        if not (state.request.groups or self.fold.has_identical_groups):
            self.fold = Fold(query)  # A plain server gets exactly the hosts that Nova would see.
        self.reach = Reach.WHOLE
        self._unfolded_limit = query.limit
        self._unfolded_was_cut = False
        self._longest_reply = 0
        self._is_capped = False
        self._has_tried_unfolded = False

    def begin(self, warm_traits: Sequence[str] = ()) -> None:
        """With ``warm_traits``, ask at first only about the regions that have one of them."""
        if warm_traits and len(self.fold.pools) == 1 and not self.fold.unfolded:
            [pool] = self.fold.pools
            any_of = f"required{pool.suffixes[0]}", f"in:{','.join(warm_traits)}"
            with contextlib.suppress(ServiceError):
                offers: dict[str, Offer] = {}
                query = self.fold.pool_query(pool).adding(*any_of).setting("limit", MAX_CANDIDATES)
                self.fold.add_pool(offers, 0, self._find(query))
                self._learn(offers, Reach.WARM)
                return
        self._ask_whole_or_leave_to_nova()

    def widen(self, reach: Reach) -> bool:
        """Return whether there may be anything new."""
        if self.reach >= reach:
            return False
        if reach is Reach.WHOLE:
            self._ask_whole_or_leave_to_nova()
            return True
        self.reach = reach
        with contextlib.suppress(ServiceError):
            offers: dict[str, Offer] = {}
            self.fold.add_pool(offers, 0, self._find(self.fold.pool_query(self.fold.pools[0])))
            for host, warm in self._offers().items():
                offers.setdefault(host, warm).providers[0].update(warm.providers[0])
            self._learn(offers, reach)
        return True

    def ask_again(self) -> None:
        with contextlib.suppress(ServiceError):
            self._ask_whole()

    def try_harder(self) -> bool:
        """Take the next step that is worth its cost only before a refusal. Return False if none."""
        state, fold = self._state, self.fold
        if self._unfolded_was_cut and state.groups and self._lift_unfolded_limit():
            self.ask_again()
        elif fold.pools and not self._is_capped and self._may_be_capped(least=1):
            with contextlib.suppress(ServiceError):
                offers = self._offers()
                self._look_past_cap(offers, least=1)
                self._learn(offers, self.reach)
            self._longest_reply = 0
        elif fold.pools and self._is_capped and not self._has_tried_unfolded:
            # The cap keeps Nova's own query cheap, and placement spends it on hosts that fit.
            self._has_tried_unfolded = True
            self._read_unfolded(Fold(fold.query), self._ask_nova())
        else:
            return False
        return True

    def complete(self, offer: Offer, host: str) -> Offer | None:
        """Ask one host for the groups that could not be folded, where the limit cut it off."""
        query = self.fold.unfolded_query().setting(f"in_tree{max(self.fold.unfolded)}", host)
        bases = by_host(self._placement.find(query)).get(host)
        return Offer(self.fold, bases, offer.providers) if bases else None

    def _ask_whole_or_leave_to_nova(self) -> None:
        self.reach = Reach.WHOLE
        if self.fold.pools:
            with contextlib.suppress(ServiceError):
                self._ask_whole()
                return
            # Nova's own call raises and logs as it would without us.
            self.fold = Fold(self.fold.query)
        self._read_unfolded(self.fold, self._ask_nova())
        if self._unfolded_was_cut and self._state.groups and self._lift_unfolded_limit():
            self.ask_again()

    def _ask_whole(self) -> None:
        fold, state = self.fold, self._state
        if not fold.pools:
            self._read_unfolded(fold, self._find(fold.query.setting("limit", self._unfolded_limit)))
            return
        offers: dict[str, Offer] = {}
        self._longest_reply = 0
        for index, pool in enumerate(fold.pools):
            if offers or not index:
                reply = self._find(fold.pool_query(pool).setting("limit", MAX_CANDIDATES))
                self._longest_reply = max(self._longest_reply, len(reply.candidates))
                fold.add_pool(offers, index, reply)
        if self._longest_reply >= LARGE_REPLY:
            state.history.replies.note_large(state.request.classes)
        with contextlib.suppress(ServiceError):
            self._look_past_cap(offers, LEAST_LIKELY_CAP)
        if offers and fold.unfolded:
            self._add_unfolded(offers)
        self._learn(offers, Reach.WHOLE)

    def _add_unfolded(self, offers: dict[str, Offer]) -> None:
        fold = self.fold
        if any(group.suffix in fold.unfolded for group in self._state.request.groups):
            self._lift_unfolded_limit()  # Nothing else could show which host is best.
        reply = self._find(fold.unfolded_query().setting("limit", self._unfolded_limit))
        self._unfolded_was_cut = len(reply.candidates) == self._unfolded_limit
        bases = by_host(reply)
        for host in list(offers):
            if host in bases:
                offers[host] = Offer(fold, bases[host], offers[host].providers)
            elif not ((self._unfolded_was_cut or self._is_capped) and max(fold.unfolded)):
                del offers[host]

    def _read_unfolded(self, fold: Fold, reply: Reply | None) -> None:
        if reply is not None:
            self._state.fleet.update(reply.summaries)
            self._unfolded_was_cut = len(reply.candidates) == self._unfolded_limit
            offers = {host: Offer(fold, found) for host, found in by_host(reply).items()}
            self._state.learn(fold, offers)

    def _lift_unfolded_limit(self) -> bool:
        is_low = self._unfolded_limit is not None and self._unfolded_limit < MAX_CANDIDATES
        if is_low:
            self._unfolded_limit = MAX_CANDIDATES
        return is_low

    def _look_past_cap(self, offers: dict[str, Offer], least: int) -> None:
        """Placement's max_allocation_candidates cuts a reply without saying so.

        Its summaries still show whole trees, its lists of providers have no cap, and a query for
        hosts alone has only one candidate for each. Those three make up for what was cut.
        """
        may_be_capped = self._may_be_capped(least)
        listed: dict[int, set[str]] = {}
        self._is_capped = self._add_unlisted(offers, listed)
        if self._is_capped or may_be_capped:
            hosts = by_host(self._find(self.fold.host_query().setting("limit", MAX_CANDIDATES)))
            unseen = {
                h: self.fold.bare_offer(bases) for h, bases in hosts.items() if h not in offers
            }
            self._is_capped |= self._add_unlisted(unseen, listed)
            offers.update(unseen)
            if not self._is_capped:
                self._state.history.replies.note_whole(self._longest_reply)

    def _may_be_capped(self, least: int) -> bool:
        length = self._longest_reply
        return self._state.history.replies.may_be_capped(length) and length >= least

    def _add_unlisted(self, offers: dict[str, Offer], listed: dict[int, set[str]]) -> bool:
        """Add the providers that placement should have offered. Return whether there were any."""
        fold, fleet, found_any = self.fold, self._state.fleet, False
        for index, pool in enumerate(fold.pools):
            name, amount = min(pool.amounts.items())
            for host, offer in offers.items():
                unlisted = {
                    provider
                    for provider in fleet.tree(host)
                    if provider not in offer.providers[index]
                    if fleet.free(provider, name) >= amount
                    and fold.has_traits(pool, provider, fleet)
                }
                if unlisted and index not in listed:
                    listed[index] = self._placement.providers_matching(fold.provider_params(pool))
                if unlisted := unlisted and unlisted & listed[index]:
                    offer.providers[index].update(unlisted)
                    found_any = True
        return found_any

    def _find(self, query: CandidateQuery) -> Reply:
        reply = self._placement.find(query)
        self._state.fleet.update(reply.summaries)
        return reply

    def _offers(self) -> dict[str, Offer]:
        offers = self._state.offers.items()
        return {host: offer for host, some in offers for offer in some if offer.fold is self.fold}

    def _learn(self, offers: dict[str, Offer], reach: Reach) -> None:
        self.reach = reach
        self._state.learn(self.fold, {h: o for h, o in offers.items() if o.serves_every_pool})


def renew_offers(
    state: RequestState, placement: PlacementCalls, inquiries: Sequence[Inquiry], host: str
) -> None:
    """Read one host's tree again, and complete its offers where the limit cut them short."""
    # The whole query would find nothing here for a host whose disk is shared, as in_tree leaves
    # out sharing providers. Any one class of the host's own brings the summaries of its tree.
    own = state.offers[host][0].bases[0]["allocations"][host]["resources"]
    name = orc.MEMORY_MB if orc.MEMORY_MB in own else min(own)
    query = CandidateQuery((("resources", f"{name}:{own[name]}"), ("in_tree", host)))
    summaries = placement.find(query).summaries
    state.fleet.update(summaries)
    offers = []
    for offer in state.offers[host] if summaries else ():
        for pool, providers in zip(offer.fold.pools, offer.providers):
            providers -= {
                uuid
                for uuid in providers
                if state.fleet.root(uuid) == host
                if uuid not in summaries or not offer.fold.has_traits(pool, uuid, state.fleet)
            }
        if offer.is_complete:
            offers.append(offer)
        elif whole := next(i for i in inquiries if i.fold is offer.fold).complete(offer, host):
            offers.append(whole)
    state.renew(host, offers)


def check_stacking(
    state: RequestState, placement: PlacementCalls, candidates: Iterable[Candidate]
) -> bool:
    """Groups may share a provider only up to its max_unit, which no summary shows.

    Ask about each amount that these folded candidates stack. Return whether any was new.
    """
    stacked = set()
    for candidate in candidates:
        providers = [uuid for some in candidate["mappings"].values() for uuid in some]
        if len(set(providers)) < len(providers):
            stacked |= {
                (name, amount)
                for uuid, name, amount in amounts_in(candidate)
                if providers.count(uuid) > 1 and name in state.folded_classes
            }
    unknown = stacked - state.can_take.keys()
    for name, amount in unknown:
        state.can_take[name, amount] = None
        with contextlib.suppress(ServiceError):  # The claim will tell instead.
            params = (("resources", f"{name}:{amount}"),)
            state.can_take[name, amount] = placement.providers_matching(params)
    if unknown:
        state.forget(state.offers)
    return bool(unknown)
