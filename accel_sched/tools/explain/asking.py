"""Placement's candidates for a query, found as the scheduler finds them."""

from __future__ import annotations

import dataclasses

from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.fleet.candidates import Reply
from accel_sched.schedule import inquiry
from accel_sched.schedule.inquiry import Inquiry
from accel_sched.schedule.state import RequestState
from accel_sched.tools.explain import no_match
from accel_sched.tools.query import Query


class Candidates:
    def __init__(
        self, placement: SchedulingPlacement, state: RequestState, asked: Query, limit: int
    ) -> None:
        self._placement = placement
        self._state = state
        self._asked = asked
        self._query = asked.candidate_query().setting("limit", limit)
        self._inquiry = Inquiry(state, placement, self._query, self._ask_as_nova_would)

    def find(self) -> bool:
        """Return whether there are any. Raise HttpError if placement refuses the query."""
        self._inquiry.begin()
        while not self.check() and self._inquiry.try_harder():
            pass
        return self.check()

    def check(self) -> bool:
        """Drop the options that placement's max_unit forbids. Return whether any is left."""
        state = self._state
        while True:
            candidates = [j.option.candidate for host in state.offers for j in state.options(host)]
            if not inquiry.check_stacking(state, self._placement, candidates):
                return bool(candidates)

    def why_none(self) -> list[str]:
        pools = self._inquiry.fold.pools
        if self._state.offers:
            counts = (
                f"{len(pool.suffixes)} times {no_match.amounts(pool.amounts)}" for pool in pools
            )
            return [f"no host with room for the server has {' and '.join(counts)} free"]
        repeats = {suffix for pool in pools for suffix in pool.suffixes[1:]}
        groups = [group for group in self._asked.groups if group.suffix not in repeats]
        return no_match.causes(self._placement, dataclasses.replace(self._asked, groups=groups))

    def _ask_as_nova_would(self) -> Reply:
        reply = self._placement.candidates(dict(self._query.params), self._query.limit)
        return Reply(reply["allocation_requests"], reply["provider_summaries"])
