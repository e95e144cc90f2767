"""Step 3, Screen: Nova loads, filters and weighs the leading few hosts, and more only if it must.

Most of stock Nova's time goes to hosts that cannot win. Here it gets more only when too few pass
its filters, or when a host that is still waiting might win.
"""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from typing import NamedTuple

from accel_sched.engine import weights
from accel_sched.engine.options import Judged
from accel_sched.engine.ports import NovaHosts, PlacementReads, Weighed
from accel_sched.engine.ranking import Ranking
from accel_sched.model.candidates import Candidate
from accel_sched.model.options import Outlook

LOG = logging.getLogger(__name__)

# Nova gets at most this many of the hosts that tie for best, and a quarter as many in any case.
FIRST_HOSTS = 32
# Each further batch is this many times as large.
GROWTH = 4
# Nova's PCI and NUMA filters take milliseconds for each candidate, so a host starts with few.
FIRST_OPTIONS = 2
# This many further options are tried while some host passes, and this many while none does.
ENOUGH_OPTIONS = 1000
MAX_OPTIONS = 5000
# After this many lost claims a server goes down the hosts that have passed, as in stock Nova.
ENOUGH_LOST_CLAIMS = 32
# After this many, no further host is loaded even if none is left.
MAX_LOST_CLAIMS = 100
# A full listing has this many more of a host's devices for a flavor of one, however alike they are.
MAX_LISTED_DEVICES = 1000


class Ranked(NamedTuple):
    """A host that has passed Nova's filters, with its best option and Nova's whole weight."""

    host: str
    best: Judged
    weight: float | None


class Shortlist(NamedTuple):
    # These are in the order in which to claim them.
    ranked: Sequence[Ranked] = ()
    # This host might win, but must be read again first.
    outdated: str | None = None
    lacks_alternates: bool = False


