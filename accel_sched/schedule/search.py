"""Learning just enough from placement and Nova that more would not change the decision."""

from __future__ import annotations

import collections
import itertools
import sys

from accel_sched.fleet.candidates import Candidate
from accel_sched.request.accelerators import Loading
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.affinity_room import AFFINITY
from accel_sched.rules.base import Option
from accel_sched.rules.one_rack import OneRack
from accel_sched.rules.soft_policy import SOFT_AFFINITY, SOFT_ANTI_AFFINITY
from accel_sched.rules.warmth import Warmth
from accel_sched.schedule import choice, subsets, weights
from accel_sched.schedule.confirmation import NO_RECORD, Confirmer
from accel_sched.schedule.decision import Decision
from accel_sched.schedule.inquiry import Inquiry, Reach
from accel_sched.schedule.overlap import Overlap
from accel_sched.schedule.retries import MAX_RENEWALS, Retries
from accel_sched.schedule.screening import Screening
from accel_sched.schedule.services import AskNova, Services
from accel_sched.schedule.state import RequestState

# While some host passes, Nova gets no more hosts than its own limit allows, or than this.
ENOUGH_HOSTS = 1000
# After this many lost claims for one server, no further host is loaded.
MAX_LOST_CLAIMS = 100


class Search:
    def __init__(self, state: RequestState, services: Services, is_repeat: bool = False) -> None:
        self._state = state
        self._services = services
        # Nova asks a second question for a server with pinned CPUs, so there may be two.
        self._inquiries: list[Inquiry] = []
        self._screening = Screening(state, services.nova, services.placement)
        self._retries = Retries(state, services.placement)
        self.confirmer = Confirmer(
            services.placement,
            services.read_record,
            state.vocabulary,
            state.request.function_of,
            services.warner(NO_RECORD),
            state.reads_marks,
            # A region is asked about again after its claim, if another server has changed it.
            len(state.request.groups) * (2 * len(state.servers) + services.nova.max_attempts),
        )
        self.overlap = Overlap(state, services, recalls=not is_repeat)
        self._has_counted_shape = is_repeat
        self._has_asked_again = False
        state.nova_order = {}

    def ask(self, query: CandidateQuery, ask_nova: AskNova) -> None:
        state = self._state
        inquiry = Inquiry(state, self._services.placement, query, ask_nova)
        self._inquiries.append(inquiry)
        inquiry.begin(self._warm_traits(query))
        while not self._has_any_option() and (inquiry.widen(Reach.WHOLE) or inquiry.try_harder()):
            pass
        if 0 < len(state.offers) < self._services.nova.max_attempts and len(state.servers) == 1:
            inquiry.widen(Reach.SAMPLE)  # Nova then loads the alternates with the warm hosts.
        state.max_hosts += max(query.limit or sys.maxsize, ENOUGH_HOSTS if state.groups else 0)
        self._find_problems()

    def leading_candidates(self) -> dict[str, Candidate]:
        """Return the hosts for Nova to load first, each with its best candidate."""
        state = self._state
        leading = [] if state.refuses_flavor else self._screening.leading_hosts()
        hosts = list(filter(state.options, leading))
        # With no safe host, Nova still needs one to go on to where we can look further.
        hosts = hosts or list(itertools.islice(filter(state.options, state.offers), 1))
        return {host: state.options(host)[0].option.candidate for host in hosts}

    def decide(self, wants_alternates: bool) -> Decision:
        """Each step that this repeats is bounded."""
        if self._state.lost_claims > MAX_RENEWALS and self._state.passed:
            # Placement is in trouble, so go down the hosts that are left, as stock Nova does.
            while self._confirm(made := choice.choose(self._state)):
                pass
            return made
        while True:
            self._survey()
            self.overlap.look_ahead()
            self._weigh()
            made = choice.choose(self._state)
            if not (
                self._look_for_better(made) or (wants_alternates and self._add_alternates(made))
            ):
                return made

    def note_lost_claim(self, option: Option, may_retry: bool) -> None:
        state = self._state
        state.lost_claims += 1
        del state.passed[option.host.uuid]
        if not (may_retry and self._retries.note_lost_claim(option)):
            self._screening.give_up(option.host.uuid)
        elif state.lost_claims == 2 and any(fit.warm for fit in option.fits):
            # Racers use up the few warm regions. One question shows which are left, where trying
            # each in turn would take four calls.
            for inquiry in self._inquiries:
                inquiry.ask_again()
            self._retries.note_fresh_reply()

    def note_giving_way(self, host: str) -> None:
        self._state.lost_claims += 1
        self.give_up(host)

    def give_up(self, host: str) -> None:
        self._state.passed.pop(host, None)
        self._screening.give_up(host)

    def reopen(self, host: str) -> None:
        """The host has been read again, so it is to be judged, filtered and weighed afresh."""
        self._state.reopen(host)
        self._state.nova_order = {}
        self._screening.reopen(host)

    @property
    def has_lost_race(self) -> bool:
        return self._retries.has_raced

    def take(self, option: Option) -> None:
        self._state.take(option)
        self._screening = Screening(self._state, self._services.nova, self._services.placement)

    def remember(self, succeeded: bool) -> None:
        """Add the request to the worker's history."""
        state = self._state
        self._count_shape()
        if succeeded:
            asked = [group.function.functions for group in state.groups if group.function]
            ids = sorted({function.id for functions in asked for function in functions})
            for function_id in ids * len(state.servers):
                state.history.demand.record(function_id)

    def _count_shape(self) -> None:
        if not self._has_counted_shape:
            self._has_counted_shape = True
            self._state.remember_shape()

    def _survey(self) -> None:
        """Load every host, if the rules cannot rank them from placement's reply."""
        state = self._state
        if state.refuses_flavor or not state.needs_every_host:
            return
        if unloaded := state.offers.keys() - state.loaded.keys() - state.rejected_hosts:
            self._screening.load(unloaded)
            self._count_shape()

    def _has_any_option(self) -> bool:
        state = self._state
        # The first option to be judged must find the shape counted. The tracker's classes, and so
        # its shapes, are known only once the hosts are loaded.
        if state.offers and not state.asks_tracker:
            self._count_shape()
        standings = map(state.standing, state.offers)
        return any(standing.costs is not None or standing.refusals for standing in standings)

    def _warm_traits(self, query: CandidateQuery) -> list[str]:
        """Return none unless the fleet is large, and a warm host is sure to beat a cold one."""
        state = self._state
        functions = {group.function for group in state.groups}
        function = functions.pop() if len(functions) == 1 else None
        if not function or function.loading is Loading.PREPROGRAMMED or query.values("in_tree"):
            return []
        has_group = state.server_group.policy in (AFFINITY, SOFT_AFFINITY, SOFT_ANTI_AFFINITY)
        is_sure = weights.count_decisive_rules(state) > self._warmth_index()
        is_sure &= not (has_group or state.topology)
        if is_sure and state.history.replies.is_large(state.request.classes):
            return self._services.traits.of_warm_regions(function)
        return []

    def _warmth_index(self) -> int:
        return next(i for i, rule in enumerate(self._state.rules) if isinstance(rule, Warmth))

    def _find_problems(self) -> None:
        state, is_held = self._state, self._services.traits.some_region_holds
        regions = (device.region for device in state.fleet.accelerators() if device.region)
        state.problems = state.request.all_problems(regions, is_held)

    def _weigh(self) -> None:
        state = self._state
        weighed, passed = (state.nova_order or {}).keys(), state.passed.keys()
        # A plain server has too many hosts to weigh them all again because one has gone.
        if passed != weighed and (state.groups or not passed <= weighed):
            ours = weights.of_hosts(
                state, {host: best.costs for host, best in state.passed.items()}
            )
            order = self._services.nova.weigh(passed, ours) if passed else {}
            state.nova_order = subsets.among_equals(state, order, self._services.nova.subset_size)

    def _look_for_better(self, made: Decision) -> bool:
        """Return whether anything was learned that may change the decision."""
        state, screening = self._state, self._screening
        if state.refuses_flavor or state.all_placed or state.lost_claims >= MAX_LOST_CLAIMS:
            return False
        if self._count_room_in_racks():
            return True
        leader = screening.leader()
        if contenders := screening.contenders(screening.waiting(), leader):
            if contenders[0] in state.outdated:
                self._renew(contenders[0])
            else:
                screening.advance(contenders)
            return True
        if any(inquiry.reach < Reach.WHOLE for inquiry in self._inquiries):
            is_warm = leader and not any(state.passed[leader].costs[: self._warmth_index() + 1])
            if not is_warm:
                return self._widen(Reach.WHOLE)
        if self._confirm(made):
            return True
        return not made.ranking and self._look_before_refusing()

    def _count_room_in_racks(self) -> bool:
        """A rack's room counts only hosts that pass Nova's filters, and that no racer has taken."""
        state = self._state
        if not any(isinstance(rule, OneRack) for rule in state.rules):
            return False
        if lost := self._retries.hosts_that_lost():
            self._renew(lost[0])
            return True
        is_groups_first = state.server_group.exists and not state.peer_hosts
        picks_a_rack = not state.placed and (len(state.servers) > 1 or is_groups_first)
        if picks_a_rack and (unproven := self._screening.unproven()):
            self._screening.screen(unproven)
            return True
        return False

    def _renew(self, host: str) -> None:
        if not self._retries.renew(host):
            self._screening.give_up(host)

    def _confirm(self, made: Decision) -> bool:
        return self.confirmer.check(self._state, made.ranking[0] if made.ranking else None)

    def _look_before_refusing(self) -> bool:
        if self._retries.has_raced and not self._has_asked_again:  # The first reply is old by now.
            self._has_asked_again = True
            for inquiry in self._inquiries:
                inquiry.ask_again()
            return True
        is_placement_well = not self._retries.unexplained
        return is_placement_well and any(inquiry.try_harder() for inquiry in self._inquiries)

    def _add_alternates(self, made: Decision) -> bool:
        """Nova takes each server's alternates from the hosts of the same cell."""
        state, screening = self._state, self._screening
        has_done_enough = (
            screening.hosts_tried >= state.max_hosts or state.lost_claims >= MAX_LOST_CLAIMS
        )
        if state.refuses_flavor or has_done_enough:
            return False
        wanted = self._services.nova.max_attempts - 1
        chosen = set(state.placed if state.all_placed else [o.host.uuid for o in made.ranking[:1]])
        others = map(state.facts, state.passed.keys() - chosen)
        cells = collections.Counter(facts.cell for facts in others if not facts.fails_builds)
        if all(cells[state.facts(host).cell] >= wanted for host in chosen):
            return False
        if hosts := screening.leading_hosts():
            screening.screen(hosts)
            return True
        return self._widen(Reach.SAMPLE) or self._widen(Reach.WHOLE)

    def _widen(self, reach: Reach) -> bool:
        widened = [inquiry.widen(reach) for inquiry in self._inquiries]
        return any(widened)
