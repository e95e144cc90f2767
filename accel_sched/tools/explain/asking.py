"""Placement's candidates for a query, found as the scheduler finds them."""

from __future__ import annotations

import dataclasses
import itertools

from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.fleet.candidates import Reply
from accel_sched.schedule import inquiry
from accel_sched.schedule.inquiry import Inquiry
from accel_sched.schedule.retries import Retries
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
        self._retries = Retries(state, placement)
        self._was_cut = False
        # These hosts have the devices, but placement was not asked whether the rest fits there.
        self._unasked: set[str] = set()

    def find(self) -> bool:
        """Return whether there are any. Raise HttpError if placement refuses the query."""
        state = self._state
        self._inquiry.begin()
        # The scheduler counts a request's shape before it judges any packing.
        state.history.shapes.record(state.shape)
        # It also tries harder before it refuses a server. Here that must come before the first is
        # placed, because a later reply would not count what the earlier servers took.
        while not self._has_room() and self._inquiry.try_harder():
            pass
        return any(map(state.options, state.offers))

    def check_stacking(self) -> None:
        """Drop the options that placement's max_unit forbids."""
        state = self._state
        while True:
            candidates = [j.option.candidate for host in state.offers for j in state.options(host)]
            if not inquiry.check_stacking(state, self._placement, candidates):
                return

    def notes(self) -> list[str]:
        notes = []
        if self._was_cut and not self._state.groups:
            notes.append(
                "Placement's reply stopped at [scheduler] max_placement_results "
                f"({self._query.limit}), as it does for any server without accelerators."
            )
        if self._unasked:
            notes.append(f"Lower-ranked hosts that were left out: {len(self._unasked)}.")
        return notes

    def why_none(self) -> list[str]:
        pools = self._inquiry.fold.pools
        if self._state.offers and self._inquiry.fold.isolates:
            return [no_match.NOT_ISOLATED]
        if self._state.offers:
            counts = (
                f"{len(pool.suffixes)} times {no_match.amounts(pool.amounts)}" for pool in pools
            )
            return [f"no host with room for the server has {' and '.join(counts)} free"]
        repeats = {suffix for pool in pools for suffix in pool.suffixes[1:]}
        groups = [group for group in self._asked.groups if group.suffix not in repeats]
        return no_match.causes(self._placement, dataclasses.replace(self._asked, groups=groups))

    def _has_room(self) -> bool:
        """Say whether the hosts that are known so far could safely take all the servers."""
        state, needed = self._state, len(self._state.servers)
        self._complete_offers()
        self.check_stacking()
        rooms = itertools.accumulate(state.room(host, needed) for host in state.offers)
        return any(room >= needed for room in rooms)

    def _complete_offers(self) -> None:
        """Where a limit cut off the groups that cannot be folded, ask the best hosts one by one."""
        state = self._state
        costs = {host: state.standing(host).costs for host in state.outdated}
        for host in sorted(costs, key=lambda host: (costs[host] is None, costs[host], host)):
            if not self._retries.renew(host):
                self._unasked.add(host)
                state.renew(host, [])

    def _ask_as_nova_would(self) -> Reply:
        reply = self._placement.candidates(dict(self._query.params), self._query.limit)
        self._was_cut = len(reply["allocation_requests"]) == self._query.limit
        return Reply(reply["allocation_requests"], reply["provider_summaries"])
