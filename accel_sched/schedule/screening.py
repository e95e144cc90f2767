"""Rank first, and load few: which hosts go through Nova's filters, and with which options.

Half of Nova's time goes to loading and filtering hosts that cannot win. So the rules rank the whole
fleet from placement's reply, and Nova gets the leading hosts. It gets more whenever too few pass
its filters, or a host that is still waiting might win.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Sequence

from accel_sched.fleet.candidates import Candidate
from accel_sched.request.pci import Outlook
from accel_sched.schedule import choice, inquiry, options, weights
from accel_sched.schedule.options import Judged
from accel_sched.schedule.services import NovaFilters, PlacementReads
from accel_sched.schedule.state import RequestState

# Nova gets this many hosts at first, and four times as many each further time.
FIRST_HOSTS = 32
GROWTH = 4
# Nova's PCI and NUMA filters take milliseconds for each candidate, so a host starts with few.
FIRST_OPTIONS = 2
# This many further options are tried while some host passes, and this many while none does.
ENOUGH_OPTIONS = 1000
MAX_OPTIONS = 5000


class Screening:
    """Each server of a request has its own."""

    def __init__(self, state: RequestState, nova: NovaFilters, placement: PlacementReads) -> None:
        self._state = state
        self._nova = nova
        self._placement = placement
        self._given_up: set[str] = set()
        self.hosts_tried = 0
        self._batch_size = FIRST_HOSTS
        # Each host has the number of times that Nova's filters refused all of its options.
        self._failures: dict[str, int] = collections.defaultdict(int)
        self._further_options = 0
        self._load_size = FIRST_HOSTS

    def leader(self) -> str | None:
        """Return the best healthy host that has passed, once Nova has enough to pick among."""
        state = self._state
        healthy = [host for host in state.passed if not state.facts(host).fails_builds]
        if len(healthy) < self._nova.subset_size:
            return None
        return min(healthy, key=lambda host: state.passed[host].costs)

    def waiting(self, skip_outdated: bool = False) -> list[str]:
        """Return the hosts that might still pass Nova's filters, the best first."""
        state = self._state
        may_retry = self._further_options < (ENOUGH_OPTIONS if state.passed else MAX_OPTIONS)
        hosts = state.offers.keys() - state.passed.keys() - state.rejected_hosts - self._given_up
        if skip_outdated:
            hosts -= state.outdated
        if state.is_plain:  # Nova is to see them all, so they need no order.
            return [host for host in hosts if state.options(host)]
        count, keys = weights.count_host_rules(state), {}
        for host in hosts:
            costs, failures = state.standing(host).costs, self._failures.get(host, 0)
            if costs is not None and (may_retry or not failures):
                keys[host] = costs[:count], host in state.outdated, failures, state.tie_break(host)
        return sorted(keys, key=keys.__getitem__)

    def contenders(self, waiting: list[str], leader: str | None) -> list[str]:
        """Return the waiting hosts that might beat the leader."""
        state = self._state
        if not waiting or len(state.passed) >= state.max_hosts:
            return []
        if not (decisive := weights.count_decisive_rules(state)):
            return waiting
        costs = {host: (state.standing(host).costs or ())[:decisive] for host in waiting}
        to_beat = state.passed[leader].costs[:decisive] if leader else costs[waiting[0]]
        if not weights.rules_decide(state):
            # Nova's weighers decide among the hosts that tie so far, so it must see them all.
            tied = sum(costs[host] <= to_beat for host in waiting)
            return waiting[: tied if leader else max(tied, self._batch_size)]
        if not leader:
            return waiting
        # A host that has lost a race is not worth reading again while another is about as good.
        return [
            host
            for host in waiting
            if costs[host] < to_beat
            if not (host in state.outdated and choice.is_nearly_as_good(state, leader, host))
        ]

    def next_batch(self, contenders: Sequence[str]) -> list[str]:
        """Where many hosts tie, a random few dozen will do, which also spreads racers."""
        state = self._state
        usable = [host for host in contenders if host not in state.outdated]
        return usable[: self._batch_size if weights.rules_decide(state) else state.max_hosts]

    def leading_hosts(self) -> list[str]:
        return self.next_batch(self.contenders(self.waiting(skip_outdated=True), None))

    def unproven(self) -> list[str]:
        """Return the hosts with room that may yet pass Nova's filters, or fail them."""
        state = self._state
        return [host for host in self.waiting(skip_outdated=True) if state.room(host, 1)]

    def give_up(self, host: str) -> None:
        """The host is out for this server, though a later one may try it."""
        self._given_up.add(host)
        self._state.note_failing([host])

    def reopen(self, host: str) -> None:
        self._given_up.discard(host)
        self._failures.pop(host, None)

    def load(self, hosts: Collection[str]) -> list[str]:
        """Return those of the hosts that Nova knows."""
        state, facts = self._state, self._nova.load(hosts)
        state.rejected_hosts.update(host for host in hosts if host not in facts)
        state.note_facts(facts)
        return [host for host in hosts if host in facts]

    def advance(self, contenders: list[str]) -> None:
        """Screen the next batch, or first load it if its NUMA nodes may change which hosts lead."""
        state, batch = self._state, self.next_batch(contenders)
        if state.groups and state.pci_requests and any(h not in state.loaded for h in batch):
            unloaded = [host for host in contenders if host not in state.loaded]
            self.load(unloaded[: max(self._load_size, len(batch))])
            self._load_size *= GROWTH
        else:
            self.screen(batch)

    def screen(self, hosts: list[str]) -> None:
        """Load the hosts, and run Nova's filters over the best options that each has left."""
        state, nova = self._state, self._nova
        shown = {
            host: self._next_options(host)
            for host in self.load(hosts)
            if host not in self._failures or self._further_options < MAX_OPTIONS
        }
        candidates = {host: [one.option.candidate for one in shown[host]] for host in shown}
        every = itertools.chain.from_iterable(candidates.values())
        if state.folded_classes and inquiry.check_stacking(state, self._placement, every):
            return
        if len(hosts) >= self._batch_size:
            self._batch_size *= GROWTH
        self.hosts_tried += len(hosts)
        left = nova.filter({host: some for host, some in candidates.items() if some})
        for host, judged in shown.items():
            if best := self._best_of(host, judged, left.get(host, ())):
                state.passed[host] = best
            elif host in left:
                self._move_on(host, judged)
            else:
                (state.rejected_hosts if judged else self._given_up).add(host)
        out = state.rejected_hosts | self._given_up
        failed = [h for h in hosts if h not in state.passed and (h in out or not state.options(h))]
        state.note_failing(failed, state.passed)

    def _move_on(self, host: str, rejected: list[Judged]) -> None:
        """Where the filters only confirm that the host has no room, try just its likely options."""
        state = self._state
        self._failures[host] += 1
        state.reject_options(host, rejected)
        if any(one.option.build.outlook is not Outlook.NO_ROOM for one in rejected):
            state.add_options(host, self._options_to_show(host))
        elif not state.options(host) or self._failures[host] > 1:
            self._given_up.add(host)

    def _options_to_show(self, host: str) -> int:
        return int(FIRST_OPTIONS * GROWTH ** self._failures.get(host, 0))

    def _next_options(self, host: str) -> list[Judged]:
        state = self._state
        safe = [judged for judged in state.options(host) if not judged.refusal]
        if state.is_plain:
            return safe
        safe = safe[: self._options_to_show(host)]
        if host in self._failures:
            self._further_options += len(safe)
            return safe
        # At first the filters see only the options that tie for best.
        return [judged for judged in safe if judged.costs == safe[0].costs]

    def _best_of(self, host: str, shown: list[Judged], left: Sequence[Candidate]) -> Judged | None:
        best = None
        known = {id(judged.option.candidate): judged for judged in shown}
        for candidate in left:
            judged = known.get(id(candidate))
            if not judged:  # A site's filter may return candidates of its own making.
                judged = options.judge(self._state, options.option_of(self._state, host, candidate))
            if not judged.refusal and (not best or judged.costs < best.costs):
                best = judged
        return best
