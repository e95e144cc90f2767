"""A server group's soft policy picks the hosts, and the later rules choose among those.

Nova's own weighers for it have a multiplier of 1, so any preference of ours would defeat them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import NO_COST, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

SOFT_AFFINITY, SOFT_ANTI_AFFINITY = "soft-affinity", "soft-anti-affinity"


class SoftPolicy(Rule):
    lead = 1.0
    judges_host = True

    def applies(self, state: RequestState) -> bool:
        is_soft = state.server_group.policy in (SOFT_AFFINITY, SOFT_ANTI_AFFINITY)
        return is_soft and bool(state.fleet.accelerator_classes)

    def score(self, state: RequestState, option: Option) -> Score:
        members = state.facts(option.host.uuid).group_members
        if not members:
            return NO_COST
        cost = -members if state.server_group.policy == SOFT_AFFINITY else members
        return Score(cost, f"the host has {members} of the server's group")
