"""What our weighers are worth on each host, from the options and Nova's aggregates."""

from __future__ import annotations

from oslo_config import cfg

from accel_sched.clients.compute import Aggregate, Compute
from accel_sched.errors import ServiceError
from accel_sched.schedule.multipliers import OPTIONS, Multipliers, for_host


class HostMultipliers:
    def __init__(self, options: cfg.ConfigOpts.GroupAttr, nova: Compute | None) -> None:
        """Without Nova's answer the options hold everywhere, and ``notes`` says so."""
        self._options = options
        self._by_node: dict[str, list[Aggregate]] = {}
        # A set that keeps its order.
        self.notes: dict[str, None] = {}
        if nova is None:
            self.notes["Without a cloud, multipliers in aggregates are left out."] = None
            return
        try:
            self._by_node = nova.multiplier_aggregates()
        except ServiceError as error:
            self.notes[f"Multipliers in aggregates are left out: {error}"] = None

    def __call__(self, host: str) -> Multipliers:
        own = self._by_node.get(host, [])
        return Multipliers(*(self._multiplier(option, own) for option in OPTIONS))

    def _multiplier(self, option: str, own: list[Aggregate]) -> float:
        setting = [aggregate for aggregate in own if option in aggregate.metadata]
        value, unusable = for_host(option, self._options[option], (a.metadata for a in setting))
        if setting:
            where = f"in aggregate {' and '.join(aggregate.name for aggregate in setting)}"
            ignored = "" if unusable is None else f", since {unusable!r} is not a finite number"
            self.notes[f"{option} is {value:g} {where}{ignored}."] = None
        return value
