"""The servers of a batch or of a server group stay in one rack, or else under one spine.

A batch takes the tightest domain that holds it, at the narrowest level where one does. Across racks
it takes the roomiest first, and the tightest for the remainder. Nothing says how large a server
group will grow, so its first server takes the roomiest domain.

The choice is made afresh for each server, so it follows lost claims and Nova's filters.
"""

from __future__ import annotations

import collections
import sys
from typing import TYPE_CHECKING, NamedTuple, Optional

from accel_sched.fleet.locations import Domain, Location, domain_at, domains
from accel_sched.request.fit import Obstacle, Severity
from accel_sched.rules.affinity_room import LARGEST_GROUP
from accel_sched.rules.base import PACKING, Option, Rule, Score
from accel_sched.rules.soft_policy import SOFT_ANTI_AFFINITY

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

ANTI_AFFINITY = "anti-affinity"

_ByDomain = collections.Counter[Optional[Domain]]


class _Plan(NamedTuple):
    # These are the servers to join: the group's members, and those of the batch that are placed.
    peers: _ByDomain
    # This is how many more servers each domain could take.
    capacity: _ByDomain
    scores: dict[Location, Score]


class OneRack(Rule):
    weigher = PACKING
    judges_host = True
    looks_at_whole_fleet = True

    def applies(self, state: RequestState) -> bool:
        has_company = len(state.servers) > 1 or state.server_group.exists or bool(state.peer_hosts)
        return bool(state.groups and has_company and (state.topology or required_levels(state)))

    def refuses(self, state: RequestState, option: Option) -> Obstacle | None:
        for level in required_levels(state):
            plan, key = state.derived(_plan), state.topology.keys[level]
            domain = domain_at(state.location(option.host.uuid), level)
            joined = [peers for peers in plan.peers if peers and len(peers) == len(domain or ())]
            if not domain:
                reason = f"no aggregate gives the host a {key}"
            elif joined and domain not in joined:
                reason = f"the server must stay in {state.topology.describe(min(joined, key=str))}"
            elif not state.placed and 1 < len(state.servers) > plan.capacity[domain]:
                reason = f"its {key} has no room for all {len(state.servers)} servers"
            else:
                continue
            return Obstacle(Severity.UNSAFE, "not-together", reason)
        return None

    def score(self, state: RequestState, option: Option) -> Score:
        location = state.location(option.host.uuid)
        return state.derived(_plan).scores.get(location, Score(sys.maxsize))


def required_levels(state: RequestState) -> list[int]:
    required = {asked.unit for asked in state.request.together if asked.required}
    return [level for level, key in enumerate(state.topology.keys) if key in required]


def _plan(state: RequestState) -> _Plan:
    group, topology = state.server_group, state.topology
    members = collections.Counter([*state.peer_hosts, *(state.facts(h).name for h in state.placed)])
    peers: _ByDomain = collections.Counter(
        domain for name in members.elements() for domain in domains(topology.locate(name))
    )
    capacity: _ByDomain = collections.Counter()
    # A soft policy comes before this rule, so it leaves less room than there is capacity.
    rooms: _ByDomain = collections.Counter()
    for host in state.offers.keys() - state.rejected_hosts - state.failing_hosts:
        own, taken = domains(state.location(host)), members[state.facts(host).name]
        room = state.room(host, LARGEST_GROUP) if own and state.spent.isdisjoint(own) else 0
        if group.policy == ANTI_AFFINITY:
            room = min(room, max(group.max_per_host - taken, 0))
        for domain in own:
            capacity[domain] += room
            rooms[domain] += min(room, not taken) if group.policy == SOFT_ANTI_AFFINITY else room
    judged = {
        location: _judge(state, location, peers, rooms)
        for location in set(map(state.location, state.offers))
    }
    ranks = {order: rank for rank, order in enumerate(sorted({o for o, _ in judged.values()}))}
    scores = {location: Score(ranks[order], why) for location, (order, why) in judged.items()}
    return _Plan(peers, capacity, scores)


def _judge(
    state: RequestState, location: Location, peers: _ByDomain, rooms: _ByDomain
) -> tuple[tuple[object, ...], str]:
    """Return where the location sorts, and why. A narrower domain is a longer one."""
    own, describe = domains(location), state.topology.describe
    if not own:
        return (1,), f"no aggregate gives the host a {state.topology.keys[0]}"
    joined = next((domain for domain in own if peers[domain]), ())
    order: tuple[object, ...] = 0, -len(joined), -peers[joined]
    if joined == location:
        return order, f"stays in {describe(joined)}"
    within = f"stays in {describe(joined)}, " if joined else ""
    inner = [domain_at(location, level) for level in range(len(location) - len(joined))]
    if len(state.servers) == 1:
        # Members that boot at the same moment must agree, so the name settles a tie.
        reason = f"{within}in {describe(own[0])}, which has room for {rooms[own[0]]}"
        return (*order, *(-rooms[domain] for domain in inner), str(location)), reason
    left = max(len(state.servers) - len(state.placed), 1)
    holding = next((domain for domain in inner if domain and rooms[domain] >= left), ())
    parts = reversed(inner[: len(location) - len(holding)])
    shown = holding or own[0]
    reason = f"{within}in {describe(shown)}, which has room for {rooms[shown]} where {left} must go"
    return (*order, -len(holding), rooms[holding], *(-rooms[part] for part in parts)), reason
