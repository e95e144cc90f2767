"""What stops the next server once all that fit have booted, in an operator's terms."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import os_resource_classes as orc
from os_traits import MISC_SHARES_VIA_AGGREGATE

from accel_sched.commands.capacity import filling
from accel_sched.commands.capacity.filling import Filled
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.trial import Trial
from accel_sched.engine.fleet import Fleet
from accel_sched.model.classes import HOST_CLASSES
from accel_sched.model.query import meets_required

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
_NOT_OFFERED = "that placement rules out, for a trait, an aggregate or too few on one card"
_NO_STORAGE = "whose shared storage is full"


class _Need(NamedTuple):
    resource_class: str
    amount: int
    # This is None for a host that has none of it, and so is not about to take the flavor.
    free_on: Callable[[str], int | None]


def describe(trial: Trial, census: Census, filled: Mapping[str, Filled], unread: int) -> str:
    """``unread`` counts the hosts that the census skipped, for lack of devices and of free RAM."""
    if any(len(found.servers) >= filling.MAX_ON_A_HOST for found in filled.values()):
        return f"Counting stopped at {filling.MAX_ON_A_HOST:,} servers on a host, so more may fit."
    needs = [*_in_placement(trial, census.fleet), *_in_tracker(trial, census.fleet)]
    no_storage = _lacks_shared_storage(trial, census, filled)
    asked = (ask.resource_class for ask in trial.cycle.ranking.context.shape.devices)
    accelerators = census.accelerator_classes.union(asked)
    main = next((need for need in needs if need.resource_class in accelerators), None)
    counts: collections.Counter[str] = collections.Counter()
    if unread and not main:
        counts[f"that lack {_NAMES[orc.MEMORY_MB]}"] = unread
    for host in census.fleet.hosts:
        found = filled.get(host)
        left = _left(main or needs[0], host, found)
        if left is not None and (left or not main):
            counts[_obstacle(census, host, needs, main, found, no_storage)] += left if main else 1
    then = any(found.servers for found in filled.values())
    if main:
        said = _of_devices(census, main, counts)
    else:
        hosts = "; ".join(f"hosts {why}: {count:,}" for why, count in counts.most_common())
        said = (
            f"no host has room ({hosts})"
            if hosts
            else "no host with what the flavor asks for is free"
        )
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
    census: Census,
    host: str,
    needs: list[_Need],
    main: _Need | None,
    found: Filled | None,
    no_storage: bool,
) -> str:
    """Return a clause about hosts."""
    if census.is_down(host):
        return "that are down"
    if census.is_disabled(host):
        return "that are disabled"
    for need in [main, *needs] if main else needs:
        left = _left(need, host, found)
        if left is None and need.resource_class == orc.DISK_GB:  # The host has no disk of its own.
            if no_storage or (found and found.lacks_shared_storage):
                return _NO_STORAGE
        elif (left or 0) < need.amount:
            name = _NAMES.get(need.resource_class, need.resource_class)
            return _TOO_FEW if need is main else f"that lack {name}"
    if not found:
        return _NOT_OFFERED
    if name := found.filter or "":
        return f"{_FILTERS[name]} ({name})" if name in _FILTERS else f"that {name} removes"
    if found.refusal:
        return f"where the scheduler refuses them ({found.refusal})"
    return _NOT_OFFERED


def _left(need: _Need, host: str, found: Filled | None) -> int | None:
    free = need.free_on(host)
    return (
        None if free is None else max(free - need.amount * len(found.servers if found else ()), 0)
    )


def _lacks_shared_storage(trial: Trial, census: Census, filled: Mapping[str, Filled]) -> bool:
    """Say whether no shared storage at all has room for one more server."""
    fleet, taken = census.fleet, collections.Counter[tuple[str, str]]()
    for amounts in (amounts for found in filled.values() for amounts in found.servers):
        taken.update(amounts)
    size = trial.request.queries[0].amounts("").get(orc.DISK_GB, 0)
    sharing = (
        u for u, one in fleet.summaries.items() if MISC_SHARES_VIA_AGGREGATE in one["traits"]
    )
    return bool(size) and all(
        fleet.free(u, orc.DISK_GB) - taken[u, orc.DISK_GB] < size for u in sharing
    )


def _in_placement(trial: Trial, fleet: Fleet) -> Iterator[_Need]:
    """Groups that ask for one class with the same traits draw on the same providers."""
    query, amounts = trial.request.queries[0], collections.Counter[tuple[str, tuple[str, ...]]]()
    for suffix in query.groups():
        # The traits of the unsuffixed group may be anywhere in the host's tree.
        listed = query.values(f"required{suffix}") if suffix else []
        traits = tuple(
            t for value in listed if not value.startswith("in:") for t in value.split(",")
        )
        amounts.update({(name, traits): n for name, n in query.amounts(suffix).items()})

    def free_on(name: str, traits: Sequence[str], host: str) -> int | None:
        having = [
            uuid
            for uuid in fleet.tree(host)
            if name in fleet.summaries[uuid]["resources"]
            if meets_required(fleet.summaries[uuid]["traits"], traits)
        ]
        return sum(fleet.free(uuid, name) for uuid in having) if having else None

    # RAM comes first, because every host has it.
    for key in sorted(amounts, key=lambda key: (key[0] != orc.MEMORY_MB, key[0] in HOST_CLASSES)):
        yield _Need(key[0], amounts[key], functools.partial(free_on, *key))


def _in_tracker(trial: Trial, fleet: Fleet) -> Iterator[_Need]:
    """A device of the right class counts as free even if the alias does not match it."""
    shown = {group.suffix: group.amounts[0][0] for group in trial.cycle.ranking.context.groups}
    requests = collections.defaultdict(list)
    for group in (group for group in trial.request.groups if group.tracked):
        requests[shown.get(group.suffix) or min(group.resources)].append(group.tracked)
    reports = trial.request.reports(fleet.hosts) if requests else None

    def free_on(name: str, host: str) -> int:
        pools = report.pools if reports and (report := reports.get(host)) else ()
        return sum(
            pool.free
            for pool in pools
            if pool.resource_class == name
            or not trial.request.serves(pool).isdisjoint(requests[name])
        )

    for name, devices in requests.items():
        yield _Need(name, len(devices), functools.partial(free_on, name))


def _noun(resource_class: str, census: Census) -> str:
    if resource_class in census.fleet.vocabulary.classes.fpgas:
        return "FPGA slot"
    if resource_class == orc.VGPU:
        return "vGPU"
    return "GPU" if _GPU.fullmatch(resource_class) else f"{resource_class} device"
