"""Asking placement for one of Nova's queries, so that the choice is made from the whole fleet."""

from __future__ import annotations

import contextlib
import enum
import logging
from collections.abc import Sequence, Set

from accel_sched.engine.cap import CapCheck
from accel_sched.engine.folding import Fold, Offer
from accel_sched.engine.history import ReplySizes
from accel_sched.engine.ports import AskNova, PlacementReads
from accel_sched.engine.ranking import Ranking
from accel_sched.errors import ServiceError
from accel_sched.model.candidates import Reply, by_host
from accel_sched.model.query import CandidateQuery

LOG = logging.getLogger(__name__)

# This takes the place of Nova's limit, so that memory stays bounded on any fleet.
MAX_CANDIDATES = 50_000
# From this many candidates, it pays to ask about the ready devices alone first.
LARGE_REPLY = 500
SAMPLE_SIZE = 100
# Nobody sets placement's own max_allocation_candidates below this. A shorter reply is checked for
# it only if its summaries show a sign of it, or before a refusal.
LEAST_LIKELY_CAP = 100


class Reach(enum.IntEnum):
    """How much of the fleet the offers cover."""

    READY = enum.auto()
    # This is the ready devices, and a few others for the alternates.
    SAMPLE = enum.auto()
    WHOLE = enum.auto()


class CandidateFetcher:
    """Fetches the offers for one query, and more of them later if a reply was partial."""

    def __init__(
        self,
        query: CandidateQuery,
        ask_nova: AskNova,
        placement: PlacementReads,
        ranking: Ranking,
        replies: ReplySizes,
    ) -> None:
        self._ask_nova = ask_nova
        self._placement = placement
        self._ranking = ranking
        self._fleet, self._offers = ranking.fleet, ranking.offers
        self._asked = ranking.context.request.accelerators
        self._replies = replies
        self.fold = Fold.of(query)
        if not (self._asked.groups or self.fold.has_identical_groups):
            self.fold = Fold(query)  # A plain server gets exactly the hosts that Nova would see.
        self.reach = Reach.WHOLE
        self._unfolded_limit = query.limit
        self._unfolded_was_cut = False
        self._hosts_cut_off: set[str] = set()
        self._ready_traits: Sequence[str] = ()
        self._longest_reply = 0
        self._is_capped = False
        self._has_checked_hosts = False
        self._has_tried_unfolded = False

    def begin(self, ready_traits: Sequence[str] = ()) -> None:
        """With ``ready_traits``, ask at first only about the devices that have one of them."""
        self._ready_traits = ready_traits
        if ready_traits and len(self.fold.pools) == 1 and not self.fold.unfolded:
            with contextlib.suppress(ServiceError):
                self._learn(self._ask_ready(f"in:{','.join(ready_traits)}"), Reach.READY)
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
            for host, ready in self._own_offers().items():
                offers.setdefault(host, ready).providers[0].update(ready.providers[0])
            self._learn(offers, reach)
        return True

    def ask_again(self) -> None:
        if self.reach < Reach.WHOLE:
            self.begin(self._ready_traits)
            return
        with contextlib.suppress(ServiceError):
            self._ask_whole()

    def fetch_truncated(self, rejected: Set[str]) -> bool:
        """Before a refusal, fetch more of what a limit may have cut. Return False if nothing is.

        ``rejected`` has the hosts that Nova's filters have ruled out.
        """
        length = self._longest_reply
        # A cap may have been set since a reply was found whole, but hardly a tiny one.
        is_trusted = length < LEAST_LIKELY_CAP and self._replies.is_surely_whole(length)
        if self._may_hide_hosts(rejected) and self._lift_unfolded_limit():
            self.ask_again()
        elif length and not (is_trusted or self._has_checked_hosts):
            with contextlib.suppress(ServiceError):
                offers = self._own_offers()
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

    def _ask_ready(self, any_of: str) -> dict[str, Offer]:
        """Placement reads every tree that suits a group, before it looks at the next group.

        With the device in the unsuffixed group, it reads only the trees that have a ready one.
        """
        [pool], fleet = self.fold.pools, self._fleet
        asked = self.fold.as_one_group() or self.fold
        [asked_pool] = asked.pools
        query = asked.pool_query(asked_pool).adding(f"required{asked_pool.suffixes[0]}", any_of)
        found: dict[str, Offer] = {}
        asked.add_pool(found, 0, self._find(query.setting("limit", MAX_CANDIDATES)))
        offers = {}
        for host, offer in found.items():
            suitable = {
                uuid for uuid in offer.providers[0] if self.fold.has_traits(pool, uuid, fleet)
            }
            offers[host] = Offer(self.fold, offer.bases, (suitable,))
        return offers

    def _may_hide_hosts(self, rejected: Set[str] = frozenset()) -> bool:
        """Say whether Nova's limit has cut off a host that nothing has ruled out since."""
        if not self.fold.pools:
            return self._unfolded_was_cut and bool(self._ranking.groups())
        asked_since = (self._own_offers().keys() - self._offers.outdated) | rejected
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
        fold = self.fold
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
        replies, length = self._replies, self._longest_reply
        if length >= LARGE_REPLY:
            replies.note_large(self._asked.classes)
        with contextlib.suppress(ServiceError):
            is_suspect = length >= LEAST_LIKELY_CAP and not replies.is_surely_whole(length)
            self._look_past_cap(offers, is_suspect or length == MAX_CANDIDATES)
        if offers and fold.unfolded:
            self._add_unfolded(offers)
        self._learn(offers, Reach.WHOLE)

    def _add_unfolded(self, offers: dict[str, Offer]) -> None:
        fold = self.fold
        has_accelerators = any(group.suffix in fold.unfolded for group in self._asked.groups)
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
            self._fleet.update(reply.summaries)
            self._unfolded_was_cut = len(reply.candidates) == self._unfolded_limit
            offers = {host: Offer(fold, found) for host, found in by_host(reply).items()}
            self._offers.learn(fold, offers)

    def _permutes(self) -> bool:
        return len(self.fold.unfolded_numbered) > 1

    def _lift_unfolded_limit(self) -> bool:
        is_low = self._unfolded_limit is not None and self._unfolded_limit < MAX_CANDIDATES
        if is_low:
            self._unfolded_limit = MAX_CANDIDATES
        return is_low

    def _look_past_cap(self, offers: dict[str, Offer], is_suspect: bool) -> None:
        length = self._longest_reply
        check = CapCheck(self.fold, self._fleet, self._placement, length == MAX_CANDIDATES)
        self._is_capped = check.add_devices(offers)
        if self._is_capped or is_suspect:
            self._has_checked_hosts = True
            self._is_capped |= check.add_hosts(offers, MAX_CANDIDATES)
            if not self._is_capped:
                self._replies.note_whole(length)
            # Two different questions with long replies of one length have probably met the cap.
            self._is_capped |= check.hosts_listed == length >= LEAST_LIKELY_CAP

    def _find(self, query: CandidateQuery) -> Reply:
        reply = self._placement.find(query)
        self._fleet.update(reply.summaries)
        LOG.debug("Placement has %d candidates for %s.", len(reply.candidates), query.params)
        return reply

    def _own_offers(self) -> dict[str, Offer]:
        offers = self._offers.by_host.items()
        return {host: offer for host, some in offers for offer in some if offer.fold is self.fold}

    def _learn(self, offers: dict[str, Offer], reach: Reach) -> None:
        self.reach = reach
        self._offers.learn(self.fold, {h: o for h, o in offers.items() if o.serves_every_pool})
