"""Two groups of one server must not load different things into one region."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from accel_sched.fleet.identifiers import overlap
from accel_sched.request.accelerators import FunctionRequest
from accel_sched.request.fit import Fit, Obstacle, Severity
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
            (share.device.provider, share.group.function, share.fit)
            for share in option.shares
            if share.fit and share.group.function and not share.device.flat
        ]
        for one, other in itertools.combinations(loads, 2):
            (provider, first, first_fit), (other_provider, second, second_fit) = one, other
            if provider == other_provider and _differ(first, second, first_fit, second_fit):
                severity = Severity.UNSAFE if first.required and second.required else Severity.RISKY
                reason = f"{first.label} and {second.label} would share one region"
                yield Obstacle(severity, "two-functions", reason)


def _differ(first: FunctionRequest, second: FunctionRequest, one: Fit, other: Fit) -> bool:
    images = first.image or one.image, second.image or other.image
    if all(images):
        return images[0] != images[1]
    both_warm = one.warm and other.warm
    both_known = bool(first.functions and second.functions)
    return both_known and not both_warm and not overlap(first.functions, second.functions)
