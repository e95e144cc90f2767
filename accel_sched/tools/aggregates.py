"""The host aggregates that override a weigher's multiplier."""

from __future__ import annotations

import collections

from accel_sched.clients.compute import Aggregate, Compute


def with_multipliers(nova: Compute) -> dict[str, list[Aggregate]]:
    """For each compute node that is in any, by the uuid of its resource provider."""
    by_host = collections.defaultdict(list)
    for aggregate in nova.aggregates():
        if aggregate.multipliers:
            for host in aggregate.hosts:
                by_host[host].append(aggregate)
    # An aggregate lists nova-compute's hosts, whose names need not be those in placement.
    hosts = nova.hosts_of_nodes() if by_host else {}
    return {node: by_host[host] for node, host in hosts.items() if host in by_host}
