"""The cycle that places a request's servers, one after another.

The scheduler, shadow mode, ``explain`` and ``capacity`` all run ``Cycle.place``. They differ in how
they claim. docs/one-boot.rst follows a GPU server through it.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import sys
from collections.abc import Sequence
from typing import NamedTuple

from accel_sched.engine import deciding
from accel_sched.engine.accounts import PoolRecords
from accel_sched.engine.bookkeeping import Bookkeeper
from accel_sched.engine.fetching import CandidateFetcher, Reach
from accel_sched.engine.fleet import Fleet
from accel_sched.engine.offers import Offers
from accel_sched.engine.ports import AskNova, Claimant, NovaHosts, PlacementReads, Result
from accel_sched.engine.ranking import Ranking, Site
from accel_sched.engine.retries import Retries
from accel_sched.engine.screening import Screening, Shortlist
from accel_sched.engine.verification import Rivals, Verifier
from accel_sched.model.candidates import amounts_in
from accel_sched.model.decision import CLAIMS_LOST, Decision
from accel_sched.model.keys import UNKNOWN_NAME, Problem
from accel_sched.model.options import Option
from accel_sched.model.query import CandidateQuery
from accel_sched.model.request import AFFINITY, Request, shapes_of
from accel_sched.model.rule import HardwareRule, Tier

LOG = logging.getLogger(__name__)

# While some host passes, Nova gets as many hosts as its own limit would show it, or this many.
ENOUGH_HOSTS = 250


class Services(NamedTuple):
    placement: PlacementReads
    nova: NovaHosts
    claimant: Claimant
    rivals: Rivals = Rivals()
    # Without this, no pool is read, and so none refuses a server.
    pools: PoolRecords | None = None


class Cycle:
    """One request, from Nova's query to a Decision for each of its servers."""

    def __init__(
        self,
        request: Request,
        site: Site,
        fleet: Fleet,
        services: Services,
        screens_all: bool = False,
    ) -> None:
        """With ``screens_all``, the first server's Decision lists every option of every host."""
        self.request = request
        self.fleet = fleet
        self.offers = Offers(fleet)
        self.ranking = Ranking(request, site, fleet, self.offers)
        self.screening = Screening(self.ranking, services.nova, services.placement, screens_all)
        self.problems = list(request.accelerators.problems)
        # Nova asks a second question for a server with pinned CPUs, so there may be two.
        self.fetchers: list[CandidateFetcher] = []
        # A request that meets no pool never has this.
        self.bookkeeper: Bookkeeper | None = None
        self._history = site.history
        self._services = services
        self._verifier = Verifier(self.ranking, self.screening, services.rivals)
        self._has_counted_shape = bool(services.rivals.restarts)
        self._has_asked_again = False

    def place(self) -> Decision:
        """Choose a host for the next server and claim it, or say why there is none."""
        claimant, regions, server = self._services.claimant, self.fleet.regions, self.server
        needs_alternates = len(self.request.servers) == 1
        while not (self.refuses_flavor or self._verifier.is_astray):
            # 1. Read what placement and Nova know of each host that is new or has changed.
            self._read()
            # 2. Rank: the rules judge every option.
            self.screening.rank()
            self._read_pools()
            # 3. Screen: Nova loads, filters and weighs the leading few.
            shortlist = self.screening.shortlist(True, needs_alternates)
            if self._asks_for_more(shortlist):
                continue
            if not shortlist.ranked:
                break
            option = shortlist.ranked[0].best.option
            claim = server, option.host.uuid, option.candidate

            # 4. Claim.
            result = claimant.claim(*claim) if regions.reserve(option) else Result.OUTRUN
            # 5. Verify what placement does not count: devices, groups, pools and regions.
            if result is Result.WON and not self._may_stay(option):
                result = Result.GAVE_WAY
            if result is Result.WON and not regions.verify(option):
                result = Result.OUTRUN
            claimant.settle(*claim, result)
            LOG.debug("Claim of %s for server %s: %s.", option.host.name, server, result.name)
            if result not in (Result.WON, Result.WITHHELD):
                regions.unreserve()
                self._lose(option, result)
                continue

            # 6. Record the decision.
            decision = deciding.decide(server, self.ranking, self.screening, shortlist.ranked)
            LOG.debug("Decided on %s for server %s.", decision.choice, server)
            if result is Result.WON:
                self.take(option)
            return self._with_problems(decision)
        return self.refusal()

    def ask(self, query: CandidateQuery, ask_nova: AskNova) -> bool:
        """Fetch the offers for one of Nova's queries, and say whether any host has an option."""
        fetcher = CandidateFetcher(
            query, ask_nova, self._services.placement, self.ranking, self._history.replies
        )
        self.fetchers.append(fetcher)
        fetcher.begin(self._ready_traits(query))
        if fetcher.reach < Reach.WHOLE:
            self._read()
            self.screening.rank()
            if not self._is_ready_sure_to_win():  # The hosts have brought further rules into play.
                fetcher.widen(Reach.WHOLE)
        while not (has_option := self._has_any_option()):
            if not (fetcher.widen(Reach.WHOLE) or fetcher.fetch_truncated(self.screening.rejected)):
                break
        hosts = len(self.offers.by_host)
        if 0 < hosts < self._services.nova.max_attempts and len(self.request.servers) == 1:
            fetcher.widen(Reach.SAMPLE)  # Nova then loads the alternates with the ready hosts.
            self._read()
        # Nova's limit counts candidates, of which a host may have many.
        seen = -(-(query.limit or sys.maxsize) * hosts // max(self.offers.count_candidates(), 1))
        self.screening.max_hosts += max(seen, ENOUGH_HOSTS)
        shown = self.fleet.regions.problems(self.fleet.hosts.values())
        self.problems = list(dict.fromkeys([*self.request.accelerators.problems, *shown]))
        return has_option

    def fetch_everything(self) -> None:
        """Fetch at once all that would otherwise be fetched only before a refusal."""
        while any(fetcher.fetch_truncated(self.screening.rejected) for fetcher in self.fetchers):
            self._read()

    def alternates(self, last: Decision) -> Sequence[Option]:
        """Once every server is placed, return the options that Nova may fall back on, in order."""
        if len(self.request.servers) == 1:
            if books := self.bookkeeper:
                books.turn_to_alternates()
            others, rooms = last.ranking[1:], self.fleet.rooms
            return self._in_its_rack(
                [o for o in others if not (books and books.refusal(o.host, rooms))]
            )
        while True:
            self._read()
            self.screening.rank()
            self._read_pools()
            if self.bookkeeper:
                self.bookkeeper.turn_to_alternates()
                self.screening.rank()
            shortlist = self.screening.shortlist(False, True)
            if not (shortlist.lacks_alternates and self._widen_for_alternates()):
                return self._in_its_rack([entry.best.option for entry in shortlist.ranked])

    def take(self, option: Option) -> None:
        """Place the current server. Later ones see what it took and what it will load."""
        fleet, host = self.fleet, option.host
        for provider, name, amount in amounts_in(option.candidate):
            fleet.set_used(provider, {name: fleet.used(provider, name) + amount})
        fleet.regions.take(option)
        if facts := fleet.facts.get(host.uuid):
            report = fleet.tracker.after_build(self.ranking.context, facts.report, option)
            members = facts.group_members + self.request.server_group.exists
            fleet.facts[host.uuid] = facts._replace(report=report, group_members=members)
        fleet.read(again=[host.uuid])
        if self.bookkeeper:
            self.bookkeeper.take(host)
        self.ranking.note_placed(host)
        self.screening.next_server()

    def refusal(self) -> Decision:
        """Say why the current server has no host."""
        self.fleet.read()
        self.count_shape()
        self.screening.rank()
        is_malformed = self.refuses_flavor
        decision = deciding.refuse(self.server, self.ranking, self.screening, is_malformed)
        if self._verifier.is_astray:
            decision = dataclasses.replace(decision, cause=CLAIMS_LOST)
        return self._with_problems(decision)

    def is_worth_a_restart(self, has_pools: bool) -> bool:
        """After a refusal, say whether other requests may have been the cause."""
        if self.refuses_flavor or not self.offers.is_answered:
            return False
        is_contested = bool(self.bookkeeper and self.bookkeeper.is_contested())
        return self._verifier.is_worth_a_restart(self._retries.has_raced or is_contested, has_pools)

    def count_shape(self) -> None:
        """Add the request's shape to the history that packing goes by, even if it is refused."""
        if self._has_counted_shape:
            return
        self._has_counted_shape = True
        fleet, shapes = self.fleet, self._history.shapes
        shapes.leave_out(fleet.companion_classes - fleet.accelerator_classes)
        # Until a reply shows otherwise, a custom class is taken for an accelerator.
        groups = self.ranking.groups() if self.offers.by_host else self.request.accelerators.groups
        for shape in shapes_of(self.request.size, groups):
            shapes.record(shape)
        self.ranking.packer = shapes.packer()

    @functools.cached_property
    def _retries(self) -> Retries:
        return Retries(self.ranking, self._services.placement)

    @property
    def server(self) -> str:
        servers = self.request.servers
        return servers[min(len(self.ranking.placed), len(servers) - 1)]

    @property
    def flavor_error(self) -> Problem | None:
        """Return the first error in the flavor's keys that refuses a server with accelerators.

        A move is not refused for a name, which a worker may never have known if its image is gone.
        """
        is_move = self.request.is_move
        return next((p for p in self.problems if p.code != UNKNOWN_NAME or not is_move), None)

    @property
    def refuses_flavor(self) -> bool:
        """A running server's flavor cannot be edited, so a plain server is never refused for it."""
        return bool(self.flavor_error and self.ranking.context.groups)

    def _read(self) -> None:
        fleet, rejected = self.fleet, self.screening.rejected
        new = self.offers.by_host.keys() - fleet.facts.keys() - rejected if fleet.changed else set()
        facts = self._services.nova.read(new) if new else {}
        rejected.update(new - facts.keys())
        fleet.read(facts)
        if facts:
            self.count_shape()
            self._verifier.read_ahead(facts)
            LOG.debug("Read %d of the %d hosts on offer.", len(facts), len(self.offers.by_host))

    def _read_pools(self) -> None:
        """Read the use of the pools that concern the request, and rank again."""
        if self.fleet.pools and (records := self._services.pools):
            racers, restarts, _ = self._services.rivals
            # A plain server seldom ends in a pool, and is verified if it does.
            reads_ahead = bool(self.ranking.context.groups or restarts) or not racers.steers
            self.bookkeeper = self.bookkeeper or Bookkeeper(self.ranking, records, reads_ahead)
            self.bookkeeper.catch_up()
            self.screening.rank()

    def _may_stay(self, claimed: Option) -> bool:
        books = self.bookkeeper
        return self._verifier.may_stay(claimed) and (not books or books.may_stay(claimed.host))

    def _has_any_option(self) -> bool:
        self._read()
        self.screening.rank()
        if self.refuses_flavor:  # No host can mend the flavor, so none is judged.
            return bool(self.offers.by_host)
        standings = map(self.ranking.standing, self.offers.by_host)
        return any(standing.costs is not None or standing.refusals for standing in standings)

    def _asks_for_more(self, shortlist: Shortlist) -> bool:
        """Learn more wherever the choice rests on a reading that is old, partial or in doubt."""
        screening, best = self.screening, shortlist.ranked[0].best if shortlist.ranked else None
        # A rack's room must not count what a racer has taken.
        lost = self._retries.lost_hosts() if self.ranking.context.shares_rack() else []
        if host := (
            None if screening.is_in_trouble else shortlist.outdated or min(lost, default="")
        ):
            if not self._retries.renew(host, self.server):
                screening.give_up(host)
            return True
        ready = self.ranking.scale.through(Tier.READINESS)
        is_ready = best and not (any(best.costs[:ready]) or best.option.host.fails_builds)
        has_subset = len(shortlist.ranked) >= self._services.nova.subset_size
        if not ((is_ready and has_subset) or screening.is_in_trouble) and self._widen(Reach.WHOLE):
            return True
        if corrected := self.fleet.regions.confirm(self.fleet.hosts, best and best.option):
            self.fleet.read(again=corrected)
            return True
        if not best:
            return not screening.is_in_trouble and self._asks_before_refusing()
        if shortlist.lacks_alternates and self._widen_for_alternates():
            return True
        return self._verifier.looks_again(best.option)

    def _asks_before_refusing(self) -> bool:
        if self._retries.has_raced and not self._has_asked_again:  # The first reply is old by now.
            self._has_asked_again = True
            self._ask_again()
            return True
        if self.bookkeeper and self.bookkeeper.looks_before_refusing():
            return True
        rejected, is_placement_well = self.screening.rejected, not self._retries.unexplained
        return is_placement_well and any(f.fetch_truncated(rejected) for f in self.fetchers)

    def _lose(self, option: Option, result: Result) -> None:
        host = option.host.uuid
        is_certain = result in (Result.REFUSED, Result.OUTRUN)
        may_retry = is_certain and self._retries.note_lost_claim(option)
        self.screening.lose(host, may_retry)
        if result is Result.GAVE_WAY:
            self._verifier.after_giving_way(host)
        elif may_retry and self.screening.lost_claims == 2 and any(f.warm for f in option.fits):
            # Racers use up the few devices that are ready. One question shows which are left,
            # where trying each in turn would take four calls.
            self._ask_again()
            self._retries.note_fresh_reply()

    def _ask_again(self) -> None:
        for fetcher in self.fetchers:
            fetcher.ask_again()
        self._read()

    def _widen(self, reach: Reach) -> bool:
        widened = [fetcher.widen(reach) for fetcher in self.fetchers]
        return any(widened)

    def _widen_for_alternates(self) -> bool:
        return self._widen(Reach.SAMPLE) or self._widen(Reach.WHOLE)

    def _ready_traits(self, query: CandidateQuery) -> Sequence[str]:
        """Return the traits that narrow a large fleet to ready devices, if one is sure to win."""
        group = self.request.server_group
        if group.policy == AFFINITY or group.is_soft or query.values("in_tree"):
            return ()
        is_large = self._history.replies.is_large(self.request.accelerators.classes)
        is_worthwhile = is_large and self._is_ready_sure_to_win()
        return self.fleet.regions.narrow(self.ranking.context) if is_worthwhile else ()

    def _is_ready_sure_to_win(self) -> bool:
        scale, rules = self.ranking.scale, self.ranking.rules
        is_decisive = scale.decisive >= scale.through(Tier.READINESS) > scale.absolute
        return is_decisive and all(isinstance(rule, HardwareRule) for rule in rules)

    def _in_its_rack(self, options: Sequence[Option]) -> Sequence[Option]:
        """Rank the alternates again now that the rack is chosen, and drop the refused ones."""
        ranking = self.ranking
        if not ranking.context.shares_rack():
            return options
        self.screening.rank()
        count = ranking.scale.host_rules if ranking.scale.rules_decide else 0
        costs = {option.host.uuid: ranking.standing(option.host.uuid).costs for option in options}
        allowed = (option for option in options if costs[option.host.uuid] is not None)
        return sorted(
            allowed, key=lambda o: (o.host.fails_builds, (costs[o.host.uuid] or ())[:count])
        )

    def _with_problems(self, decision: Decision) -> Decision:
        problems = [*self.problems, *self.request.accelerators.overruled]
        return dataclasses.replace(decision, problems=tuple(map(str, problems)))
