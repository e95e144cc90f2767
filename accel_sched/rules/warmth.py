"""A region that already holds the function needs no programming."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class Warmth(Rule):
    lead = 1.0

    def applies(self, state: RequestState) -> bool:
        return any(group.function for group in state.groups)

    def score(self, state: RequestState, option: Option) -> Score:
        """Each device's own description says whether it is warm, so this gives no reason."""
        return Score(sum(not fit.warm for fit in option.fits if fit.group.function))
