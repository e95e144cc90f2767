"""Nova's aggregates, as far as they give compute nodes multipliers or say where they stand."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from accel_sched.clients.compute import Aggregate, Compute
from accel_sched.engine.facts import HostDirectory, for_host, multipliers_of
from accel_sched.errors import ServiceError
from accel_sched.model.hosts import HostFacts, Multipliers, Report
from accel_sched.model.locations import Topology
from accel_sched.model.pools import Pool, read_pool

if TYPE_CHECKING:
    from oslo_config import cfg


@dataclasses.dataclass(frozen=True)
class Aggregates:
    listed: Sequence[Aggregate] = ()
    # By its uuid, each compute node has the name under which aggregates list it.
    hosts: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, nova: Compute) -> Aggregates:
        """The list of compute nodes is long, so it is read only if some aggregate has metadata."""
        listed = nova.aggregates()
        return cls(listed, nova.hosts_of_nodes() if any(each.metadata for each in listed) else {})

    def with_multipliers(self) -> dict[str, list[Aggregate]]:
        """Return the aggregates that set a multiplier, by the uuid of each compute node in them."""
        by_host = collections.defaultdict(list)
        for aggregate in self.listed:
            if aggregate.multipliers:
                for host in aggregate.hosts:
                    by_host[host].append(aggregate)
        return {node: by_host[host] for node, host in self.hosts.items() if host in by_host}

    def pools(self) -> list[Pool]:
        return [pool for pool, _ in map(read_pool, self.listed) if pool]

    def topology(self, keys: Sequence[str]) -> Topology:
        """This is the scheduler's own, which knows a host by the name that aggregates list."""
        return Topology(keys, ((aggregate.metadata, aggregate.hosts) for aggregate in self.listed))

    def topology_of_nodes(self, keys: Sequence[str], name_of: Callable[[str], str]) -> Topology:
        """This one knows a host by the name that ``name_of`` gives to its compute node's uuid."""
        names = collections.defaultdict(list)
        for node, host in self.hosts.items():
            names[host].append(name_of(node))
        return Topology(
            keys,
            (
                (
                    aggregate.metadata,
                    [name for host in aggregate.hosts for name in names.get(host, [host])],
                )
                for aggregate in self.listed
            ),
        )


class HostSettings:
    """What the options and the aggregates say of each host: its multipliers, and its rack."""

    def __init__(
        self,
        options: cfg.ConfigOpts.GroupAttr,
        read: Callable[[], Aggregates] | None,
        weighers: Collection[str] = (),
    ) -> None:
        """Without Nova's answer the options hold everywhere, and ``notes`` says so.

        If ``weighers`` names some of ours, the others count for nothing.
        """
        self._options = options
        self._weighers = weighers or Multipliers._fields
        self._aggregates: Aggregates | None = None
        # A set that keeps its order.
        self.notes: dict[str, None] = {}
        lost = "Multipliers and racks" if options.topology_keys else "Multipliers"
        if read is None:
            self.notes[f"Without a cloud, {lost.lower()} in aggregates are left out."] = None
        else:
            try:
                self._aggregates = read()
            except ServiceError as error:
                self.notes[f"{lost} in aggregates are left out: {error}"] = None
        # Without aggregates there are no keys, so no host is refused for lack of a rack.
        keys = options.topology_keys if self._aggregates else ()
        self._hosts = self._aggregates.hosts if self._aggregates else {}
        listed = self._aggregates.listed if self._aggregates else ()
        self._directory = HostDirectory(listed, keys, self.multipliers)
        self.topology = self._directory.topology

    def facts(self, uuid: str, node_name: str, report: Report) -> HostFacts:
        return self._directory.facts(self._hosts.get(uuid, node_name), None, report)

    def multipliers(self, aggregates: Sequence[Aggregate]) -> Multipliers:
        return multipliers_of(self._weighers, lambda option: self._multiplier(option, aggregates))

    def _multiplier(self, option: str, own: Sequence[Aggregate]) -> float:
        setting = [aggregate for aggregate in own if option in aggregate.metadata]
        value, unusable = for_host(option, self._options[option], (a.metadata for a in setting))
        if setting:
            where = f"in aggregate {' and '.join(aggregate.name for aggregate in setting)}"
            ignored = "" if unusable is None else f", since {unusable!r} is not a finite number"
            self.notes[f"{option} is {value:g} {where}{ignored}."] = None
        return value
