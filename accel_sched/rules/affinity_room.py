"""The first server of an affinity group goes where the most of its members will fit.

Every later member must join it, so the warm or tight host that suits one server would refuse them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

AFFINITY = "affinity"
# Room for accelerator servers is counted this far, since a project may have a quota of its own.
# For plain servers the usual quota is enough, or their groups would take the large GPU hosts.
LARGEST_GROUP = 64


class AffinityRoom(Rule):
    lead = 1.0
    judges_host = True

    def applies(self, state: RequestState) -> bool:
        group = state.server_group
        is_first = group.policy == AFFINITY and not (group.has_hosts or state.placed)
        return is_first and bool(state.fleet.accelerator_classes)

    def score(self, state: RequestState, option: Option) -> Score:
        most = max(state.server_group.max_members, len(state.servers))
        most = max(most, LARGEST_GROUP) if state.groups else most
        room = state.room(option.host.uuid, most)
        amount = f"{room} or more" if room == most else room
        return Score(-room, f"the host has room for {amount} of the server's group")
