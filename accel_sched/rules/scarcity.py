"""A server keeps off hosts with free accelerators that it does not use, the rarest above all."""

from __future__ import annotations

import collections
import math
from typing import TYPE_CHECKING

from accel_sched.fleet.hosts import Host
from accel_sched.fleet.models import Model, Traits
from accel_sched.rules.base import NO_COST, SCARCITY, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class Scarcity(Rule):
    weigher = SCARCITY
    # At the default multiplier this beats Nova's six weighers together.
    lead = 0.7
    judges_host = True

    def applies(self, state: RequestState) -> bool:
        picks_a_model = any(ask.traits != Traits() for ask in state.shape.devices)
        return picks_a_model or not state.fleet.accelerator_classes <= state.classes

    def score(self, state: RequestState, option: Option) -> Score:
        """The cost is the share of hosts that lack these, so what all hosts have is free."""
        spare = _spare_models(state, option.host)
        if not spare:
            return NO_COST
        shares = state.derived(_shares_of_hosts)
        cost = 1 - math.prod(sorted([shares[model] for model in spare]))
        reason = "the host has scarce accelerators that the server would not use"
        return Score(cost, reason) if cost else NO_COST

    def gap(self, better: float, worse: float) -> float:
        return max(worse - better, self.lead)


def _spare_models(state: RequestState, host: Host) -> set[Model]:
    """Return the host's free models that the server has no use for."""
    free = state.packer.models.among(host, [device for device in host.accelerators if device.free])
    return {model for model in free if not _is_wanted(state, model)}


def _is_wanted(state: RequestState, model: Model) -> bool:
    if model.resource_class not in state.classes:
        return False
    asks = [ask for ask in state.shape.devices if ask.resource_class == model.resource_class]
    return not asks or any(ask.accepts(model) for ask in asks)


def _shares_of_hosts(state: RequestState) -> dict[Model, float]:
    """Return, for each model, the share of the hosts on offer that have one free."""
    hosts = [state.fleet.hosts[uuid] for uuid in state.offers]
    owners = collections.Counter(model for host in hosts for model in _spare_models(state, host))
    return collections.defaultdict(float, {model: n / len(hosts) for model, n in owners.items()})
