"""A server's accelerators take the smallest link group that holds them, or as few as they can."""

from __future__ import annotations

from accel_sched.model import links
from accel_sched.model.options import Option
from accel_sched.model.rule import (
    Context,
    HardwareRule,
    Score,
)


class Closeness(HardwareRule):
    applies = staticmethod(Context.picks_several_devices)

    def score(self, context: Context, option: Option) -> Score:
        devices = {share.device.provider: share.device for share in option.shares}.values()
        spanned = links.count_groups(devices)
        if spanned == len(devices):  # No link joins any two of them.
            return Score(spanned)
        if spanned > 1:
            return Score(spanned, f"across {spanned} link groups")
        if skipped := links.count_levels_skipped(option.host, devices):
            reason = "in one link group, but across the smaller ones within it"
            return Score(1 + skipped / (skipped + 1), reason)
        return Score(1, "in one link group")
