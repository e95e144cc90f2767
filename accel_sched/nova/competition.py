"""How far Nova's other weighers could move a host, which says how many hosts Nova must load."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import nova.conf
from nova.scheduler import host_manager
from nova.scheduler import weights as nova_weights

from accel_sched.nova import request_spec
from accel_sched.rules.soft_policy import SOFT_AFFINITY, SOFT_ANTI_AFFINITY
from accel_sched.schedule.multipliers import Competition, Multipliers
from accel_sched.schedule.state import ServerGroup

CONF = nova.conf.CONF

_SOFT_WEIGHERS = {
    SOFT_AFFINITY: "ServerGroupSoftAffinityWeigher",
    SOFT_ANTI_AFFINITY: "ServerGroupSoftAntiAffinityWeigher",
}
_BUILD_FAILURES = "BuildFailureWeigher"


class OtherWeighers:
    """Nova scales each weigher to 0..1, so its multiplier is the most that it can do."""

    def __init__(self, manager: Any, spec: Any) -> None:
        self._spec = spec
        self._aggregates = manager.host_manager.aggs_by_id
        weighers = manager.host_manager.weighers
        self._weighers = [one for one in weighers if not hasattr(one, "accel_sched_role")]
        self._by_name = {type(one).__name__: one for one in self._weighers}
        policy = request_spec.group_policy(spec) or ""
        self._soft_weigher = self._by_name.get(_SOFT_WEIGHERS.get(policy, ""))
        self._members = request_spec.group_members(spec)

    def server_group(self) -> ServerGroup:
        """A soft policy counts only where the site has not turned its weigher off."""
        policy = request_spec.group_policy(self._spec)
        weigher = self._soft_weigher
        is_on = weigher and weigher.weight_multiplier(_host_in([])) > 0
        if policy in _SOFT_WEIGHERS and not is_on:
            return ServerGroup(exists=True)
        quota = CONF.quota.server_group_members
        has_hosts = bool(request_spec.group_hosts(self._spec))
        per_host = request_spec.max_servers_per_host(self._spec)
        group = ServerGroup(policy, has_hosts, exists=policy is not None, max_per_host=per_host)
        return group._replace(max_members=quota) if quota > 0 else group

    def count_members(self, host: Any) -> int:
        """An aggregate may turn the soft policy's weigher off for its hosts."""
        weigher = self._soft_weigher
        if weigher and (count := len(host.instances.keys() & self._spec.instance_group.members)):
            return count if weigher.weight_multiplier(host) > 0 else 0
        return 0

    def shuns(self, host: Any) -> bool:
        weigher = self._by_name.get(_BUILD_FAILURES) if host.failed_builds else None
        return bool(weigher and weigher.weight_multiplier(host) < 0)

    def competition(
        self, ours_on: Callable[[Any], Multipliers], servers: Sequence[str]
    ) -> Competition:
        # A host has the least multiplier of its aggregates, so one host for each shows them all.
        aggregates = [
            aggregate
            for aggregate in list(self._aggregates.values())
            if any("weight" in key for key in aggregate.metadata)
        ]
        hosts = [_host_in([]), *(_host_in([aggregate]) for aggregate in aggregates)]
        others = sum(self._largest_effect(weigher, hosts) for weigher in self._weighers)
        is_drawn = self.server_group().policy == SOFT_AFFINITY
        if is_drawn and self._members.difference(servers):
            others = math.inf  # Only loading a host shows whether the members are there.
        return Competition.of(others, set(map(ours_on, hosts)))

    def _largest_effect(self, weigher: Any, hosts: Sequence[Any]) -> float:
        name = type(weigher).__name__
        if self._is_idle(name):
            return 0
        scales_itself = (
            type(weigher).weigh_objects is not nova_weights.BaseHostWeigher.weigh_objects
        )
        if scales_itself and (weigher.minval is not None or weigher.maxval is not None):
            return math.inf
        try:
            multipliers = [float(weigher.weight_multiplier(host)) for host in hosts]
        except Exception:  # A site's own weigher may need more of a host than its aggregates.
            return math.inf
        if name == _BUILD_FAILURES:  # A host that it shuns is never taken for the leader.
            return max(*multipliers, 0)
        effect = max(*multipliers, 0) - min(*multipliers, 0)
        return effect if all(map(math.isfinite, multipliers)) else math.inf

    def _is_idle(self, name: str) -> bool:
        """Say whether the weigher treats all hosts alike, or only agrees with a rule of ours."""
        if name in _SOFT_WEIGHERS.values():
            is_asked = self._by_name[name] is self._soft_weigher
            return not is_asked or self.server_group().policy is not None
        if name == "CrossCellWeigher":
            return not request_spec.may_change_cell(self._spec)
        return name == "MetricsWeigher" and not CONF.metrics.weight_setting


def _host_in(aggregates: list[Any]) -> Any:
    host = host_manager.HostState("any host", "any node", None)
    host.aggregates = aggregates
    return host
