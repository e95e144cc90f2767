"""A server's accelerators span as few link groups as they can."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from accel_sched.fleet.hosts import Device
from accel_sched.rules.base import PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class Closeness(Rule):
    weigher = PACKING

    def applies(self, state: RequestState) -> bool:
        return len(state.groups) > 1

    def score(self, state: RequestState, option: Option) -> Score:
        devices = {share.device.provider: share.device for share in option.shares}.values()
        spanned = count_link_groups(devices)
        if spanned == len(devices):  # No link joins any two of them.
            return Score(spanned)
        reason = "in one link group" if spanned == 1 else f"across {spanned} link groups"
        return Score(spanned, reason)


def count_link_groups(devices: Collection[Device]) -> int:
    """Count the link groups that the devices span. A device may be in several."""
    links = [device.links for device in devices]
    if links and links[0].intersection(*links[1:]):
        return 1
    return len({device.link_group for device in devices})
