"""Servers share the bandwidth of a NIC or a disk, so each takes the one that is used least."""

from __future__ import annotations

from accel_sched.model.options import Option
from accel_sched.model.rule import Context, HardwareRule, Score


class SpreadCompanions(HardwareRule):
    applies = staticmethod(Context.asks_for_companions)

    def score(self, context: Context, option: Option) -> Score:
        providers = [device.key for device in option.companions]
        # The server's own second share of a device counts as much as a full device.
        stacked = len(providers) - len(set(providers))
        return Score(stacked + sum(1 - nic.free / max(nic.total, 1) for nic in option.companions))
