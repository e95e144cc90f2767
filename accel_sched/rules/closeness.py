"""A server's accelerators take the smallest link group that holds them, or as few as they can."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.fleet import links
from accel_sched.rules.base import PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class Closeness(Rule):
    weigher = PACKING

    def applies(self, state: RequestState) -> bool:
        """Links are no reason to prefer a host where nova-compute will pick without them."""
        return sum(not group.tracked for group in state.groups) > 1

    def score(self, state: RequestState, option: Option) -> Score:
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
