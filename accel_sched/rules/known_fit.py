"""A region that is known to have the very image, or to fit it, beats one that only may."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class KnownFit(Rule):
    def applies(self, state: RequestState) -> bool:
        return any(group.function for group in state.groups)

    def score(self, state: RequestState, option: Option) -> Score:
        return Score(sum(fit.unconfirmed for fit in option.fits))
