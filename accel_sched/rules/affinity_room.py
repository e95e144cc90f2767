"""The first server of an affinity group goes where the most of its members will fit.

Every later member must join it, so the warm or tight host that suits one server would refuse them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

AFFINITY = "affinity"


class AffinityRoom(Rule):
    lead = 1.0
    judges_host = True

    def applies(self, state: RequestState) -> bool:
        group = state.server_group
        is_first = group.policy == AFFINITY and not (group.has_hosts or state.placed)
        return is_first and bool(state.fleet.accelerator_classes)

    def score(self, state: RequestState, option: Option) -> Score:
        # Room beyond the largest group that the quota allows is worth nothing.
        most = max(state.server_group.max_members, len(state.servers))
        room = state.room(option.host.uuid, most)
        amount = f"{room} or more" if room == most else room
        return Score(-room, f"the host has room for {amount} of the server's group")
