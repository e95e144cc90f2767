"""A server keeps off hosts with free accelerators that it does not use, the rarest above all."""

from __future__ import annotations

import collections
import math
from typing import TYPE_CHECKING

from accel_sched.fleet.hosts import Host
from accel_sched.rules.base import NO_COST, SCARCITY, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class Scarcity(Rule):
    weigher = SCARCITY
    # At the default multiplier this beats Nova's six weighers together.
    lead = 0.7
    judges_host = True

    def applies(self, state: RequestState) -> bool:
        return not state.fleet.accelerator_classes <= state.classes

    def score(self, state: RequestState, option: Option) -> Score:
        """The cost is the share of hosts that lack these, so what all hosts have is free."""
        spare = _spare_classes(state, option.host)
        if not spare:
            return NO_COST
        shares = state.derived(_shares_of_hosts)
        cost = 1 - math.prod([shares[name] for name in sorted(spare)])
        reason = "the host has scarce accelerators that the server would not use"
        return Score(cost, reason) if cost else NO_COST

    def gap(self, better: float, worse: float) -> float:
        return max(worse - better, self.lead)


def _spare_classes(state: RequestState, host: Host) -> set[str]:
    free = {device.resource_class for device in host.accelerators if device.free}
    return free - state.classes


def _shares_of_hosts(state: RequestState) -> dict[str, float]:
    """Return, for each class, the share of the hosts on offer that have one free."""
    hosts = [state.fleet.hosts[uuid] for uuid in state.offers]
    owners = collections.Counter(name for host in hosts for name in _spare_classes(state, host))
    return collections.defaultdict(float, {name: n / len(hosts) for name, n in owners.items()})
