"""A server's slices come from different cards where they can.

NVIDIA's driver gives a server only one vGPU of a card without SR-IOV (Nova bug 1758086).
"""

from __future__ import annotations

from accel_sched.model.options import Option
from accel_sched.model.rule import (
    NO_COST,
    Context,
    HardwareRule,
    Score,
)


class SeparateCards(HardwareRule):
    applies = staticmethod(Context.picks_several_devices)

    def score(self, context: Context, option: Option) -> Score:
        slices = [share.device.card_id for share in option.shares if share.device.is_slice]
        stacked = len(slices) - len(set(slices))
        return Score(stacked, "some of its slices share a card") if stacked else NO_COST
