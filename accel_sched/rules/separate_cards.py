"""A server's slices come from different cards where they can.

NVIDIA's driver gives a server only one vGPU of a card without SR-IOV (Nova bug 1758086).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import NO_COST, PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class SeparateCards(Rule):
    weigher = PACKING

    def applies(self, state: RequestState) -> bool:
        return sum(not group.tracked for group in state.groups) > 1

    def score(self, state: RequestState, option: Option) -> Score:
        slices = [share.device.card_id for share in option.shares if share.device.is_slice]
        stacked = len(slices) - len(set(slices))
        return Score(stacked, "some of its slices share a card") if stacked else NO_COST
