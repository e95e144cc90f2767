"""A request's candidates: few at first, and more only when those will not do."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping

from accel_sched.engine import folding
from accel_sched.engine.placement import Placement
from accel_sched.engine.question import FEW_COMBINATIONS, AskNova, Question
from accel_sched.errors import ServiceError
from accel_sched.model.providers import Candidate, Reply
from accel_sched.model.query import CandidateQuery
from accel_sched.policy.plan import Plan

# For a host whose first few combinations Nova's filters have refused, and then four times as many
# each time. They are made for about a thousand candidates at a time, until some host passes.
MANY_COMBINATIONS = 512
COMBINATIONS_A_STEP = 1000
MAX_COMBINATIONS = 20_000
# Hosts that are asked about one by one, where placement's own limit has cut a folded reply.
MAX_INCOMPLETE_HOSTS = 10


class _Shared(Candidate):
    """Nova deep-copies each host's candidates, though nothing writes inside one."""

    def __deepcopy__(self, memo: object) -> Candidate:
        return dict(self)


class Search:
    """Nova asks a second question for a server with pinned CPUs, so there may be two."""

    def __init__(self, placement: Placement, plan: Plan) -> None:
        self._placement = placement
        self._plan = plan
        self._questions: list[Question] = []
        # By host, the most combinations that have been made for it, where more than the usual few.
        self._breadth: dict[str, int] = {}
        # Of those hosts, the ones being tried now, and the ones that have no more.
        self._trying: set[str] = set()
        self._exhausted: set[str] = set()
        self._made = 0
        self._has_completed = False

    @property
    def answered(self) -> bool:
        return any(question.answered for question in self._questions)

    @property
    def only_warm(self) -> bool:
        return any(question.only_warm for question in self._questions)

    @property
    def cut_off(self) -> bool:
        return any(question.cut_off for question in self._questions)

    @property
    def folded(self) -> bool:
        return any(question.fold for question in self._questions)

    def ask(
        self,
        query: CandidateQuery,
        ask_nova: AskNova,
        fold: bool,
        warm_traits: Mapping[str, list[str]],
        warm_may_do: bool,
    ) -> Reply:
        """The reply for Nova, which needs only the hosts: one candidate of each.

        Nova would copy every candidate, and that costs more than all our ranking.
        """
        plan = self._plan
        found = folding.find(query, plan.request.groups) if fold else None
        question = Question(query, ask_nova, found, self._placement, plan)
        self._questions.append(question)
        if warm_traits:
            with contextlib.suppress(ServiceError):  # If placement is down, Nova will say so.
                question.ask_for_warm(warm_traits)
        if not (warm_may_do and _firsts(question)):
            question.ask_in_full()
        firsts = _firsts(question)
        if not firsts and self._complete(question):
            firsts = _firsts(question)
        summaries = plan.fleet.summaries
        trees = {
            uuid: one for uuid, one in summaries.items() if one["root_provider_uuid"] in firsts
        }
        return Reply([_Shared(one) for one in firsts.values()], trees)

    def hosts(self) -> list[str]:
        return list({host: None for question in self._questions for host in question.answers})

    def candidates_of(self, host: str) -> list[Candidate]:
        if host in self._breadth and host not in self._trying:
            return []
        return self._combine(host, self._breadth.get(host, FEW_COMBINATIONS))

    def ask_for_cold(self) -> None:
        for question in self._questions:
            if question.only_warm:
                with contextlib.suppress(ServiceError):
                    question.ask_again(keep=True)

    def ask_again(self) -> None:
        for question in self._questions:
            with contextlib.suppress(ServiceError):
                question.ask_again(keep=False)

    def ask_about(self, host: str) -> None:
        for question in self._questions:
            question.ask_about(host)

    def look_past_the_cut(self) -> bool:
        """Returns whether there may be anything new to try."""
        cut = [question for question in self._questions if question.cut_off]
        for question in cut:
            with contextlib.suppress(ServiceError):
                question.ask_past_the_cut()
        return bool(cut)

    def combine_more(self, emptied: Iterable[str]) -> bool:
        """For hosts with no candidate left, the most promising first. False if none is made."""
        self._trying = set()
        enough = min(self._made + COMBINATIONS_A_STEP, MAX_COMBINATIONS)
        for host in sorted(emptied, key=lambda host: self._breadth.get(host, 0)):
            if self._made < enough and self._may_have_more(host):
                most = self._breadth[host] = 4 * self._breadth.get(host, 0) or MANY_COMBINATIONS
                made = len(self._combine(host, most))
                self._made += made
                self._trying.add(host)
                if made < most // 2:
                    self._exhausted.add(host)
        return bool(self._trying)

    def complete(self) -> bool:
        """Returns whether there may be anything new to try."""
        if self._has_completed:
            return False
        self._has_completed = True
        return sum(map(self._complete, self._questions)) > 0

    def _combine(self, host: str, most: int) -> list[Candidate]:
        return [one for question in self._questions for one in question.candidates_of(host, most)]

    def _may_have_more(self, host: str) -> bool:
        """If even the best of its first few is unsafe, so are all the others."""
        few = () if host in self._exhausted else self._combine(host, FEW_COMBINATIONS)
        return not all(self._plan.verdict(one).unsafe for one in few)

    def _complete(self, question: Question) -> bool:
        """Placement's max_allocation_candidates cuts a reply silently, but not its summaries."""
        incomplete = [
            host
            for host, answers in question.answers.items()
            if question.fold
            and not question.candidates_of(host)
            and question.fold.seems_cut_short(self._plan.fleet, question.query, host, answers)
        ]
        with contextlib.suppress(ServiceError):
            for host in incomplete[:MAX_INCOMPLETE_HOSTS]:
                question.ask_about(host)
        return bool(incomplete)


def _firsts(question: Question) -> dict[str, Candidate]:
    found = ((host, question.candidates_of(host)) for host in question.answers)
    return {host: candidates[0] for host, candidates in found if candidates}
