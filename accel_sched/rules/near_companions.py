"""Each accelerator gets the nearest NIC, disk or audio function: on its card, link or NUMA node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.fleet import links
from accel_sched.fleet.links import Distance
from accel_sched.rules.base import PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class NearCompanions(Rule):
    weigher = PACKING

    def applies(self, state: RequestState) -> bool:
        return state.asks_for_companions and any(not group.tracked for group in state.groups)

    def score(self, state: RequestState, option: Option) -> Score:
        accelerators = [share.device for share in option.shares]
        distances: list[Distance] = []
        for name in {device.resource_class for device in option.companions}:
            alike = [device for device in option.companions if device.resource_class == name]
            distances += links.pair_off(accelerators, alike, len(alike)).values()
        is_known = any(one.links for one in accelerators) and any(
            one.links for one in option.host.companions
        )
        if is_known and max(distances, default=0) > Distance.WIDER_LINK:
            reason = "some of its other devices share no link with its accelerators"
            return Score(sum(distances), reason)
        return Score(sum(distances))
