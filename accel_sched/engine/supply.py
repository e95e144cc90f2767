"""What a refused server needs, and how much of that every host has, on offer or not.

Placement's reply names only the hosts that fit, and the cause of a refusal lies on the others.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import os_resource_classes as orc
import os_traits

from accel_sched.engine.ports import PlacementReads, Tracker
from accel_sched.model.candidates import Summaries, Summary, by_root
from accel_sched.model.classes import HOST_CLASSES
from accel_sched.model.hosts import ComputeNode
from accel_sched.model.query import CandidateQuery, meets_required
from accel_sched.model.rule import Context

# Refusals come in storms, so finding a cause asks placement at most this often.
MAX_CALLS = 3


class Cloud(NamedTuple):
    """All hosts, as Nova's records have them."""

    nodes: Mapping[str, ComputeNode]
    # These are Nova's aggregates, or anything with their ``uuid``, ``hosts`` and ``metadata``.
    aggregates: Sequence[Any]
    # These are the providers that are known already. Placement is asked about the rest if need be.
    summaries: Summaries
    placement: PlacementReads
    # This is false if there may be further hosts, in a cell that was not read.
    is_whole: bool = True


class Need(NamedTuple):
    """All that one server asks of one resource."""

    resource_class: str
    amount: int
    # The least and the most that one request group asks, which one provider must then give.
    smallest: int = 1
    largest: int = 1
    # These are the values of the groups' parameter ``required``.
    traits: tuple[str, ...] = ()
    # No provider may serve two of the groups.
    is_isolated: bool = False
    # This is the id of the PCI request, if only Nova's tracker is asked for the devices.
    tracked: str | None = None
    alias: str = ""
    # The unsuffixed group's traits may be the host's or the device's.
    is_unsuffixed: bool = False
    # The cloud has GPUs of several models, so a sentence must say which one it counts.
    is_one_of_several_models: bool = False


class Stock(NamedTuple):
    """How much of a need one host has."""

    units: int
    # Placement gives no request group parts of several providers, so some units may be of no use.
    usable: int


_NONE = Stock(0, 0)


def needs_of(query: CandidateQuery, context: Context) -> list[Need]:
    """Return the devices first, then RAM, and then the host's other resources."""
    request, needs = context.request, []
    for pci in request.pci_requests:
        if pci.is_tracked:
            shown = [min(group.classes) for group in context.groups if group.tracked == pci.id]
            asked = [
                min(g.resources) for g in request.accelerators.all_groups if g.tracked == pci.id
            ]
            name = [*shown, *asked, "SR-IOV"][0]
            needs.append(Need(name, pci.devices, tracked=pci.id, alias=pci.alias))
    # Groups that ask for one class with the same traits draw on the same providers.
    amounts = collections.defaultdict(list)
    for suffix in query.groups():
        required = tuple(query.values(f"required{suffix}"))
        for name, amount in query.amounts(suffix).items():
            traits = required if suffix or name not in HOST_CLASSES else ()
            amounts[name, traits].append((suffix, amount))
    isolates = query.values("group_policy") == ["isolate"]
    for (name, traits), shares in amounts.items():
        suffixes, sizes = zip(*shares)
        aliases = (pci.alias for pci in map(request.pci_request, suffixes) if pci)
        need = Need(name, sum(sizes), min(sizes), max(sizes), traits, isolates and all(suffixes))
        needs.append(need._replace(alias=next(aliases, ""), is_unsuffixed="" in suffixes))
    return sorted(
        needs, key=lambda n: (n.resource_class in HOST_CLASSES, n.resource_class != orc.MEMORY_MB)
    )


