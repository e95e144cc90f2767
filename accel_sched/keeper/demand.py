"""What is being asked for, as far as placement shows it from one look to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from accel_sched.keeper.bitstreams import Bitstreams
from accel_sched.keeper.planner import RegionState
from accel_sched.policy.demand import Demand


class ObservedDemand:
    def __init__(self) -> None:
        self._demand = Demand()
        self._used: dict[str, int] = {}
        self._names: set[str] = set()

    def observe(self, regions: Sequence[RegionState], bitstreams: Bitstreams) -> None:
        """Count the servers that have come since the last look."""
        for state in regions:
            used = 0 if state.loading else state.region.used
            for _ in range(used - self._used.get(state.uuid, 0)):
                for name in sorted(bitstreams.names_in(state.region)):
                    self._names.add(name)
                    self._demand.record(name)
            self._used[state.uuid] = used

    def shares(self) -> Mapping[str, float]:
        """By function name, for the planner."""
        return {name: self._demand.share(name) for name in self._names}
