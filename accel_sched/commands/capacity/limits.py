"""What stops the next server once all that fit have booted, in an operator's terms."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import os_resource_classes as orc

from accel_sched.commands.capacity.filling import Filled
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.trial import Trial
from accel_sched.fleet.classes import HOST_CLASSES

_NAMES = {
    orc.MEMORY_MB: "RAM",
    orc.VCPU: "vCPUs",
    orc.PCPU: "dedicated CPUs",
    orc.DISK_GB: "disk",
}
_GPU = re.compile("PGPU|CUSTOM_PCI_(10DE|1002|1ED5)_....|CUSTOM_(.*_)?GPU(_.*)?")
_FILTERS = {
    "NUMATopologyFilter": "whose NUMA nodes cannot hold the server",
    "PciPassthroughFilter": "whose free PCI devices do not suit the server",
}
_TOO_FEW = "too few"
_NOT_OFFERED = "that lack a trait or an aggregate that is asked for, or allow no server this large"


class _Need(NamedTuple):
    resource_class: str
    amount: int
    # This is None for a host that has none of it, and so is not about to take the flavor.
    free_on: Callable[[str], int | None]


def describe(trial: Trial, census: Census, filled: Mapping[str, Filled]) -> str:
    for cut in (found for found in filled.values() if found.refusal is None):
        return f"Counting stopped at {len(cut.servers):,} servers on a host, so more may fit."
    needs = list(_needs(trial, census))
    accelerators = census.accelerator_classes.union(dict(trial.state.shape.devices))
    main = next((need for need in needs if need.resource_class in accelerators), None)
    counts: collections.Counter[str] = collections.Counter()
    for host in census.fleet.hosts:
        found = filled.get(host)
        left = _left(main or needs[0], host, found)
        if left is not None and (left or not main):
            counts[_obstacle(census, host, needs, main, found)] += left if main else 1
    then = any(found.servers for found in filled.values())
    if main:
        said = _of_devices(census, main, counts)
    else:
        hosts = "; ".join(f"hosts {why}: {count:,}" for why, count in counts.most_common())
        said = f"no host has room ({hosts})" if hosts else "no host has what the flavor asks for"
    return f"Then {said}." if then else f"{said[0].upper()}{said[1:]}."


def _of_devices(census: Census, main: _Need, counts: collections.Counter[str]) -> str:
    noun = _noun(main.resource_class, census)
    if not counts:
        return f"no {noun} is free"
    parts: list[str] = []
    for why, count in counts.most_common():
        subject = "more" if parts else noun if count == 1 else f"{noun}s"
        free = f"{count:,} {subject} {'is' if count == 1 else 'are'} free"
        if why != _TOO_FEW:
            parts.append(f"{free} on hosts {why}")
        elif len(counts) == 1:
            parts.append(f"{free}, but no host has {main.amount}")
        else:
            parts.append(f"{free} on hosts with fewer than {main.amount}")
    return "; ".join(parts)


def _obstacle(
    census: Census, host: str, needs: list[_Need], main: _Need | None, found: Filled | None
) -> str:
    """Return a clause about hosts."""
    if census.is_down(host):
        return "that are down"
    if census.is_disabled(host):
        return "that are disabled"
    for need in [main, *needs] if main else needs:
        left = _left(need, host, found)
        # A host without a disk of its own uses shared storage.
        if (left or 0) < need.amount and (left is not None or need.resource_class != orc.DISK_GB):
            name = _NAMES.get(need.resource_class, need.resource_class)
            return _TOO_FEW if need is main else f"that lack {name}"
    if not (found and found.refusal):
        return _NOT_OFFERED
    if found.lacks_shared_storage:
        return "whose shared storage is full"
    for removal in found.refusal.filters:
        clause = _FILTERS.get(removal.filter)
        return f"{clause} ({removal.filter})" if clause else f"that {removal.filter} removes"
    for refused in found.refusal.refusals:
        return f"where the scheduler refuses them ({refused.reason})"
    return "where they are not laid out as the flavor asks"


def _left(need: _Need, host: str, found: Filled | None) -> int | None:
    free = need.free_on(host)
    return (
        None if free is None else max(free - need.amount * len(found.servers if found else ()), 0)
    )


def _needs(trial: Trial, census: Census) -> Iterator[_Need]:
    """Yield what each server takes from placement, and then from the PCI tracker."""
    request, fleet = trial.request, census.fleet
    query, amounts = request.queries[0], collections.Counter[str]()
    for suffix in query.groups():
        amounts.update(query.amounts(suffix))
    # RAM comes first, because every host has it.
    for name in sorted(amounts, key=lambda name: (name != orc.MEMORY_MB, name in HOST_CLASSES)):

        def in_placement(host: str, name: str = name) -> int | None:
            having = [
                uuid for uuid in fleet.tree(host) if name in fleet.summaries[uuid]["resources"]
            ]
            return sum(fleet.free(uuid, name) for uuid in having) if having else None

        yield _Need(name, amounts[name], in_placement)
    tracked = [one for one in request.pci_requests if one.is_tracked]
    reports = request.reports(fleet.hosts) if tracked else {}
    for asked in tracked:

        def in_tracker(host: str, request_id: str = asked.id) -> int | None:
            pools = report.pools if (report := reports.get(host)) else ()
            return sum(pool.free for pool in pools if request_id in pool.serves)

        groups = (group for group in trial.state.groups if group.tracked == asked.id)
        aliased = (group for group in request.groups if group.tracked == asked.id)
        known = next((group.amounts[0][0] for group in groups), None)
        yield _Need(known or min(next(aliased).resources), asked.devices, in_tracker)


def _noun(resource_class: str, census: Census) -> str:
    if resource_class in census.fleet.vocabulary.classes.fpgas:
        return "FPGA slot"
    if resource_class == orc.VGPU:
        return "vGPU"
    return "GPU" if _GPU.fullmatch(resource_class) else f"{resource_class} device"
