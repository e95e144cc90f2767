"""Overwrite the function that would be missed least."""

from __future__ import annotations

import collections
import math
from typing import TYPE_CHECKING

from accel_sched.fleet.regions import Region
from accel_sched.request.fit import Fit
from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

# A function that nobody has asked for lately is granted this share of demand. It keeps a blank
# region strictly best, and lets a restarted worker rank by copies alone.
FLOOR = 0.01
# A popular function needs several copies, but each further one is worth much less.
COPIES_EXPONENT = 1.5
# A blank region leads by this much, in units of function_weight_multiplier.
BLANK_LEAD = 0.5

# This stands for what a marked region holds when its traits do not confirm it. The region may be
# broken, so it must not pass for blank and draw every boot.
UNKNOWN = "?"


class Loss(Rule):
    lead = 0.2
    looks_at_other_hosts = True

    def applies(self, state: RequestState) -> bool:
        return state.asks_for_regions

    def score(self, state: RequestState, option: Option) -> Score:
        if len(option.shares) == 1 and (fit := option.shares[0].fit):
            # Most regions are in one of a few states, and a batch judges them again and again.
            known = state.derived(_scores_by_fit)
            key = fit.warm, fit.region
            if key not in known:
                known[key] = self._score(state, option)
            return known[key]
        return self._score(state, option)

    def _score(self, state: RequestState, option: Option) -> Score:
        # Groups that share a region overwrite it once.
        by_region = {
            share.device.provider: lost
            for share in option.shares
            if share.fit and (lost := overwritten(state, share.fit))
        }
        # The second copy of a function that goes is missed more than the first.
        lost_ids = sorted(by_region.values())
        earlier = (lost_ids[:index].count(lost) for index, lost in enumerate(lost_ids))
        return Score(sum(_loss(state, lost, gone) for lost, gone in zip(lost_ids, earlier)))

    def gap(self, better: float, worse: float) -> float:
        """Each halving of the loss is worth one lead."""
        return self.lead * max(math.log2(worse / better), 1) if better else BLANK_LEAD


def overwritten(state: RequestState, fit: Fit) -> str | None:
    """Return the id of the function that others could no longer use in the region."""
    if fit.warm or fit.outdated:
        return None
    ids = sorted(function.id for function in fit.region.functions)
    if len(ids) > 1:  # A flat host shows several functions, and any of them might go.
        return max(ids, key=lambda one: _loss(state, one))
    return next(iter(ids), UNKNOWN if fit.region.marks else None)


def idle_copies(state: RequestState) -> collections.Counter[str]:
    """Count, by function id, the regions that another server could use."""
    copies: collections.Counter[str] = collections.Counter()
    for region, count in collections.Counter(state.fleet.regions().values()).items():
        if region.has_room:
            copies.update({function.id: count for function in region.functions})
    return copies


def _scores_by_fit(state: RequestState) -> dict[tuple[bool, Region], Score]:
    return {}


def _loss(state: RequestState, function_id: str, copies_gone: int = 0) -> float:
    copies = state.derived(idle_copies)[function_id] - copies_gone
    return float((state.demand(function_id) + FLOOR) / max(copies, 1) ** COPIES_EXPONENT)
