"""A server keeps off hosts with free accelerators that it does not use, the rarest above all."""

from __future__ import annotations

import math
from collections.abc import Mapping

from accel_sched.model.hosts import Host
from accel_sched.model.models import Model, Traits
from accel_sched.model.options import Option
from accel_sched.model.rule import (
    NO_COST,
    Context,
    FleetRule,
    FleetView,
    HardwareRule,
    Score,
    Tier,
)


class Scarcity(FleetRule[Mapping[Model, float]], HardwareRule):
    def applies(self, context: Context) -> bool:
        picks_a_model = any(ask.traits != Traits() for ask in context.shape.devices)
        return picks_a_model or not context.accelerator_classes <= context.classes

    def survey(self, context: Context, fleet: FleetView) -> Mapping[Model, float]:
        """Return, for each model, the share of the hosts on offer that have one free."""
        owners = fleet.tally(_spare_models)
        return {model: count / len(fleet.hosts) for model, count in owners.items()}

    def score(self, context: Context, option: Option) -> Score:
        """The cost is the share of hosts that lack these, so what all hosts have is free."""
        spare = _spare_models(context, option.host)
        if not spare:
            return NO_COST
        shares = self.findings(context)
        cost = 1 - math.prod(sorted([shares.get(model, 0) for model in spare]))
        reason = "the host has scarce accelerators that the server would not use"
        return Score(cost, reason) if cost else NO_COST

    def gap(self, better: float, worse: float) -> float:
        return max((worse - better) / Tier.SCARCITY.lead, 1)


def _spare_models(context: Context, host: Host) -> set[Model]:
    """Return the host's free models that the server has no use for."""
    free = context.packing.models.among(
        host, [device for device in host.accelerators if device.free]
    )
    return {model for model in free if not _is_wanted(context, model)}


def _is_wanted(context: Context, model: Model) -> bool:
    if model.resource_class not in context.classes:
        return False
    asks = [ask for ask in context.shape.devices if ask.resource_class == model.resource_class]
    return not asks or any(ask.accepts(model) for ask in asks)
