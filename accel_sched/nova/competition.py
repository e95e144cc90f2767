"""How far Nova's other weighers could move a host, which says how many hosts Nova must load."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import nova.conf
from nova.scheduler import host_manager
from nova.scheduler import weights as nova_weights

from accel_sched.engine.weights import Competition
from accel_sched.model.hosts import HostFacts, Multipliers
from accel_sched.model.request import SOFT_AFFINITY, SOFT_ANTI_AFFINITY, ServerGroup
from accel_sched.nova import request_spec

CONF = nova.conf.CONF

_SOFT_WEIGHERS = {
    SOFT_AFFINITY: "ServerGroupSoftAffinityWeigher",
    SOFT_ANTI_AFFINITY: "ServerGroupSoftAntiAffinityWeigher",
}
_BUILD_FAILURES = "BuildFailureWeigher"
_CROSS_CELL = "CrossCellWeigher"


class OtherWeighers:
    """The scheduler's weighers that are not ours, as one request meets them."""

    def __init__(self, manager: Any, spec: Any) -> None:
        self._spec = spec
        self._aggregates = manager.aggs_by_id
        self._weighers = [w for w in manager.weighers if not hasattr(w, "accel_sched_role")]
        self._by_name = {type(weigher).__name__: weigher for weigher in self._weighers}
        self._policy = request_spec.group_policy(spec)
        self._soft_weigher = self._by_name.get(_SOFT_WEIGHERS.get(self._policy or "", ""))
        # A soft policy counts only where the site has not turned its weigher off.
        self.has_soft_policy = self.weighs_members([])

    def server_group(self) -> ServerGroup:
        hosts = tuple(request_spec.group_hosts(self._spec) or ())
        if self._policy in _SOFT_WEIGHERS and not self.has_soft_policy:
            return ServerGroup(hosts=hosts, exists=True)
        quota, per_host = CONF.quota.server_group_members, request_spec.max_per_host(self._spec)
        group = ServerGroup(self._policy, hosts, exists=bool(self._policy), max_per_host=per_host)
        return group._replace(max_members=quota) if quota > 0 else group

    def weighs_members(self, aggregates: list[Any]) -> bool:
        """An aggregate may turn the soft policy's weigher off for its hosts."""
        weigher = self._soft_weigher
        return bool(weigher and weigher.weight_multiplier(host_in(aggregates)) > 0)

    def as_weighed(
        self, facts: HostFacts, aggregates: list[Any], members: int, has_failed_build: bool
    ) -> HostFacts:
        """Add a host's members of the group, and its failed build, where Nova weighs those."""
        if members and self.weighs_members(aggregates):
            facts = facts._replace(group_members=members)
        weigher = self._by_name.get(_BUILD_FAILURES)
        if has_failed_build and weigher and weigher.weight_multiplier(host_in(aggregates)) < 0:
            facts = facts._replace(fails_builds=True)
        return facts

    def competition(self, ours_in: Callable[[Sequence[Any]], Multipliers]) -> Competition:
        # A host has the least multiplier of its aggregates, so one host for each shows them all.
        listed = list(self._aggregates.values())
        kinds = [[], *([each] for each in listed if any("weight" in key for key in each.metadata))]
        active = [_CROSS_CELL] if request_spec.may_change_cell(self._spec) else []
        if self._soft_weigher and not self.has_soft_policy:  # No rule of ours stands in for it.
            active.append(type(self._soft_weigher).__name__)
        others = sum(ranges(self._weighers, list(map(host_in, kinds)), active).values())
        return Competition.of(others, set(map(ours_in, kinds)))


def ranges(
    weighers: Iterable[Any], hosts: Sequence[Any], active: Collection[str] = ()
) -> dict[str, float]:
    """Return the most that each weigher can set two healthy hosts apart, by its name.

    Some weighers treat all hosts of an ordinary boot alike, or only agree with a rule of ours.
    Those are left out unless they are ``active``.
    """
    idle = {*_SOFT_WEIGHERS.values(), _CROSS_CELL}.difference(active)
    if not CONF.metrics.weight_setting:
        idle.add("MetricsWeigher")
    named = ((type(weigher).__name__, weigher) for weigher in weighers)
    return {name: _range(weigher, hosts) for name, weigher in named if name not in idle}


def host_in(aggregates: Sequence[Any]) -> Any:
    """Return a host state that has nothing but these aggregates, to ask a weigher about."""
    host = host_manager.HostState("any host", "any node", None)
    host.aggregates = list(aggregates)
    return host


def _range(weigher: Any, hosts: Sequence[Any]) -> float:
    """Nova scales each weigher to 0..1, so its multipliers are the most that it can do."""
    scales_itself = type(weigher).weigh_objects is not nova_weights.BaseHostWeigher.weigh_objects
    if scales_itself and (weigher.minval is not None or weigher.maxval is not None):
        return math.inf
    try:
        multipliers = [float(weigher.weight_multiplier(host)) for host in hosts]
    except Exception:  # A site's own weigher may need more of a host than its aggregates.
        return math.inf
    if type(weigher).__name__ == _BUILD_FAILURES:  # A host that it shuns is never the leader.
        return max(*multipliers, 0)
    spread = max(*multipliers, 0) - min(*multipliers, 0)
    return spread if all(map(math.isfinite, multipliers)) else math.inf
