"""During a rollout, a server joins the old image only where no region can give it the new one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class CurrentImage(Rule):
    def applies(self, state: RequestState) -> bool:
        return any(group.function and group.function.pinned for group in state.groups)

    def score(self, state: RequestState, option: Option) -> Score:
        """Each device's own description says that it is outdated, so this gives no reason."""
        return Score(sum(fit.outdated and not fit.loads for fit in option.fits))
