"""The keys others:together:link and others:together:card."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from accel_sched.request.fit import Obstacle, unmet
from accel_sched.request.keys import LINK
from accel_sched.rules.base import ObstacleRule, Option
from accel_sched.rules.closeness import count_link_groups

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class Together(ObstacleRule):
    def applies(self, state: RequestState) -> bool:
        return bool(state.groups and state.request.together)

    def obstacles(self, state: RequestState, option: Option) -> Iterator[Obstacle]:
        devices = [share.device for share in option.shares]
        units = sum(share.amount for share in option.shares)
        # The flat model does not show where a host's devices are.
        is_unknown = units > 1 and any(device.flat for device in devices)
        for asked in state.request.together:
            if asked.unit == LINK:
                # A companion counts only if the site has put it in a link group.
                linked = [*devices, *(one for one in option.companions if one.links)]
                parts, name = count_link_groups(linked), "link group"
            else:
                parts, name = len({device.card_id for device in devices}), "card"
            if parts > 1 or is_unknown:
                yield unmet(asked.required, "not-together", f"the devices do not share one {name}")
