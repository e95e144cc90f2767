"""The aggregates of the hosts that have accelerators."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from accel_sched.clients.compute import Aggregate
from accel_sched.fleet.fleet import Fleet
from accel_sched.schedule.multipliers import is_finite_number
from accel_sched.tools.findings import OK, WARNING, Finding


class Hosts(NamedTuple):
    """Hosts with accelerators that are in the same aggregates with multipliers."""

    aggregates: Sequence[Aggregate] = ()
    have_regions: bool = True


def group_hosts(by_node: Mapping[str, Sequence[Aggregate]], fleet: Fleet) -> list[Hosts]:
    groups = {}
    for host in fleet.hosts.values():
        aggregates = by_node.get(host.uuid, ())
        names = tuple(aggregate.name for aggregate in aggregates)
        for device in host.accelerators:
            is_region = device.region is not None
            groups[names, is_region] = Hosts(aggregates, is_region)
    return [groups[key] for key in sorted(groups)]


def findings(fleet: Sequence[Hosts]) -> Iterator[Finding]:
    aggregates = {found.name: found for hosts in fleet for found in hosts.aggregates}
    yield Finding(OK, f"Aggregates that set multipliers on accelerator hosts: {len(aggregates)}.")
    for name, aggregate in sorted(aggregates.items()):
        for key, text in sorted(aggregate.multipliers.items()):
            if not is_finite_number(text):
                cause = f"Aggregate {name} has {key}={text!r}, which is not a finite number."
                yield Finding(WARNING, cause, "Correct it, or unset it.")
