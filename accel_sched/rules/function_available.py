"""A region must hold the function, or be able to load it without disturbing another server."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.request.fit import Obstacle, Severity
from accel_sched.rules.base import ObstacleRule, Option

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class FunctionAvailable(ObstacleRule):
    def applies(self, state: RequestState) -> bool:
        return state.asks_for_regions

    def obstacles(self, state: RequestState, option: Option) -> list[Obstacle]:
        certain = (Severity.UNMET, Severity.UNSAFE)
        return [one for fit in option.fits for one in fit.obstacles if one.severity in certain]
