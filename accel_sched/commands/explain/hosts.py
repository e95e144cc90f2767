"""What the options and Nova's aggregates say of each host: its multipliers, and its rack."""

from __future__ import annotations

from collections.abc import Callable

from oslo_config import cfg

from accel_sched.clients.compute import Aggregate, Compute
from accel_sched.commands.shared.aggregates import Aggregates
from accel_sched.errors import ServiceError
from accel_sched.fleet.locations import Topology
from accel_sched.schedule.multipliers import OPTIONS, Multipliers, for_host


class HostSettings:
    def __init__(self, options: cfg.ConfigOpts.GroupAttr, nova: Compute | None) -> None:
        """Without Nova's answer the options hold everywhere, and ``notes`` says so."""
        self._options = options
        self._aggregates: Aggregates | None = None
        # A set that keeps its order.
        self.notes: dict[str, None] = {}
        lost = "Multipliers and racks" if options.topology_keys else "Multipliers"
        if nova is None:
            self.notes[f"Without a cloud, {lost.lower()} in aggregates are left out."] = None
        else:
            try:
                self._aggregates = Aggregates.read(nova, options.topology_keys)
            except ServiceError as error:
                self.notes[f"{lost} in aggregates are left out: {error}"] = None
        self._by_node = self._aggregates.with_multipliers() if self._aggregates else {}

    def multipliers(self, host: str) -> Multipliers:
        own = self._by_node.get(host, [])
        return Multipliers(*(self._multiplier(option, own) for option in OPTIONS))

    def topology(self, name_of: Callable[[str], str]) -> Topology:
        """Without aggregates it has no keys, so no host is refused for lack of a rack."""
        if not self._aggregates:
            return Topology()
        return self._aggregates.topology_of_nodes(self._options.topology_keys, name_of)

    def _multiplier(self, option: str, own: list[Aggregate]) -> float:
        setting = [aggregate for aggregate in own if option in aggregate.metadata]
        value, unusable = for_host(option, self._options[option], (a.metadata for a in setting))
        if setting:
            where = f"in aggregate {' and '.join(aggregate.name for aggregate in setting)}"
            ignored = "" if unusable is None else f", since {unusable!r} is not a finite number"
            self.notes[f"{option} is {value:g} {where}{ignored}."] = None
        return value
