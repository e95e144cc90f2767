"""A request that we steer: we give Nova its candidates, their order, and another try."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Callable, Sequence

from accel_sched.engine import decision
from accel_sched.engine.claims import Claims, Result
from accel_sched.engine.context import Context, Weighed
from accel_sched.engine.decision import Decision
from accel_sched.engine.hosts import Host
from accel_sched.engine.marking import Marker
from accel_sched.engine.question import AskNova
from accel_sched.engine.rounds import Rounds
from accel_sched.engine.scheduling import Scheduling, SortHosts
from accel_sched.engine.search import Search
from accel_sched.errors import ServiceError
from accel_sched.model.identifiers import Ident
from accel_sched.model.providers import Candidate, Reply
from accel_sched.model.query import CandidateQuery
from accel_sched.model.request import Loading

# For each server. Someone wins every race, so this many racers can fill one host.
MAX_RETRIES = 32
# For each request: failed claims for which placement then shows no cause. Past either limit, a
# host gets one claim, as in stock Nova.
MAX_UNEXPLAINED = 4
MAX_UNEXPLAINED_ON_A_HOST = 2

_NO_MARK = (
    "Placement did not take a region's mark: {}. Servers go ahead, but a load may be repeated, "
    "or happen under another server. Check the roles of the user in [placement]."
)
_NO_RELEASE = "A failed claim may still be held in placement, and could not be released: {}."


class Steering(Scheduling):
    def __init__(self, context: Context) -> None:
        super().__init__(context, random.shuffle)
        self._search = Search(context.placement, self.plan)
        self._rounds = Rounds(context, self.ranking, self._search)
        marker = None
        if context.settings.mark_regions:
            marker = Marker(context.placement, self.plan, _warner(context, _NO_MARK))
        self._claims = Claims(
            context.placement, self.plan.fleet, marker, _warner(context, _NO_RELEASE)
        )
        self._sort_hosts: SortHosts = lambda hosts, _: hosts
        # The hosts as Nova is trying them for the current server, and how many it has tried.
        self._queue: list[Host] = []
        self._place = 0
        self._given_up: list[Host] = []
        self._result = Result.WON
        # The host of each failed claim for which placement then showed no cause.
        self._unexplained: list[str] = []

    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply:
        context, traits = self.context, {}
        if context.settings.warm_first:
            traits = {
                group.suffix: found
                for group in self.plan.request.groups
                if group.function and group.function.loading is not Loading.PREPROGRAMMED
                if (found := context.traits.of_warm_regions(group.function))
            }
        fold, warm_may_do = context.settings.fold_groups, context.is_free_to_go_anywhere
        reply = self._search.ask(query, ask_nova, fold, traits, warm_may_do)
        self.placement_answered = self._search.answered
        return reply

    def sort(self, hosts: list[Host], index: int, sort_hosts: SortHosts) -> list[Host]:
        if not self.ranking.hosts:
            self._rounds.begin(hosts)
        self._sort_hosts = sort_hosts
        # Nova iterates over this very list as it claims, so what we append to it is tried too.
        self._queue = self._best_first(hosts, index)
        self._place = 0
        if self._all_placed:
            self._drop_misleading_alternates()
        return self._queue

    def admit(self, hosts: list[Host]) -> list[Host]:
        return self.admitted(hosts)

    def weigh(self, weigher: str, weighed: Sequence[Weighed]) -> list[float]:
        self.weighed, hosts = weighed, [one.obj for one in weighed]
        return self.ranking.weigh(weigher, hosts, self.context.favoured(hosts))

    def claim(self, server: str, candidate: Candidate, attempt: Callable[[], object]) -> bool:
        host = self._queue[self._place]
        assert host.allocation_candidates[0] is candidate
        self._place += 1
        self._result = self._claims.claim(server, host.uuid, candidate, attempt)
        return self._result is Result.WON

    def follow_claim(self, server: str, candidate: Candidate, won: bool) -> None:
        host = self._queue[self._place - 1]
        if won:
            self._take(server, host, candidate)
        else:
            self.lost_claims += 1
            self._requeue(host, candidate)

    def some_region_holds(self, functions: frozenset[Ident]) -> bool:
        return self.context.traits.some_region_holds(functions)

    def finish(self, succeeded: bool) -> list[Decision]:
        decisions = super().finish(succeeded)
        if succeeded:
            return decisions
        self._claims.abandon()
        if self.ranking.hosts and self.refuses_flavor:
            return [dataclasses.replace(one, cause=decision.MALFORMED) for one in decisions]
        if self.all_unsafe and decisions[0].cause == decision.FILTERED:
            return [dataclasses.replace(one, cause=decision.UNSAFE) for one in decisions]
        return decisions

    @property
    def _all_placed(self) -> bool:
        return len(self.placed) == len(self.context.servers)

    def _sort(self, hosts: list[Host], index: int) -> list[Host]:
        self.weighed = ()
        ordered = self._sort_hosts([host for host in hosts if host not in self._given_up], index)
        # Nova skips its filters for a forced host, but nobody forced the region.
        ordered = [host for host in self.admitted(ordered) if host.allocation_candidates]
        self.ranking.put_best_first(ordered)
        return ordered

    def _best_first(self, hosts: list[Host], index: int) -> list[Host]:
        ordered = self._sort(hosts, index)
        while not self.refuses_flavor and self._rounds.learn_more(ordered, self._all_placed):
            # Some filters run only for a request's first server, and these hosts may be new.
            ordered = self._sort(self._rounds.offer_all(), 0)
        return ordered

    def _take(self, server: str, host: Host, candidate: Candidate) -> None:
        untried = self._queue[self._place :]
        self.placed.append(self.decide(server, host, candidate, untried))
        self.ranking.take(host, candidate)
        if self._search.folded:
            self._rounds.offer(host)
        # Nova has left its loop, and takes the next server's hosts and the alternates from here.
        # It filters them again only for a further server.
        self._queue[:] = [host, *untried, *(() if self._all_placed else self._given_up)]
        self._given_up, self.lost_claims = [], 0
        if self._all_placed:
            self._drop_misleading_alternates()

    def _requeue(self, host: Host, lost: Candidate) -> None:
        """Learn what the host has now, and let Nova's filters and weighers order the hosts anew."""
        untried = self._queue[self._place :]
        has_choice = bool(self.plan.groups) or len(lost["allocations"]) > 1
        may_retry = self.lost_claims <= MAX_RETRIES and len(self._unexplained) < MAX_UNEXPLAINED
        if has_choice and may_retry and self._is_worth_another_try(host, lost):
            self._queue[self._place :] = self._best_first([host, *untried], 0)
            return
        self._given_up.append(host)
        if not untried:
            self._queue += self._best_first([], 0)

    def _is_worth_another_try(self, host: Host, lost: Candidate) -> bool:
        if self._result is Result.UNKNOWN:
            return False
        as_judged = self.plan.fits(lost)
        try:
            self._rounds.refresh(host)
        except ServiceError:
            return False
        is_still_free = host.allocation_candidates and self.plan.fleet.has_room_for(lost)
        if is_still_free and self.plan.fits(lost) == as_judged:  # Contention, or trouble.
            self._unexplained.append(host.uuid)
            return self._unexplained.count(host.uuid) <= MAX_UNEXPLAINED_ON_A_HOST
        self._rounds.note_race()
        return True

    def _drop_misleading_alternates(self) -> None:
        """The conductor claims an alternate without us, so its load would keep the old mark."""
        if self.context.settings.refuses and self.plan.groups:
            self._queue[:] = [host for host in self._queue if not self._would_mislead(host)]

    def _would_mislead(self, host: Host) -> bool:
        fits = (fit for one in host.allocation_candidates[:1] for _, fit in self.plan.fits(one))
        return any(
            f.changes_marks and f.region and f.region.shared and f.region.marks for f in fits
        )


def _warner(context: Context, template: str) -> Callable[[str], None]:
    return lambda cause: context.warn(template, template.format(cause))
