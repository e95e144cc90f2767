"""Each accelerator gets the nearest NIC, disk or audio function: on its card, link or NUMA node."""

from __future__ import annotations

from accel_sched.model import links
from accel_sched.model.links import Distance
from accel_sched.model.options import Option
from accel_sched.model.rule import (
    Context,
    HardwareRule,
    Score,
)


class NearCompanions(HardwareRule):
    applies = staticmethod(Context.picks_companions)

    def score(self, context: Context, option: Option) -> Score:
        accelerators = [share.device for share in option.shares]
        distances: list[Distance] = []
        for name in {device.resource_class for device in option.companions}:
            alike = [device for device in option.companions if device.resource_class == name]
            distances += links.pair_off(accelerators, alike, len(alike)).values()
        is_known = all(map(links.group_sizes, (accelerators, option.host.companions)))
        if is_known and max(distances, default=0) > Distance.WIDER_LINK:
            reason = "some of its other devices share no link with its accelerators"
            return Score(sum(distances), reason)
        return Score(sum(distances))
