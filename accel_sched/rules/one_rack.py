"""The servers of a batch or of a server group stay in one rack, or else under one spine.

A batch takes the tightest domain that holds it, at the narrowest level where one does. Across racks
it takes the roomiest first, and the tightest for the remainder. Nothing says how large a server
group will grow, so its first server takes the roomiest domain.

The choice is made afresh for each server, so it follows lost claims and Nova's filters.
"""

from __future__ import annotations

import collections
import math
import sys
from typing import TYPE_CHECKING, NamedTuple, Optional

from accel_sched.fleet.locations import Domain, Location, domain_at, domains
from accel_sched.request.fit import Obstacle, Severity
from accel_sched.rules.affinity_room import LARGEST_GROUP
from accel_sched.rules.base import NO_COST, PACKING, Option, Rule, Score
from accel_sched.rules.soft_policy import SOFT_ANTI_AFFINITY

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

ANTI_AFFINITY = "anti-affinity"

_ByDomain = collections.Counter[Optional[Domain]]


class _Verdict(NamedTuple):
    # Locations sort by this, the best first.
    order: tuple[object, ...]
    reason: str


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
        is_wanted = required_levels(state) or (state.topology and _has_company(state))
        return bool(state.groups and is_wanted)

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
        if not _has_company(state):
            return NO_COST
        location = state.location(option.host.uuid)
        return state.derived(_plan).scores.get(location, Score(sys.maxsize))


def required_levels(state: RequestState) -> list[int]:
    required = {asked.unit for asked in state.request.together if asked.required}
    return [level for level, key in enumerate(state.topology.keys) if key in required]


def _has_company(state: RequestState) -> bool:
    return len(state.servers) > 1 or state.server_group.exists or bool(state.peer_hosts)


def _plan(state: RequestState) -> _Plan:
    group, topology = state.server_group, state.topology
    members = collections.Counter([*state.peer_hosts, *(state.facts(h).name for h in state.placed)])
    peers: _ByDomain = collections.Counter(
        domain for name in members.elements() for domain in domains(topology.locate(name))
    )
    capacity: _ByDomain = collections.Counter()
    # This is the room that a soft policy leaves. It ranks a rack, and only capacity refuses one.
    rooms: _ByDomain = collections.Counter()
    for host in state.offers.keys() - state.rejected_hosts - state.failing_hosts:
        own, taken = domains(state.location(host)), members[state.facts(host).name]
        most = group.max_per_host - taken if group.policy == ANTI_AFFINITY else LARGEST_GROUP
        if own and most > 0 and state.too_small.isdisjoint(own):
            room = state.room(host, most)
            capacity.update(dict.fromkeys(own, room))
            if group.policy == SOFT_ANTI_AFFINITY:  # That policy comes before this rule.
                room = min(room, not taken)
            rooms.update(dict.fromkeys(own, room))
    judged = {
        location: _judge(state, location, peers, rooms)
        for location in set(map(state.location, state.offers))
    }
    ranks = {order: rank for rank, order in enumerate(sorted({o for o, _ in judged.values()}))}
    scores = {location: Score(ranks[order], why) for location, (order, why) in judged.items()}
    return _Plan(peers, capacity, scores)


def _judge(state: RequestState, location: Location, peers: _ByDomain, rooms: _ByDomain) -> _Verdict:
    own, describe = domains(location), state.topology.describe
    if not own:
        return _Verdict((math.inf,), f"no aggregate gives the host a {state.topology.keys[0]}")
    # A narrower domain is a longer tuple. The narrowest with most peers comes first.
    joined = next((domain for domain in own if peers[domain]), ())
    nearness = -len(joined), -peers[joined]
    if joined == location:
        return _Verdict(nearness, f"stays in {describe(joined)}")
    inner = [domain_at(location, level) for level in range(len(location) - len(joined))]
    left = max(len(state.servers) - len(state.placed), 1)
    if len(state.servers) == 1:
        # Members that boot at the same moment must agree, so the name settles a tie.
        shown, need = own[0], ""
        preference: tuple[object, ...] = (*(-rooms[domain] for domain in inner), str(location))
    else:
        holding = next((domain for domain in inner if domain and rooms[domain] >= left), ())
        shown, need = holding or own[0], f" where {left} must go"
        narrowest_and_tightest = -len(holding), rooms[holding]
        parts = reversed(inner[: len(location) - len(holding)])
        preference = (*narrowest_and_tightest, *(-rooms[part] for part in parts))
    within = f"stays in {describe(joined)}, " if joined else ""
    reason = f"{within}in {describe(shown)}, which has room for {rooms[shown]}{need}"
    return _Verdict((*nearness, *preference), reason)
