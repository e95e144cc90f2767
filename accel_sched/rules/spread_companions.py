"""Servers share the bandwidth of a NIC or a disk, so each takes the one that is used least."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class SpreadCompanions(Rule):
    weigher = None

    def applies(self, state: RequestState) -> bool:
        return state.asks_for_companions

    def score(self, state: RequestState, option: Option) -> Score:
        providers = [device.key for device in option.companions]
        # The server's own second share of a device counts as much as a full device.
        stacked = len(providers) - len(set(providers))
        return Score(stacked + sum(1 - one.free / max(one.total, 1) for one in option.companions))
