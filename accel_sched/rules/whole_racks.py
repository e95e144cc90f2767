"""Among hosts that pack equally well, a server breaks the fewest whole racks."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, NamedTuple

from accel_sched.fleet.locations import Domain, domains
from accel_sched.rules.base import NO_COST, PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

# A host that shows no accelerator may be full or may have none, so its rack may be whole.
PERHAPS = 0.5
# This only settles ties.
DRAINING = 0.25


class _Hosts(NamedTuple):
    """These count each domain's hosts that are on offer."""

    whole: collections.Counter[Domain]
    broken: collections.Counter[Domain]


class WholeRacks(Rule):
    weigher = PACKING
    judges_host = True
    looks_at_whole_fleet = True
    # Racers that have lost a claim need not agree on the rack.
    slack = DRAINING

    def applies(self, state: RequestState) -> bool:
        return bool(state.groups and state.topology)

    def score(self, state: RequestState, option: Option) -> Score:
        """After that it takes the rack with fewest whole hosts, so that the others can drain."""
        own = domains(state.location(option.host.uuid))
        if not own:
            return NO_COST
        whole, broken = state.derived(_count_hosts)
        intact = [domain for domain in own if not broken[domain]]
        sure = [domain for domain in intact if whole[domain] >= state.topology.sizes[domain]]
        cost = len(sure) + PERHAPS * (len(intact) - len(sure))
        cost += DRAINING * whole[own[0]] / (whole[own[0]] + 1)
        if sure:
            return Score(cost, f"starts on {state.topology.describe(sure[0])}, which was whole")
        return Score(cost)


def _count_hosts(state: RequestState) -> _Hosts:
    counts = _Hosts(collections.Counter(), collections.Counter())
    for host in (state.fleet.hosts[uuid] for uuid in state.offers):
        if host.accelerators:
            kind = counts.whole if host.is_whole else counts.broken
            kind.update(domains(state.location(host.uuid)))
    return counts
