"""A region whose last load may have failed, or that may hold another's image, goes last."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.request.fit import Severity
from accel_sched.rules.base import NO_COST, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

_DOUBTS = (Severity.SUSPECT, Severity.RISKY)


class Doubt(Rule):
    lead = 1.0
    absolute = True

    def applies(self, state: RequestState) -> bool:
        return state.asks_for_regions

    def score(self, state: RequestState, option: Option) -> Score:
        doubts = [one for fit in option.fits for one in fit.obstacles if one.severity in _DOUBTS]
        if not doubts:
            return NO_COST
        worst = max(doubts)
        return Score(worst.severity, worst.reason, worst.severity)