class Supply:
    """Counts what each host has of a need. A count is None where it cannot be known."""

    def __init__(self, cloud: Cloud, tracker: Tracker, device_class: str | None) -> None:
        """``device_class`` is that of the server's first device in placement, if it has one."""
        self._nodes, self._placement = cloud.nodes, cloud.placement
        self._tracker = tracker
        self._device_class = device_class
        self._calls_left = MAX_CALLS
        self._has_asked_for_all = False
        self._listed: dict[str, set[str]] = {}
        self._trees = by_root(cloud.summaries)
        # The hosts that need no call come first, since one of them often settles a question.
        self.hosts = sorted(cloud.nodes, key=lambda host: host not in self._trees)

    def tree(self, host: str) -> Mapping[str, Summary]:
        """Return the host's providers. Placement shows none of a host that is quite full."""
        if host not in self._trees and not self._has_asked_for_all:
            self._ask_for_all()
        return self._trees.get(host, {})

    def free(self, need: Need, host: str) -> Stock | None:
        if need.tracked:
            count = self._tracker.count_devices(need.tracked, self._nodes[host].report)
            return Stock(count, count)
        if self._is_shown(host):
            return self._in_placement(need, host, is_idle=False)
        if need.resource_class == orc.MEMORY_MB:  # Placement's own cap may have cut its reply.
            with_ram = self._list(f"{orc.MEMORY_MB}:1")
            return _NONE if with_ram is not None and host not in with_ram else None
        return _NONE if need.resource_class == self._device_class else None

    def installed(self, need: Need, host: str) -> Stock | None:
        """Count what the host would have free if it ran no server."""
        node = self._nodes[host]
        if need.tracked:
            if not (node.idle and need.alias):  # The table of devices has no physical networks.
                return None
            count = self._tracker.count_devices(need.tracked, node.idle)
            return Stock(count, count)
        if self._is_shown(host):
            return self._in_placement(need, host, is_idle=True)
        if (most := node.largest.get(need.resource_class)) is not None:
            return Stock(most, most) if most < need.largest else None
        has_no_device = host in self._trees or (need.alias and node.idle and not node.idle.pools)
        return _NONE if has_no_device and need.resource_class not in HOST_CLASSES else None

    def has_own_disk(self, host: str) -> bool:
        return any(orc.DISK_GB in summary["resources"] for summary in self.tree(host).values())

    def lacks_shared_disk(self, gibibytes: int) -> bool:
        sharing = self._list(f"{orc.DISK_GB}:{gibibytes}", os_traits.MISC_SHARES_VIA_AGGREGATE)
        return sharing == set()

    def _is_shown(self, host: str) -> bool:
        return any(summary["resources"] for summary in self.tree(host).values())

    def _in_placement(self, need: Need, host: str, is_idle: bool) -> Stock | None:
        if need.resource_class == orc.DISK_GB and not self.has_own_disk(host):
            return None
        resources = [own["resources"][need.resource_class] for own in self._serving(need, host)]
        # A device is reserved while it is drained, or until it is cleaned, and then shows no size.
        if is_idle and not all(own["capacity"] for own in resources):
            return None
        amounts = [max(own["capacity"] - (0 if is_idle else own["used"]), 0) for own in resources]
        # Whatever the allocation ratio, a server gets no more than its host really has.
        most = self._nodes[host].largest.get(need.resource_class, need.largest)
        if min(most, max(amounts, default=0)) < need.largest:
            return Stock(min(most, sum(amounts)) if most < need.largest else sum(amounts), 0)
        usable = (amount - amount % need.smallest for amount in amounts)
        if need.is_isolated:
            usable = (min(amount, need.largest) for amount in usable)
        return Stock(sum(amounts), sum(usable if need.smallest == need.largest else amounts))

    def _serving(self, need: Need, host: str) -> list[Summary]:
        having = [
            own for own in self.tree(host).values() if need.resource_class in own["resources"]
        ]
        traits: Sequence[str] = need.traits
        if traits and need.is_unsuffixed:  # Those that tell the host's devices apart name a model.
            held = [set(device["traits"]) for device in having]
            telling = set.union(*held) - set.intersection(*held) if held else set()
            traits = [t for value in traits for t in value.split(",") if t.lstrip("!") in telling]
        return [own for own in having if meets_required(own["traits"], traits)]

    def _ask_for_all(self) -> None:
        """One question finds each host that has any RAM free, and that is nearly always all."""
        self._has_asked_for_all = True
        shown = self._find(orc.MEMORY_MB)
        if self._device_class and self._nodes.keys() - self._trees.keys():
            with_free_devices = self._list(f"{self._device_class}:1") or set()
            if self._calls_left > 0 and with_free_devices - shown.keys():
                self._find(self._device_class)

    def _find(self, resource_class: str) -> Summaries:
        self._calls_left -= 1
        query = CandidateQuery((("resources", f"{resource_class}:1"),))
        summaries = self._placement.find(query).summaries
        # A host that is known stays as the request saw it, since that is what refused it.
        self._trees = by_root(summaries) | self._trees
        return summaries

    def _list(self, resources: str, trait: str | None = None) -> set[str] | None:
        if resources not in self._listed and self._calls_left > 0:
            self._calls_left -= 1
            query = CandidateQuery((("resources", resources),)).setting("required", trait)
            self._listed[resources] = self._placement.providers_matching(query.params)
        return self._listed.get(resources)
