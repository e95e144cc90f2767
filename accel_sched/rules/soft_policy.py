"""A server group's soft policy picks the hosts, and the later rules choose among those.

Nova's own weighers for it have a multiplier of 1, so any preference of ours would defeat them.
"""

from __future__ import annotations

from collections.abc import Hashable

from accel_sched.model.hosts import Host
from accel_sched.model.options import Option
from accel_sched.model.request import SOFT_AFFINITY
from accel_sched.model.rule import (
    NO_COST,
    Context,
    Rule,
    Score,
)


class SoftPolicy(Rule):
    applies = staticmethod(Context.has_soft_policy)

    def score(self, context: Context, option: Option) -> Score:
        members = option.host.group_members
        if not members:
            return NO_COST
        cost = -members if context.request.server_group.policy == SOFT_AFFINITY else members
        return Score(cost, f"the host has {members} of the server's group")

    def key(self, host: Host) -> Hashable:
        return host.group_members
