"""A server's accelerators take the smallest link group that holds them, or as few as they can."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from accel_sched.fleet import links
from accel_sched.fleet.hosts import Device, Host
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
        if skipped := _count_smaller_sizes(option.host, devices):
            reason = "in one link group, though not in one of the host's smaller ones"
            return Score(1 + skipped / (skipped + 1), reason)
        return Score(1, "in one link group")


def _count_smaller_sizes(host: Host, devices: Collection[Device]) -> int:
    """Count the sizes of the groups that are large enough, and smaller than the one they share."""
    classes = {device.resource_class for device in devices}
    sizes = links.group_sizes(one for one in host.accelerators if one.resource_class in classes)
    own = min(sizes[link] for link in frozenset.intersection(*(one.links for one in devices)))
    return len({size for size in sizes.values() if len(devices) <= size < own})
