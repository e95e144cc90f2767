"""Among hosts that pack equally well, a server breaks the fewest whole racks."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING

from accel_sched.fleet.locations import Domain, domains
from accel_sched.rules.base import NO_COST, PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class WholeRacks(Rule):
    weigher = PACKING
    judges_host = True
    looks_at_whole_fleet = True
    # Racers that have lost a claim need not agree on the rack.
    slack = 0.5

    def applies(self, state: RequestState) -> bool:
        return bool(state.groups and state.topology)

    def score(self, state: RequestState, option: Option) -> Score:
        """After that it takes the rack with fewest whole hosts, so that the others can drain."""
        own = domains(state.location(option.host.uuid))
        if not own:
            return NO_COST
        whole_hosts = state.derived(_count_whole_hosts)
        broken = [domain for domain in own if whole_hosts[domain] >= state.topology.sizes[domain]]
        cost = len(broken) + whole_hosts[own[0]] / (whole_hosts[own[0]] + 1)
        reason = (
            f"starts on {state.topology.describe(broken[0])}, which was whole" if broken else ""
        )
        return Score(cost, reason)


def _count_whole_hosts(state: RequestState) -> collections.Counter[Domain]:
    hosts = (state.fleet.hosts[uuid] for uuid in state.offers)
    whole = (host.uuid for host in hosts if host.accelerators and host.is_whole)
    return collections.Counter(domain for uuid in whole for domain in domains(state.location(uuid)))
