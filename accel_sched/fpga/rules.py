"""The rules about FPGA regions, in the order in which they count."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Hashable, Iterator

from accel_sched.fpga.fit import Fit
from accel_sched.fpga.identifiers import overlap
from accel_sched.fpga.request import FunctionRequest, functions_of
from accel_sched.model import causes
from accel_sched.model.hosts import Host
from accel_sched.model.options import Obstacle, Option, Severity
from accel_sched.model.rule import (
    NO_COST,
    Context,
    FleetRule,
    FleetView,
    HardwareRule,
    ObstacleRule,
    Score,
    Tier,
)


def asks_for_regions(context: Context) -> bool:
    return any(ask.resource_class in context.roles.fpgas for ask in context.shape.devices)


class OneFunctionPerRegion(ObstacleRule, HardwareRule):
    """Two groups of one server must not load different things into one region."""

    cause = causes.FUNCTION

    def applies(self, context: Context) -> bool:
        return sum(group.function is not None for group in context.groups) > 1

    def obstacles(self, context: Context, option: Option) -> Iterator[Obstacle]:
        loads = [
            (share.device.provider, share.group.function, share.fit)
            for share in option.shares
            if share.fit and share.group.function and not share.device.flat
        ]
        for load, other in itertools.combinations(loads, 2):
            (provider, first, first_fit), (other_provider, second, second_fit) = load, other
            if provider == other_provider and _differ(first, second, first_fit, second_fit):
                severity = Severity.UNSAFE if first.required and second.required else Severity.RISKY
                reason = f"{first.label} and {second.label} would share one region"
                yield Obstacle(severity, "two-functions", reason)


def _differ(first: FunctionRequest, second: FunctionRequest, fit: Fit, other: Fit) -> bool:
    images = first.image or fit.image, second.image or other.image
    if all(images):
        return images[0] != images[1]
    both_warm = fit.warm and other.warm
    both_known = bool(first.functions and second.functions)
    return both_known and not both_warm and not overlap(first.functions, second.functions)


_DOUBTS = (Severity.SUSPECT, Severity.RISKY)


class Doubt(HardwareRule):
    """A region whose last load may have failed, or that may hold another's image, goes last."""

    cause = causes.FUNCTION

    def applies(self, context: Context) -> bool:
        return asks_for_regions(context)

    def score(self, context: Context, option: Option) -> Score:
        doubts = [found for found in _obstacles(option) if found.severity in _DOUBTS]
        if not doubts:
            return NO_COST
        worst = max(doubts)
        return Score(worst.severity, worst.reason, worst.severity)


def _obstacles(option: Option) -> list[Obstacle]:
    return [obstacle for fit in option.fits for obstacle in fit.obstacles]


class Warmth(HardwareRule):
    """A region that already holds the function needs no programming."""

    def applies(self, context: Context) -> bool:
        return any(group.function for group in context.groups)

    def score(self, context: Context, option: Option) -> Score:
        """Each device's own description says whether it is warm, so this gives no reason."""
        return Score(sum(not fit.warm for fit in option.fits if fit.group.function))


class FunctionAvailable(ObstacleRule, HardwareRule):
    """A region must hold the function, or be able to load it without disturbing another server."""

    cause = causes.FUNCTION

    def applies(self, context: Context) -> bool:
        return asks_for_regions(context)

    def obstacles(self, context: Context, option: Option) -> list[Obstacle]:
        certain = (Severity.UNMET, Severity.UNSAFE)
        return [found for found in _obstacles(option) if found.severity in certain]


class CurrentImage(HardwareRule):
    """During a rollout, a server joins the old image only if no region can give it the new."""

    def applies(self, context: Context) -> bool:
        return any(group.function and group.function.pinned for group in context.groups)

    def score(self, context: Context, option: Option) -> Score:
        """Each device's own description says that it is outdated, so this gives no reason."""
        return Score(sum(fit.outdated and not fit.loads for fit in option.fits))


class KnownFit(HardwareRule):
    """A region that is known to have the very image, or to fit it, beats one that only may."""

    def applies(self, context: Context) -> bool:
        return any(group.function for group in context.groups)

    def score(self, context: Context, option: Option) -> Score:
        return Score(sum(fit.unconfirmed for fit in option.fits))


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


@dataclasses.dataclass(frozen=True)
class Copies:
    """The fleet's idle copies of each function, and what it would cost to lose one."""

    # By function id, this counts the regions that another server could use.
    idle: collections.Counter[str]
    demand: Callable[[str], float] = dataclasses.field(compare=False)
    # Most regions are in one of a few states, and a batch judges them again and again.
    _scores: dict[Hashable, Score] = dataclasses.field(default_factory=dict, compare=False)

    def overwritten(self, fit: Fit) -> str | None:
        """Return the id of the function that others could no longer use in the region."""
        if fit.warm or fit.outdated:
            return None
        ids = sorted(function.id for function in fit.region.functions)
        if len(ids) > 1:  # A flat host shows several functions, and any of them might go.
            return max(ids, key=self._loss)
        return next(iter(ids), UNKNOWN if fit.region.marks else None)

    def score(self, option: Option) -> Score:
        if len(option.shares) > 1 or not (fit := option.shares and option.shares[0].fit):
            return self._score(option)
        key = fit.warm or fit.outdated, fit.region
        if key not in self._scores:
            self._scores[key] = self._score(option)
        return self._scores[key]

    def _score(self, option: Option) -> Score:
        # Groups that share a region overwrite it once.
        by_region = {
            share.device.provider: lost
            for share in option.shares
            if share.fit and (lost := self.overwritten(share.fit))
        }
        # The second copy of a function that goes is missed more than the first.
        lost_ids = sorted(by_region.values())
        earlier = (lost_ids[:index].count(lost) for index, lost in enumerate(lost_ids))
        return Score(sum(map(self._loss, lost_ids, earlier)))

    def _loss(self, function_id: str, copies_gone: int = 0) -> float:
        copies = self.idle[function_id] - copies_gone
        return float((self.demand(function_id) + FLOOR) / max(copies, 1) ** COPIES_EXPONENT)


class Loss(FleetRule[Copies], HardwareRule):
    """Overwrite the function that would be missed least."""

    def applies(self, context: Context) -> bool:
        return asks_for_regions(context)

    def survey(self, context: Context, fleet: FleetView) -> Copies:
        return Copies(fleet.tally(_idle_copies), functions_of(context.request.accelerators).demand)

    def score(self, context: Context, option: Option) -> Score:
        return self.findings(context).score(option)

    def gap(self, better: float, worse: float) -> float:
        """Each halving of the loss is worth one lead."""
        return max(math.log2(worse / better), 1) if better else BLANK_LEAD / Tier.LOSS.lead


# A region's description quotes this rule's survey, so the order and ``describe`` share the rule.
LOSS = Loss()


def _idle_copies(context: Context, host: Host) -> list[str]:
    regions = (device.region for device in host.accelerators if device.region)
    return [function.id for region in regions if region.has_room for function in region.functions]