class Screening:
    """Which hosts have been through Nova's filters for one request, and with what result."""

    def __init__(
        self, ranking: Ranking, nova: NovaHosts, placement: PlacementReads, screens_all: bool
    ) -> None:
        """With ``screens_all``, every host is screened, and for the first server every option."""
        self.screens_all = screens_all
        # While some host passes, no more hosts than this are tried.
        self.max_hosts = 0
        # Nova does not know these hosts, or its filters have removed them.
        self.rejected: set[str] = set()
        # These hosts have no option left to try, because of Nova's filters or of lost claims.
        self._failing: set[str] = set()
        self._ranking = ranking
        self._offers = ranking.offers
        self._nova = nova
        self._placement = placement
        self.next_server()

    def next_server(self) -> None:
        """Nova's filters must judge each server of a batch afresh."""
        # Each host that has passed has its best option among those that the filters left.
        self.passed: dict[str, Judged] = {}
        self.lost_claims = 0
        # Hosts that were filtered out for earlier servers of the batch.
        self._removed_earlier = set[str]().union(*self._nova.removed_by.values())
        self._weighed: Weighed = {}
        self._given_up: set[str] = set()
        # This counts, for each host, the times that the filters removed all options shown to them.
        self._failures: dict[str, int] = {}
        self._hosts_tried = self._further_options = 0
        self._batch_size = FIRST_HOSTS

    @property
    def is_in_trouble(self) -> bool:
        """Say whether so many claims have failed that it is not worth learning more."""
        has_enough = self.passed and self.lost_claims > ENOUGH_LOST_CLAIMS
        return bool(has_enough) or self.lost_claims >= MAX_LOST_CLAIMS

    @property
    def removed_by(self) -> dict[str, set[str]]:
        return self._nova.removed_by

    def removals(self) -> dict[str, int]:
        """Count the hosts that each filter has removed for the current server."""
        return {name: len(gone - self._removed_earlier) for name, gone in self.removed_by.items()}

    def rank(self) -> None:
        """Bring the ranking up to date. A host that has changed must pass the filters again."""
        ranking = self._ranking
        changed = ranking.update(self.rejected | self._failing)
        for host in [host for host in self.passed if host in changed]:
            option, self._weighed = self.passed.pop(host).option, {}
            is_same = option.host is ranking.fleet.hosts[host] and self._offers.by_host.get(host)
            if is_same and not (judged := ranking.judge.judge(host, option.candidate)).refusal:
                self.passed[host] = judged

    def shortlist(self, needs_best: bool, needs_alternates: bool) -> Shortlist:
        """Screen until no waiting host could win, and until there are enough alternates."""
        while True:
            hosts = self._unproven() or self._contenders() if needs_best else []
            if hosts and hosts[0] in self._offers.outdated:
                return Shortlist(outdated=hosts[0])
            if not hosts:
                ranked = self._in_order()
                is_short = needs_alternates and self._lacks_alternates(ranked, needs_best)
                if not (is_short and (hosts := self._batch(self._waiting(outdated=False), None))):
                    return Shortlist(ranked, lacks_alternates=is_short)
            self._screen([host for host in hosts if host not in self._offers.outdated])
            self.rank()

    def lose(self, host: str, may_retry: bool) -> None:
        self.lost_claims += 1
        self.passed.pop(host, None)
        if not may_retry:
            self.give_up(host)

    def give_up(self, host: str) -> None:
        """The host is out for this server, though a later one may try it."""
        self.passed.pop(host, None)
        self._given_up.add(host)
        self._failing.add(host)

    def reopen(self, host: str) -> None:
        """Other servers have come to the host or left it, so earlier verdicts on it are void."""
        for hosts in (self.rejected, self._failing, self._given_up, *self.removed_by.values()):
            hosts.discard(host)
        for by_host in (self.passed, self._failures, self._offers.rejected):
            by_host.pop(host, None)
        self._ranking.fleet.changed.add(host)
        self._weighed = {}

    def _waiting(self, outdated: bool = True) -> list[str]:
        """Return the hosts that might still pass Nova's filters, the best first."""
        ranking, stale = self._ranking, self._offers.outdated
        count, tie_break = ranking.scale.host_rules, ranking.context.request.tie_break
        may_retry = self._further_options < (ENOUGH_OPTIONS if self.passed else MAX_OPTIONS)
        keys = {}
        for host in self._offers.hosts:
            if host in self.passed or host in self.rejected or host in self._given_up:
                continue
            costs, failures = ranking.standing(host).costs, self._failures.get(host, 0)
            if (
                costs is not None
                and (may_retry or not failures)
                and (outdated or host not in stale)
            ):
                keys[host] = costs[:count], host in stale, failures, tie_break(host)
        return sorted(keys, key=keys.__getitem__)

    def _unproven(self) -> list[str]:
        """A rack's room counts only hosts that pass, so all are screened before one is chosen."""
        ranking, context = self._ranking, self._ranking.context
        request = context.request
        is_groups_first = request.server_group.exists and not request.peer_hosts
        picks_a_rack = context.is_first_server and (len(request.servers) > 1 or is_groups_first)
        if self.is_in_trouble or not (picks_a_rack and context.shares_rack()):
            return []
        waiting = self._waiting(outdated=False)
        return [host for host in waiting if context.room(ranking.fleet.hosts[host], 1)]

    def _contenders(self) -> list[str]:
        """Return the next batch of the hosts that might beat the best that has passed."""
        if self.is_in_trouble or (len(self.passed) >= self.max_hosts and not self.screens_all):
            return []
        healthy = [best for best in self.passed.values() if not best.option.host.fails_builds]
        has_enough = len(healthy) >= self._nova.subset_size
        leader = min(healthy, key=lambda best: best.costs) if has_enough else None
        return self._batch(self._waiting(), leader)

    def _batch(self, waiting: list[str], leader: Judged | None) -> list[str]:
        ranking, scale = self._ranking, self._ranking.scale
        if not waiting or self.screens_all:
            return waiting
        costs = {host: (ranking.standing(host).costs or ())[: scale.decisive] for host in waiting}
        to_beat = leader.costs[: scale.decisive] if leader else costs[waiting[0]]
        tied = sum(own <= to_beat for own in costs.values())
        few = max(self._batch_size // 4, 1)
        if not scale.rules_decide:
            # Nova's weighers decide among the hosts that tie so far, so it must see them all.
            return waiting[: min(tied if leader else max(tied, few), self.max_hosts)]
        if not leader:
            # Where many hosts tie, a random few dozen will do, which also spreads racers.
            return waiting[: max(min(tied, self._batch_size), few)]
        leading_host = leader.option.host.uuid
        # A host that has lost a race is not worth reading again while another is about as good.
        better = [
            host
            for host in waiting
            if costs[host] < to_beat
            if not (host in self._offers.outdated and self._is_near(leading_host, host))
        ]
        return better[: self._batch_size] or self._second_choices(waiting, leading_host)

    def _second_choices(self, waiting: list[str], best_host: str) -> list[str]:
        """A server that has lost a race draws its next host by lot, so it needs enough hosts."""
        if not self.lost_claims or len(self.passed) >= FIRST_HOSTS // 2:
            return []
        fresh = (host for host in waiting if host not in self._offers.outdated)
        near = (host for host in fresh if self._is_near(host, best_host))
        return list(itertools.islice(near, FIRST_HOSTS - len(self.passed)))

    def _is_near(self, host: str, best_host: str) -> bool:
        """After a lost race, say whether a server may as well take this host as the best one."""
        ranking, hosts = self._ranking, self._ranking.fleet.hosts
        own, best = (self.passed.get(uuid) or ranking.standing(uuid) for uuid in (host, best_host))
        breaks_a_host = hosts[host].is_whole and not hosts[best_host].is_whole
        is_near = ranking.scale.is_near(own.costs or (), best.costs or (), self.lost_claims)
        return is_near and not (breaks_a_host or hosts[host].fails_builds)

    def _lacks_alternates(self, ranked: Sequence[Ranked], includes_choice: bool) -> bool:
        """Nova takes each server's alternates from the hosts of the same cell."""
        if self.is_in_trouble or self._hosts_tried >= self.max_hosts:
            return False
        hosts = [entry.best.option.host for entry in ranked]
        chosen = {h.uuid: h.cell for h in (hosts[:1] if includes_choice else self._ranking.placed)}
        cells = [host.cell for host in hosts if not (host.uuid in chosen or host.fails_builds)]
        return any(cells.count(cell) < self._nova.max_attempts - 1 for cell in set(chosen.values()))

    def _screen(self, hosts: list[str]) -> None:
        """Run Nova's filters over the best options that each host has left."""
        ranking = self._ranking
        lists_all = self.screens_all and ranking.context.is_first_server
        shown = {host: self._next_options(host, lists_all) for host in hosts}
        candidates = {host: [judged.option.candidate for judged in shown[host]] for host in shown}
        every = itertools.chain.from_iterable(candidates.values())
        if self._offers.check_stacking(self._placement, every):
            return
        if len(hosts) >= self._batch_size // 4:
            self._batch_size *= GROWTH
        self._hosts_tried += len(hosts)
        left = self._nova.filter({host: some for host, some in candidates.items() if some})
        for host, options in shown.items():
            if best := self._best_of(host, options, left.get(host, ())):
                self.passed[host] = best
                self._failing.discard(host)
                if lists_all:
                    ranking.reject(
                        host, [o for o in options if o.option.candidate not in left[host]]
                    )
            elif host in left:
                self._move_on(host, options)
            elif options:
                self.rejected.add(host)
            else:
                self.give_up(host)
        LOG.debug("Screened %d hosts, and %d have passed so far.", len(hosts), len(self.passed))

    def _next_options(self, host: str, lists_all: bool) -> list[Judged]:
        ranking, context = self._ranking, self._ranking.context
        failures = self._failures.get(host, 0)
        if failures and self._further_options >= MAX_OPTIONS:
            return []
        if lists_all and len(context.groups) == 1 and not context.asks_for_companions():
            ranking.add_options(host, MAX_LISTED_DEVICES)
        safe = [judged for judged in ranking.options(host) if not judged.refusal]
        # A plain server goes through the filters with just the candidates of Nova's query.
        if not (lists_all and not failures) and (context.groups or self._offers.folded_classes):
            safe = safe[: FIRST_OPTIONS * GROWTH**failures]
            # At first the filters see only the options that tie for best.
            safe = [judged for judged in safe if failures or judged.costs == safe[0].costs]
        self._further_options += len(safe) if failures else 0
        return safe

    def _best_of(self, host: str, shown: list[Judged], left: Sequence[Candidate]) -> Judged | None:
        known = {id(judged.option.candidate): judged for judged in shown}
        # A site's filter may return candidates of its own making.
        options = (known.get(id(kept)) or self._ranking.judge.judge(host, kept) for kept in left)
        safe = (judged for judged in options if not judged.refusal)
        return min(safe, key=lambda judged: judged.costs, default=None)

    def _move_on(self, host: str, rejected: list[Judged]) -> None:
        """Where the filters only confirm that the host has no room, try just its likely options."""
        ranking = self._ranking
        failures = self._failures[host] = self._failures.get(host, 0) + 1
        ranking.reject(host, rejected)
        if any(judged.option.build.outlook is not Outlook.NO_ROOM for judged in rejected):
            ranking.add_options(host, FIRST_OPTIONS * GROWTH**failures)
        elif failures > 1:
            self.give_up(host)
        if not ranking.options(host):
            self.give_up(host)

    def _in_order(self) -> list[Ranked]:
        """Return the hosts that have passed in Nova's order, but for what it may not overturn."""
        context, scale, passed = self._ranking.context, self._ranking.scale, self.passed
        # A plain server has too many hosts to weigh them all again because one has gone.
        is_weighed = passed.keys() <= self._weighed.keys()
        if passed and not (
            is_weighed and (len(passed) == len(self._weighed) or not context.groups)
        ):
            self._weighed = self._weigh()
        order = self._weighed.items()
        ranked = [Ranked(host, passed[host], weight) for host, weight in order if host in passed]
        ranked.sort(key=lambda entry: entry.best.costs[: scale.absolute])
        if self.lost_claims and ranked and scale.rules_decide:
            # Whoever else lost that race has the same second choice, so draw one that is as good.
            near = [ranked[0], *(e for e in ranked[1:] if self._is_near(e.host, ranked[0].host))]
            lots = {context.request.tie_break(f"{self.lost_claims}{e.host}"): e for e in near}
            ranked.insert(0, ranked.pop(ranked.index(lots[min(lots)])))
        return ranked

    def _weigh(self) -> Weighed:
        """Installers raise host_subset_size, so let it pick only among hosts that rank equally."""
        ranking, size = self._ranking, self._nova.subset_size
        hosts = [best.option.host for best in self.passed.values()]
        ours = ranking.scale.weights([(b.option.host, b.costs) for b in self.passed.values()])
        order = self._nova.weigh(hosts, ours)
        if size <= 1 or len(order) <= 1:
            return order
        totals = weights.totals(hosts, ours)
        by_weight = sorted(order, key=lambda host: -(order[host] or 0))
        equals = [host for host in by_weight[:size] if totals[host] == totals[by_weight[0]]]
        if (picked := next(iter(order))) not in equals:
            picked = min(equals, key=ranking.context.request.tie_break)
        return {host: order[host] for host in (picked, *by_weight)}
