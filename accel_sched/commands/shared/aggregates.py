"""Nova's aggregates, as far as they give compute nodes multipliers or say where they stand."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence

from accel_sched.clients.compute import Aggregate, Compute
from accel_sched.fleet.locations import Topology


@dataclasses.dataclass(frozen=True)
class Aggregates:
    listed: Sequence[Aggregate] = ()
    # By its uuid, each compute node has the name under which aggregates list it.
    hosts: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, nova: Compute, topology_keys: Sequence[str]) -> Aggregates:
        """The list of compute nodes is long, so it is read only if some aggregate matters."""
        listed = nova.aggregates()
        matter = (one.multipliers or one.metadata.keys() & topology_keys for one in listed)
        return cls(listed, nova.hosts_of_nodes() if any(matter) else {})

    def with_multipliers(self) -> dict[str, list[Aggregate]]:
        """Return the aggregates that set a multiplier, by the uuid of each compute node in them."""
        by_host = collections.defaultdict(list)
        for aggregate in self.listed:
            for host in aggregate.hosts if aggregate.multipliers else ():
                by_host[host].append(aggregate)
        return {node: by_host[host] for node, host in self.hosts.items() if host in by_host}

    def topology(self, keys: Sequence[str]) -> Topology:
        """This is the scheduler's own, which knows a host by the name that aggregates list."""
        return Topology(keys, ((one.metadata, one.hosts) for one in self.listed))

    def topology_of_nodes(self, keys: Sequence[str], name_of: Callable[[str], str]) -> Topology:
        """This one knows a host by the name that ``name_of`` gives to its compute node's uuid."""
        names = collections.defaultdict(list)
        for node, host in self.hosts.items():
            names[host].append(name_of(node))
        return Topology(
            keys,
            (
                (one.metadata, [name for host in one.hosts for name in names.get(host, [host])])
                for one in self.listed
            ),
        )
