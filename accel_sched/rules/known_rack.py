"""A flavor that requires one rack gets no host that is in none."""

from __future__ import annotations

from collections.abc import Hashable

from accel_sched.model import causes
from accel_sched.model.hosts import Host
from accel_sched.model.locations import domain_at
from accel_sched.model.options import Obstacle, Option, Severity
from accel_sched.model.rule import Context, Rule


class KnownRack(Rule):
    cause = causes.TOGETHER

    applies = staticmethod(Context.requires_rack)

    def refuses(self, context: Context, option: Option) -> Obstacle | None:
        for level in context.required_levels:
            if not domain_at(option.host.location, level):
                reason = f"no aggregate gives the host a {context.topology.keys[level]}"
                return Obstacle(Severity.UNSAFE, "not-together", reason)
        return None

    def key(self, host: Host) -> Hashable:
        return host.location
