"""The first server of an affinity group goes where the most of its members will fit.

Every later member must join it, so the warm or tight host that suits one server would refuse them.
"""

from __future__ import annotations

from accel_sched.model.options import Option
from accel_sched.model.rule import (
    LARGEST_GROUP,
    Context,
    HardwareRule,
    Score,
)


class AffinityRoom(HardwareRule):
    applies = staticmethod(Context.starts_affinity_group)

    def score(self, context: Context, option: Option) -> Score:
        most = max(context.request.server_group.max_members, len(context.request.servers))
        # For plain servers the quota is enough, or their groups would take the large GPU hosts.
        most = max(most, LARGEST_GROUP) if context.groups else most
        room = context.room(option.host, most)
        amount = f"{room} or more" if room == most else room
        return Score(-room, f"the host has room for {amount} of the server's group")
