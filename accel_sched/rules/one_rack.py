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
from collections.abc import Hashable
from typing import NamedTuple, Optional

from accel_sched.model import causes
from accel_sched.model.hosts import Host
from accel_sched.model.locations import Domain, Location, domain_at, domains
from accel_sched.model.options import Obstacle, Option, Severity
from accel_sched.model.request import ANTI_AFFINITY, SOFT_ANTI_AFFINITY
from accel_sched.model.rule import LARGEST_GROUP, Context, FleetRule, FleetView, Score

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


class OneRack(FleetRule[_Plan]):
    cause = causes.TOGETHER

    applies = staticmethod(Context.shares_rack)

    def survey(self, context: Context, fleet: FleetView) -> _Plan:
        peer_hosts = context.request.peer_hosts
        locations = [*map(context.topology.locate, peer_hosts), *(h.location for h in fleet.placed)]
        peers: _ByDomain = collections.Counter(d for found in locations for d in domains(found))
        capacity, rooms = _count_room(context, fleet)
        left = max(len(context.request.servers) - len(fleet.placed), 1)
        verdicts = {
            location: _judge(context, location, peers, rooms, left)
            for location in {host.location for host in fleet.hosts}
        }
        orders = sorted({verdict.order for verdict in verdicts.values()})
        ranks = {order: rank for rank, order in enumerate(orders)}
        scores = {where: Score(ranks[order], why) for where, (order, why) in verdicts.items()}
        return _Plan(peers, capacity, scores)

    def refuses(self, context: Context, option: Option) -> Obstacle | None:
        plan, topology = self.findings(context), context.topology
        servers = len(context.request.servers)
        for level in context.required_levels:
            if not (domain := domain_at(option.host.location, level)):
                return None  # KnownRack refuses such a host.
            joined = [peers for peers in plan.peers if peers and len(peers) == len(domain)]
            if joined and domain not in joined:
                reason = f"the server must stay in {topology.describe(min(joined, key=str))}"
            elif context.is_first_server and 1 < servers > plan.capacity[domain]:
                reason = f"its {topology.keys[level]} has no room for all {servers} servers"
            else:
                continue
            return Obstacle(Severity.UNSAFE, "not-together", reason)
        return None

    def score(self, context: Context, option: Option) -> Score:
        return self.findings(context).scores.get(option.host.location, Score(sys.maxsize))

    def key(self, host: Host) -> Hashable:
        return host.location


def _count_room(context: Context, fleet: FleetView) -> tuple[_ByDomain, _ByDomain]:
    """Return each domain's capacity, and the room in it that a soft policy leaves."""
    request, group = context.request, context.request.server_group
    members = collections.Counter([*request.peer_hosts, *(host.name for host in fleet.placed)])
    capacity: _ByDomain = collections.Counter()
    rooms: _ByDomain = collections.Counter()
    for host in filter(fleet.is_usable, fleet.hosts):
        own, taken = domains(host.location), members[host.name]
        most = group.max_per_host - taken if group.policy == ANTI_AFFINITY else LARGEST_GROUP
        if own and most > 0 and request.too_small.isdisjoint(own):
            room = context.room(host, most)
            for domain in own:
                capacity[domain] += room
                # That policy comes before this rule.
                rooms[domain] += (
                    min(room, not taken) if group.policy == SOFT_ANTI_AFFINITY else room
                )
    return capacity, rooms


def _judge(
    context: Context, location: Location, peers: _ByDomain, rooms: _ByDomain, left: int
) -> _Verdict:
    """Rank a location for a batch that has ``left`` servers still to place."""
    own, describe = domains(location), context.topology.describe
    if not own:
        return _Verdict((math.inf,), f"no aggregate gives the host a {context.topology.keys[0]}")
    # A narrower domain is a longer tuple. The narrowest with most peers comes first.
    joined = next((domain for domain in own if peers[domain]), ())
    nearness = -len(joined), -peers[joined]
    if joined == location:
        return _Verdict(nearness, f"stays in {describe(joined)}")
    inner = [domain_at(location, level) for level in range(len(location) - len(joined))]
    if len(context.request.servers) == 1:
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
