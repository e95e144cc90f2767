"""Among hosts that pack equally well, a server breaks the fewest whole racks."""

from __future__ import annotations

import collections
from collections.abc import Hashable

from accel_sched.model.hosts import Host
from accel_sched.model.locations import Domain, domains
from accel_sched.model.options import Option
from accel_sched.model.rule import (
    NO_COST,
    Context,
    FleetRule,
    FleetView,
    Score,
)

# A host that shows no accelerator may be full or may have none, so its rack may be whole.
PERHAPS = 0.5
# This only settles ties.
DRAINING = 0.25


# This counts the hosts on offer, by their domain and by whether they are whole.
_Counts = collections.Counter[tuple[Domain, bool]]


class WholeRacks(FleetRule[_Counts]):
    # Racers that have lost a claim need not agree on the rack.
    slack = DRAINING

    applies = staticmethod(Context.has_racks)

    def survey(self, context: Context, fleet: FleetView) -> _Counts:
        return fleet.tally(_domains_of)

    def score(self, context: Context, option: Option) -> Score:
        """After that it takes the rack with fewest whole hosts, so that the others can drain."""
        own = domains(option.host.location)
        if not own:
            return NO_COST
        counts = self.findings(context)
        whole = {domain: counts[domain, True] for domain in own}
        intact = [domain for domain in own if not counts[domain, False]]
        sure = [domain for domain in intact if whole[domain] >= context.topology.sizes[domain]]
        cost = len(sure) + PERHAPS * (len(intact) - len(sure))
        cost += DRAINING * whole[own[0]] / (whole[own[0]] + 1)
        if sure:
            return Score(cost, f"starts on {context.topology.describe(sure[0])}, which was whole")
        return Score(cost)

    def key(self, host: Host) -> Hashable:
        return host.location


def _domains_of(context: Context, host: Host) -> list[tuple[Domain, bool]]:
    is_whole = host.is_whole
    return [(domain, is_whole) for domain in domains(host.location)] if host.accelerators else []
