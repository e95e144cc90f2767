"""Finding placement's candidates as the scheduler does, or else the reason why there are none."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping

from accel_sched.clients.placement import PlacementClient
from accel_sched.clients.rest import HttpError
from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.commands.shared.query import Query, traits_of
from accel_sched.fleet.candidates import Reply
from accel_sched.request.groups import Group, describe_group
from accel_sched.request.query import CandidateQuery
from accel_sched.schedule import inquiry
from accel_sched.schedule.inquiry import Inquiry
from accel_sched.schedule.retries import Retries
from accel_sched.schedule.state import RequestState

_NOT_ISOLATED = "no host has a separate provider for each group, as group_policy=isolate asks"


class Candidates:
    def __init__(
        self, placement: SchedulingPlacement, state: RequestState, asked: Query, limit: int
    ) -> None:
        self._placement = placement
        self._state = state
        self._asked = asked
        self._query = CandidateQuery(tuple(asked.params().items())).setting("limit", limit)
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
            return [_NOT_ISOLATED]
        if self._state.offers:
            counts = (f"{len(pool.suffixes)} times {_amounts(pool.amounts)}" for pool in pools)
            return [f"no host with room for the server has {' and '.join(counts)} free"]
        repeats = {suffix for pool in pools for suffix in pool.suffixes[1:]}
        groups = [group for group in self._asked.groups if group.suffix not in repeats]
        return _causes(self._placement, dataclasses.replace(self._asked, groups=groups))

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
            if host in state.outdated and not self._retries.renew(host):
                self._unasked.add(host)
                state.renew(host, [])

    def _ask_as_nova_would(self) -> Reply:
        reply = self._placement.find(self._query)
        self._was_cut = len(reply.candidates) == self._query.limit
        return reply


def _causes(placement: PlacementClient, query: Query) -> list[str]:
    """Empty if placement refuses the query for a reason that is no single group's."""
    found = [
        f"{describe_group(group.suffix)}: {cause}"
        for group in query.groups
        for cause in _group_causes(placement, group)
    ]
    if found or _matches(placement, query) is None:
        return found
    if _matches(placement, Query(query.groups, query.group_policy)):
        return [
            f"every host that fits {_fails(trait)}, which Nova itself asks about"
            for trait in query.root_traits
            if not _matches(placement, Query(query.groups, query.group_policy, [trait]))
        ] or ["every host that fits is disabled or lacks COMPUTE_ACCELERATORS"]
    if query.group_policy == "isolate" and _matches(placement, Query(query.groups, "none")):
        return [_NOT_ISOLATED]
    return ["each group has a match by itself, but no one host has room for them all"]


def _group_causes(placement: PlacementClient, group: Group) -> list[str]:
    if not group.resources:
        return ["it has traits, but asks for no resources"]
    if _group_matches(placement, group):
        return []
    return (
        list(_class_causes(placement, group))
        or list(_trait_causes(placement, group))
        or [f"no provider has all of {', '.join(traits_of(group))} and {_room(group)}"]
    )


def _class_causes(placement: PlacementClient, group: Group) -> Iterator[str]:
    parts = [Group(group.suffix, {name: amount}) for name, amount in group.resources.items()]
    failed = False
    for part in parts:
        matches = _group_matches(placement, part)
        failed |= not matches
        if matches is None:
            yield f"placement knows no resource class {next(iter(part.resources))!r}"
        elif not matches:
            yield f"no provider has {_room(part)}"
    if not failed and not _group_matches(placement, Group(group.suffix, group.resources)):
        yield f"no one provider has {_room(group)}"


def _trait_causes(placement: PlacementClient, group: Group) -> Iterator[str]:
    for trait in traits_of(group):
        matches = _group_matches(placement, Group(group.suffix, group.resources, {trait}))
        if matches is None:
            yield f"placement knows no trait {trait.lstrip('!')!r}"
        elif not matches:
            yield f"every provider with {_room(group)} {_fails(trait)}"


def _group_matches(placement: PlacementClient, group: Group) -> bool | None:
    return _matches(placement, Query([group]))


def _matches(placement: PlacementClient, query: Query) -> bool | None:
    """None if placement refuses the query."""
    try:
        return bool(placement.candidates(query.params(), limit=1)["allocation_requests"])
    except HttpError as error:
        if error.status != 400:
            raise
        return None


def _amounts(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{amount} {name}" for name, amount in resources.items())


def _room(group: Group) -> str:
    return f"{_amounts(group.resources)} free"


def _fails(trait: str) -> str:
    return f"has the trait {trait[1:]}" if trait.startswith("!") else f"lacks the trait {trait}"
