"""Asking placement for one of Nova's queries, so that the choice is made from the whole fleet."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterable, Sequence

from accel_sched.errors import ServiceError
from accel_sched.fleet.candidates import Candidate, Reply, amounts_in, by_host
from accel_sched.request.query import CandidateQuery
from accel_sched.schedule.cap import CapCheck
from accel_sched.schedule.folding import Fold, Offer
from accel_sched.schedule.services import AskNova, PlacementReads
from accel_sched.schedule.state import RequestState

# This takes the place of Nova's limit, so that memory stays bounded on any fleet.
MAX_CANDIDATES = 50_000
# From this many candidates, it pays to ask about the warm regions alone first.
LARGE_REPLY = 500
SAMPLE_SIZE = 100
# Nobody sets placement's own max_allocation_candidates below this. A shorter reply is checked for
# it only if its summaries show a sign of it, or before a refusal.
LEAST_LIKELY_CAP = 100


class Reach(enum.IntEnum):
    """How much of the fleet the offers cover."""

    WARM = enum.auto()
    # This is the warm regions, and a few others for the alternates.
    SAMPLE = enum.auto()
    WHOLE = enum.auto()


class Inquiry:
    def __init__(
        self,
        state: RequestState,
        placement: PlacementReads,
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
        self._hosts_cut_off: set[str] = set()
        self._warm_traits: Sequence[str] = ()
        self._longest_reply = 0
        self._is_capped = False
        self._has_checked_hosts = False
        self._has_tried_unfolded = False

    def begin(self, warm_traits: Sequence[str] = ()) -> None:
        """With ``warm_traits``, ask at first only about the regions that have one of them."""
        self._warm_traits = warm_traits
        if warm_traits and len(self.fold.pools) == 1 and not self.fold.unfolded:
            with contextlib.suppress(ServiceError):
                self._learn(self._ask_warm(f"in:{','.join(warm_traits)}"), Reach.WARM)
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
            query = self.fold.pool_query(self.fold.pools[0]).setting("limit", SAMPLE_SIZE)
            self.fold.add_pool(offers, 0, self._find(query))
            for host, warm in self._offers().items():
                offers.setdefault(host, warm).providers[0].update(warm.providers[0])
            self._learn(offers, reach)
        return True

    def ask_again(self) -> None:
        if self.reach < Reach.WHOLE:
            self.begin(self._warm_traits)
            return
        with contextlib.suppress(ServiceError):
            self._ask_whole()

    def try_harder(self) -> bool:
        """Take the next step that is worth its cost only before a refusal. Return False if none."""
        length = self._longest_reply
        # A cap may have been set since a reply was found whole, but hardly a tiny one.
        is_trusted = length < LEAST_LIKELY_CAP and self._state.history.replies.is_surely_whole(
            length
        )
        if self._may_hide_hosts() and self._lift_unfolded_limit():
            self.ask_again()
        elif length and not (is_trusted or self._has_checked_hosts):
            with contextlib.suppress(ServiceError):
                offers = self._offers()
                self._look_past_cap(offers, is_suspect=True)
                self._learn(offers, self.reach)
            self._has_checked_hosts = True
        elif self._is_capped and length < MAX_CANDIDATES and not self._has_tried_unfolded:
            # The cap keeps Nova's own query cheap, and placement spends it on hosts that fit.
            self._has_tried_unfolded = True
            self._read_unfolded(Fold(self.fold.query), self._ask_nova())
        else:
            return False
        return True

    def _ask_warm(self, any_of: str) -> dict[str, Offer]:
        """Placement reads every tree that suits a group, before it looks at the next group.

        With the region in the unsuffixed group, it reads only the trees that have a warm one.
        """
        [pool], fleet = self.fold.pools, self._state.fleet
        asked = self.fold.as_one_group() or self.fold
        [asked_pool] = asked.pools
        query = asked.pool_query(asked_pool).adding(f"required{asked_pool.suffixes[0]}", any_of)
        found: dict[str, Offer] = {}
        asked.add_pool(found, 0, self._find(query.setting("limit", MAX_CANDIDATES)))
        offers = {}
        for host, offer in found.items():
            suitable = {one for one in offer.providers[0] if self.fold.has_traits(pool, one, fleet)}
            offers[host] = Offer(self.fold, offer.bases, (suitable,))
        return offers

    def _may_hide_hosts(self) -> bool:
        """Say whether Nova's limit has cut off a host that nothing has ruled out since."""
        state = self._state
        if not self.fold.pools:
            return self._unfolded_was_cut and bool(state.groups)
        asked_since = (self._offers().keys() - state.outdated) | state.rejected_hosts
        return bool(self._hosts_cut_off - asked_since)

    def _ask_whole_or_leave_to_nova(self) -> None:
        self.reach = Reach.WHOLE
        if self.fold.pools:
            with contextlib.suppress(ServiceError):
                self._ask_whole()
                return
            # Nova's own call raises and logs as it would without us.
            self.fold, self._longest_reply, self._is_capped = Fold(self.fold.query), 0, False
        self._read_unfolded(self.fold, self._ask_nova())
        if self._may_hide_hosts() and not self._permutes() and self._lift_unfolded_limit():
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
                del reply  # On a large fleet, two replies must not be in memory together.
        replies, length = state.history.replies, self._longest_reply
        if length >= LARGE_REPLY:
            replies.note_large(state.request.classes)
        with contextlib.suppress(ServiceError):
            is_suspect = length >= LEAST_LIKELY_CAP and not replies.is_surely_whole(length)
            self._look_past_cap(offers, is_suspect or length == MAX_CANDIDATES)
        if offers and fold.unfolded:
            self._add_unfolded(offers)
        self._learn(offers, Reach.WHOLE)

    def _add_unfolded(self, offers: dict[str, Offer]) -> None:
        fold = self.fold
        has_accelerators = any(
            group.suffix in fold.unfolded for group in self._state.request.groups
        )
        if has_accelerators and not self._permutes():
            self._lift_unfolded_limit()  # Nothing else could show which host is best.
        reply = self._find(fold.unfolded_query().setting("limit", self._unfolded_limit))
        bases = by_host(reply)
        for host in offers.keys() & bases:
            offers[host] = Offer(fold, bases[host], offers[host].providers)
        was_cut = self._is_capped or len(reply.candidates) == self._unfolded_limit
        missing = offers.keys() - bases
        self._hosts_cut_off = missing if was_cut else set()
        # A host that was cut off can be ranked by its pools, and asked for the rest if it leads.
        if not (was_cut and fold.unfolded_numbered and not has_accelerators):
            for host in missing:
                del offers[host]

    def _read_unfolded(self, fold: Fold, reply: Reply | None) -> None:
        if reply is not None:
            self._state.fleet.update(reply.summaries)
            self._unfolded_was_cut = len(reply.candidates) == self._unfolded_limit
            offers = {host: Offer(fold, found) for host, found in by_host(reply).items()}
            self._state.learn(fold, offers)

    def _permutes(self) -> bool:
        return len(self.fold.unfolded_numbered) > 1

    def _lift_unfolded_limit(self) -> bool:
        is_low = self._unfolded_limit is not None and self._unfolded_limit < MAX_CANDIDATES
        if is_low:
            self._unfolded_limit = MAX_CANDIDATES
        return is_low

    def _look_past_cap(self, offers: dict[str, Offer], is_suspect: bool) -> None:
        length = self._longest_reply
        check = CapCheck(self.fold, self._state.fleet, self._placement, length == MAX_CANDIDATES)
        self._is_capped = check.add_devices(offers)
        if self._is_capped or is_suspect:
            self._has_checked_hosts = True
            self._is_capped |= check.add_hosts(offers, MAX_CANDIDATES)
            if not self._is_capped:
                self._state.history.replies.note_whole(length)
            # Two different questions with long replies of one length have probably met the cap.
            self._is_capped |= check.hosts_listed == length >= LEAST_LIKELY_CAP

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


def check_stacking(
    state: RequestState, placement: PlacementReads, candidates: Iterable[Candidate]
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
