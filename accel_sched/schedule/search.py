"""Rank first, and load few.

Half of Nova's time goes to loading and filtering hosts that cannot win. So the rules rank the whole
fleet from placement's reply, and Nova gets the leading hosts. It gets more whenever too few pass
its filters, or a host that is still waiting might win.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence

from accel_sched.errors import ServiceError
from accel_sched.fleet.candidates import Candidate
from accel_sched.request.accelerators import Loading
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.affinity_room import AFFINITY
from accel_sched.rules.base import Option
from accel_sched.rules.soft_policy import SOFT_AFFINITY, SOFT_ANTI_AFFINITY
from accel_sched.rules.warmth import Warmth
from accel_sched.schedule import choice, inquiry, options, weights
from accel_sched.schedule.decision import Decision
from accel_sched.schedule.inquiry import Inquiry, Reach
from accel_sched.schedule.options import Judged
from accel_sched.schedule.services import AskNova, Services
from accel_sched.schedule.state import RequestState

# Nova gets this many hosts at first, and four times as many each further time.
FIRST_HOSTS = 32
GROWTH = 4
# While some host passes, no more hosts are tried than Nova's own limit allows, or than this.
ENOUGH_HOSTS = 1000
# Nova's PCI and NUMA filters take milliseconds for each candidate, so a host starts with few.
FIRST_OPTIONS = 2
# For one server, this many further options are tried while some host passes, and while none does.
ENOUGH_OPTIONS = 1000
MAX_OPTIONS = 5000
# Someone wins every race, so a server may read a host again this often.
MAX_RENEWALS = 32
# A failed claim for which placement then shows no cause is retried 4 times in a request, and
# twice on one host at most. After that each host gets one claim, as in stock Nova.
MAX_UNEXPLAINED = 4
MAX_UNEXPLAINED_ON_A_HOST = 2


class Search:
    def __init__(self, state: RequestState, services: Services) -> None:
        self._state = state
        self._services = services
        # Nova asks a second question for a server with pinned CPUs, so there may be two.
        self._inquiries: list[Inquiry] = []
        self._profile_may_be_stale = services.resolve_afresh is not None
        self._has_counted_shape = False
        self._has_raced = False
        self._has_asked_again = False
        # Each host has the option whose claim it lost, until the host is read again.
        self._lost: dict[str, Option] = {}
        self._unexplained: list[str] = []
        state.nova_order = {}
        self.begin_server()

    def begin_server(self) -> None:
        self._batch_size = FIRST_HOSTS
        # Each host has the number of times that its options have failed Nova's filters.
        self._failures: collections.Counter[str] = collections.Counter()
        self._further_options = 0
        self._renewals = 0
        self._given_up: set[str] = set()

    def ask(self, query: CandidateQuery, ask_nova: AskNova) -> None:
        state = self._state
        asked = Inquiry(state, self._services.placement, query, ask_nova)
        self._inquiries.append(asked)
        asked.begin(self._warm_traits(query))
        if state.offers:
            self.count_shape()
        while not self._has_any_option() and (asked.widen(Reach.WHOLE) or asked.try_harder()):
            self.count_shape()
        self._find_problems()

    def leading_candidates(self) -> dict[str, Candidate]:
        """Return the hosts for Nova to load first, each with its best candidate."""
        state = self._state
        hosts = self._next_batch(self._waiting(), [])
        # With no safe host, Nova still needs one to go on to where we can look further.
        usable = (host for host in state.offers if state.options(host))
        hosts = hosts or list(itertools.islice(usable, 1))
        return {host: state.options(host)[0].option.candidate for host in hosts}

    def decide(self, wants_alternates: bool) -> Decision:
        """Every step that this repeats is bounded."""
        while True:
            self._weigh()
            made = choice.choose(self._state)
            if not (
                self._look_for_better(made) or (wants_alternates and self._add_alternates(made))
            ):
                return made

    def note_lost_claim(self, option: Option, may_retry: bool) -> None:
        """The host is read again only if it would still be the choice."""
        state, host = self._state, option.host.uuid
        state.lost_claims += 1
        state.passed.pop(host, None)
        has_choice = bool(state.groups) or len(option.candidate["allocations"]) > 1
        if may_retry and has_choice:
            self._lost[host] = option
            state.outdated.add(host)
        else:
            self._given_up.add(host)

    def count_shape(self) -> None:
        """Packing is to keep room for a request like this, even if this one finds no host."""
        if not self._has_counted_shape:
            self._has_counted_shape = True
            state = self._state
            # Until a reply shows otherwise, a custom class is taken for an accelerator.
            groups = state.groups if state.offers else state.request.groups
            devices = sorted(amount for group in groups for amount in group.amounts)
            state.history.shapes.record(state.size._replace(devices=tuple(devices)))

    def _warm_traits(self, query: CandidateQuery) -> list[str]:
        """Return none unless the fleet is large, and a warm host is sure to beat a cold one."""
        state = self._state
        functions = {group.function for group in state.groups}
        function = functions.pop() if len(functions) == 1 else None
        if not function or function.loading is Loading.PREPROGRAMMED or query.values("in_tree"):
            return []
        has_group = state.server_group.policy in (AFFINITY, SOFT_AFFINITY, SOFT_ANTI_AFFINITY)
        is_sure = weights.count_decisive_rules(state) > self._warmth_index() and not has_group
        if is_sure and state.history.replies.is_large(state.request.classes):
            return self._services.traits.of_warm_regions(function)
        return []

    def _warmth_index(self) -> int:
        return next(i for i, rule in enumerate(self._state.rules) if isinstance(rule, Warmth))

    def _has_any_option(self) -> bool:
        standings = map(self._state.standing, self._state.offers)
        return any(one.costs is not None or one.refusals for one in standings)

    def _find_problems(self) -> None:
        state = self._state
        regions = (device.region for device in state.fleet.accelerators() if device.region)
        state.problems = state.request.all_problems(
            regions, self._services.traits.some_region_holds
        )

    def _weigh(self) -> None:
        state = self._state
        weighed, passed = (state.nova_order or {}).keys(), state.passed.keys()
        # A plain server has too many hosts to weigh them all again because one has gone.
        if passed != weighed and (state.groups or not passed <= weighed):
            ours = weights.of_hosts(state, {host: one.costs for host, one in state.passed.items()})
            state.nova_order = self._services.nova.weigh(passed, ours) if passed else {}

    def _look_for_better(self, made: Decision) -> bool:
        """Return whether anything was learned that may change the decision."""
        state = self._state
        if state.refuses_flavor:
            return self._reread_profile(None)
        if len(state.placed) == len(state.servers) or state.lost_claims > self._most_hosts():
            return False
        leader = self._leader()
        waiting = self._waiting()
        if contenders := self._contenders(waiting, leader):
            if contenders[0] in state.outdated:
                self._renew(contenders[0])
            else:
                self._filter(self._next_batch(waiting, contenders))
            return True
        if any(one.reach < Reach.WHOLE for one in self._inquiries) and not self._is_warm(leader):
            return sum(one.widen(Reach.WHOLE) for one in self._inquiries) > 0
        if self._reread_profile(made.ranking[0] if made.ranking else None):
            return True
        if made.ranking:
            return False
        if self._has_raced and not self._has_asked_again:  # The first reply is old by now.
            self._has_asked_again = True
            for one in self._inquiries:
                one.ask_again()
            return True
        return not self._unexplained and any(one.try_harder() for one in self._inquiries)

    def _add_alternates(self, made: Decision) -> bool:
        """Nova takes each server's alternates from the hosts of the same cell."""
        state = self._state
        if state.refuses_flavor or len(state.loaded) >= self._most_hosts():
            return False
        is_last = len(state.placed) == len(state.servers)
        chosen = set(state.placed if is_last else [one.host.uuid for one in made.ranking[:1]])
        cells = collections.Counter(
            facts.cell
            for facts in map(state.facts, state.passed.keys() - chosen)
            if not facts.fails_builds
        )
        wanted = self._services.nova.max_attempts - 1
        if all(cells[state.facts(host).cell] >= wanted for host in chosen):
            return False
        if hosts := self._next_batch(self._waiting(), []):
            self._filter(hosts)
            return True
        return sum(one.widen(Reach.SAMPLE) for one in self._inquiries) > 0

    def _most_hosts(self) -> float:
        limits = (one.fold.query.limit for one in self._inquiries)
        return sum(max(limit, ENOUGH_HOSTS) if limit else float("inf") for limit in limits)

    def _leader(self) -> str | None:
        """Return the best host that has passed, unless it is one of too few or fails builds."""
        state = self._state
        healthy = [host for host in state.passed if not state.facts(host).fails_builds]
        if len(healthy) < self._services.nova.subset_size:
            return None
        return min(healthy, key=lambda host: state.passed[host].costs)

    def _is_warm(self, host: str | None) -> bool:
        return bool(host and not any(self._state.passed[host].costs[: self._warmth_index() + 1]))

    def _waiting(self) -> list[str]:
        """Return the hosts that might still pass Nova's filters, the best first."""
        state = self._state
        may_retry = self._further_options < (ENOUGH_OPTIONS if state.passed else MAX_OPTIONS)
        hosts = state.offers.keys() - state.passed.keys() - state.rejected_hosts - self._given_up
        count, keys = weights.count_host_rules(state), {}
        for host in hosts:
            costs, failures = state.standing(host).costs, self._failures.get(host, 0)
            if costs is not None and (may_retry or not failures):
                keys[host] = costs[:count], host in state.outdated, failures, state.tie_break(host)
        return sorted(keys, key=keys.__getitem__)

    def _contenders(self, waiting: list[str], leader: str | None) -> list[str]:
        """Return the waiting hosts that might beat the leader."""
        state = self._state
        if not waiting or len(state.passed) >= self._most_hosts():
            return []
        decisive = weights.count_decisive_rules(state)
        costs = {host: (state.standing(host).costs or ())[:decisive] for host in waiting}
        to_beat = state.passed[leader].costs[:decisive] if leader else costs[waiting[0]]
        if not state.groups or decisive < weights.count_host_rules(state):
            # Nova's weighers decide among the hosts that tie so far, so it must see them all.
            return [host for host in waiting if costs[host] <= to_beat]
        if not leader:
            return waiting[:1]
        return [
            host
            for host in waiting
            if costs[host] < to_beat
            if not (host in self._lost and choice.is_nearly_as_good(state, leader, host))
        ]

    def _next_batch(self, waiting: list[str], contenders: list[str]) -> list[str]:
        """Where many hosts tie, a random few dozen will do, which also spreads racers."""
        state = self._state
        contenders = contenders or self._contenders(waiting, None)
        is_decisive = state.groups and (
            weights.count_decisive_rules(state) >= weights.count_host_rules(state)
        )
        size = max(self._batch_size, 0 if is_decisive else len(contenders))
        usable = [host for host in waiting if host not in state.outdated]
        return usable[: int(min(size, self._most_hosts()))]

    def _filter(self, hosts: list[str]) -> None:
        state, nova = self._state, self._services.nova
        facts = nova.load(hosts)
        state.rejected_hosts.update(host for host in hosts if host not in facts)
        shown: dict[str, list[Judged]] = {}
        for host in filter(facts.__contains__, hosts):
            state.note_facts(host, facts[host])
            if not self._failures.get(host) or self._further_options < MAX_OPTIONS:
                shown[host] = self._next_options(host)
        candidates = {host: [one.option.candidate for one in shown[host]] for host in shown}
        if state.folded_classes:
            every = itertools.chain.from_iterable(candidates.values())
            if inquiry.check_stacking(state, self._services.placement, every):
                return
        self._batch_size *= GROWTH
        left = nova.filter({host: some for host, some in candidates.items() if some})
        for host, judged in shown.items():
            if best := self._best_of(host, judged, left.get(host, ())):
                state.passed[host] = best
            elif host in left:
                self._failures[host] += 1
                state.reject_options(host, judged)
                state.add_options(host, FIRST_OPTIONS * GROWTH ** self._failures[host])
            elif judged:
                state.rejected_hosts.add(host)
            else:
                self._given_up.add(host)

    def _next_options(self, host: str) -> list[Judged]:
        state = self._state
        safe = [one for one in state.options(host) if not one.refusal]
        if failures := self._failures.get(host):
            safe = safe[: FIRST_OPTIONS * GROWTH**failures]
            self._further_options += len(safe)
            return safe
        if not (state.groups or state.folded_classes):
            return safe
        # A worse option must wait until the twins of the best have been tried.
        return [one for one in safe[:FIRST_OPTIONS] if one.costs == safe[0].costs]

    def _best_of(self, host: str, shown: list[Judged], left: Sequence[Candidate]) -> Judged | None:
        """A site's filter may return candidates of its own making."""
        state, known = self._state, {id(one.option.candidate): one for one in shown}
        judged = (
            known.get(id(one)) or options.judge(state, options.option_of(state, host, one))
            for one in left
        )
        safe = (one for one in judged if not one.refusal)
        return min(safe, key=lambda one: one.costs, default=None)

    def _renew(self, host: str) -> None:
        state, lost = self._state, self._lost.pop(host, None)
        self._renewals += 1
        try:
            if self._renewals > MAX_RENEWALS or len(self._unexplained) >= MAX_UNEXPLAINED:
                raise ServiceError("Too many hosts have been read again.")
            inquiry.renew_offers(state, self._services.placement, self._inquiries, host)
        except ServiceError:
            self._given_up.add(host)
            if lost:  # The next server may try it once, as in stock Nova.
                state.outdated.discard(host)
            return
        if not lost:
            return
        is_still_free = bool(state.offers[host]) and state.fleet.has_room_for(lost.candidate)
        if is_still_free and options.option_of(state, host, lost.candidate).fits == lost.fits:
            self._unexplained.append(host)
            if self._unexplained.count(host) > MAX_UNEXPLAINED_ON_A_HOST:
                self._given_up.add(host)
        else:
            self._has_raced = True

    def _reread_profile(self, best: Option | None) -> bool:
        """Profiles are deleted and made again under one name. Return whether this one was.

        That matters before a refusal, before a mark is written, and beside other servers.
        """
        state, resolve = self._state, self._services.resolve_afresh
        if not (resolve and self._profile_may_be_stale):
            return False
        nested = [fit for fit in best.fits if not fit.region.flat] if best else []
        if best and not any(fit.region.busy or fit.changes_marks for fit in nested):
            return False
        self._profile_may_be_stale = False
        fresh = resolve()
        if fresh.groups == state.request.groups:
            return False
        state.change_request(fresh)
        for one in self._inquiries:
            one.widen(Reach.WHOLE)
        self._find_problems()
        return True
