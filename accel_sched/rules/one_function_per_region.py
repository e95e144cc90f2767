"""Two groups of one server must not load different things into one region."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from accel_sched.fleet.identifiers import overlap
from accel_sched.request.accelerators import FunctionRequest
from accel_sched.request.fit import Obstacle, Severity
from accel_sched.rules.base import ObstacleRule, Option

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class OneFunctionPerRegion(ObstacleRule):
    lead = 1.0
    absolute = True

    def applies(self, state: RequestState) -> bool:
        return sum(group.function is not None for group in state.groups) > 1

    def obstacles(self, state: RequestState, option: Option) -> Iterator[Obstacle]:
        loads = [
            (share.device.provider, share.group.function, share.fit.warm)
            for share in option.shares
            if share.fit and share.group.function and not share.device.flat
        ]
        for one, other in itertools.combinations(loads, 2):
            (provider, first, first_is_warm), (other_provider, second, second_is_warm) = one, other
            both_warm = first_is_warm and second_is_warm
            if provider == other_provider and _differ(first, second, both_warm):
                severity = Severity.UNSAFE if first.required and second.required else Severity.RISKY
                reason = f"{first.label} and {second.label} would share one region"
                yield Obstacle(severity, "two-functions", reason)


def _differ(first: FunctionRequest, second: FunctionRequest, both_warm: bool) -> bool:
    if first.image and second.image:
        return first.image != second.image
    both_known = bool(first.functions and second.functions)
    return both_known and not both_warm and not overlap(first.functions, second.functions)
