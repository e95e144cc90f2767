"""Nova's PCI tracker: what an alias asks of it, and what it adds to the hosts in placement.

The tracker lists free devices only, so it gives no totals. A device that placement has too counts
once, and gains its NUMA node and its card.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import os_resource_classes as orc
import os_traits

from accel_sched.model import numa
from accel_sched.model.candidates import Candidate, Summaries
from accel_sched.model.classes import ResourceClasses, pci_class
from accel_sched.model.groups import Group
from accel_sched.model.hosts import Device, Host, PciPool, Report
from accel_sched.model.options import Build, Option, Picks
from accel_sched.model.pci_roles import PciFunction
from accel_sched.model.request import MAX_ACCELERATOR_GROUPS, PciRequest
from accel_sched.model.rule import Context
from accel_sched.pci import builds

# This gives the ids of the server's PCI requests that a pool could serve.
Serves = Callable[[PciPool], frozenset[str]]


class _Devices(NamedTuple):
    accelerators: tuple[Device, ...]
    companions: tuple[Device, ...]
    # Some accelerators are in the tracker alone, which does not list those that are taken.
    hides_taken: bool


class PciTracker:
    """The tracker's devices as one request sees them."""

    def __init__(
        self,
        classes: ResourceClasses,
        serves: Serves = lambda pool: frozenset(),
        counts_come_from_tracker: bool = False,
    ) -> None:
        """For a server that asks the tracker alone for a device, the tracker says what is free."""
        # Each PCI request that placement is not asked about has the classes that could serve it.
        self.serving: dict[str, set[str]] = collections.defaultdict(set)
        self._serves = serves
        self._counts_come_from_tracker = counts_come_from_tracker
        self._roles = classes.pci
        self._is_accelerator = functools.cache(classes.is_accelerator)
        # Halfway through a move to placement, the hosts that have moved show the site's classes.
        self._site_classes: dict[str, str] = {}
        # Hosts that have the same pools, and no device in placement, share these.
        self._devices: dict[tuple[PciPool, ...], _Devices] = {}
        self._builds: dict[Hashable, Build] = {}

    def learn(self, reports: Iterable[Report], summaries: Summaries) -> None:
        distinct = {report.pools for report in reports}
        for pool in (pool for pools in distinct for pool in pools):
            if pool.name in summaries and len(own := summaries[pool.name]["resources"]) == 1:
                self._site_classes.setdefault(pool.resource_class, next(iter(own)))
        for pools in distinct:
            self._roles.learn([self._function(pool, summaries) for pool in pools])
        self._is_accelerator.cache_clear()
        self._devices.clear()

    def site_class(self, name: str) -> str:
        return self._site_classes.get(name, name)

    def merge(self, host: Host, report: Report, summaries: Summaries) -> Host:
        if not report.pools and not (self._counts_come_from_tracker and host.devices):
            return host
        if host.devices:
            devices = self._merge(host, report.pools, summaries)
        elif (known := self._devices.get(report.pools)) is not None:
            devices = known
        else:
            devices = self._devices[report.pools] = self._merge(host, report.pools, summaries)
        ram = summaries[host.uuid]["resources"].get(orc.MEMORY_MB)
        return host._replace(
            accelerators=devices.accelerators,
            companions=devices.companions,
            has_unknown_total=devices.hides_taken and bool(ram and ram["used"]),
        )

    def foresee(self, context: Context, host: Host, candidate: Candidate) -> Build:
        if not _depends_on_layout(context, host):
            return Build()
        request = context.request
        chosen: dict[PciRequest, list[Device]] = collections.defaultdict(list)
        for suffix, providers in candidate["mappings"].items():
            if suffix and (pci := request.pci_request(suffix)):
                chosen[pci] += [device for device in host.devices if device.provider in providers]
        if chosen:
            return builds.foresee(host, context.shape, request.pci_requests, chosen)
        key = host.accelerators, host.companions, host.nodes if context.shape.cells else ()
        if (build := self._builds.get(key)) is None:
            build = self._builds[key] = builds.foresee(
                host, context.shape, request.pci_requests, {}
            )
        return build

    def count_room(self, context: Context, host: Host, most: int) -> int:
        if not _depends_on_layout(context, host):
            return most
        return builds.count_room(host, context.shape, context.request.pci_requests, most)

    def count_devices(self, pci_request: str, report: Report) -> int:
        return sum(pool.free for pool in report.pools if pci_request in self._serves(pool))

    def could_build(self, context: Context, report: Report) -> bool:
        devices = [_device(p, p.resource_class, self._serves(p), True) for p in report.pools]
        aliases = [request for request in context.request.pci_requests if not request.is_port]
        host = Host("", 0, 0, tuple(devices), nodes=report.nodes)
        return bool(builds.count_room(host, context.shape, aliases, 1))

    def picks_of_move(self, context: Context, host: Host) -> Sequence[Picks]:
        return builds.picks_of_move(host, context.shape, context.request.pci_requests)

    def after_build(self, context: Context, report: Report, option: Option) -> Report:
        """Return the report that nova-compute will make once it has built the server."""
        devices = [*(share.device for share in option.shares), *option.companions]
        taken = collections.Counter(device.provider for device in devices if device.serves)
        left = (pool._replace(free=pool.free - taken[pool.name]) for pool in report.pools)
        nodes, seating = report.nodes, option.build.seating
        nodes = numa.after_seating(nodes, seating, context.shape.cells) if seating else nodes
        return Report(tuple([pool for pool in left if pool.free > 0]), nodes)

    def _merge(self, host: Host, pools: Sequence[PciPool], summaries: Summaries) -> _Devices:
        unpaired = {device.provider: device for device in host.devices}
        in_placement = {device.resource_class for device in unpaired.values()}
        placed_accelerators = {device.provider for device in host.accelerators}
        cards = _cards([pool for pool in pools if pool.name in unpaired], len(unpaired))
        is_counted = self._counts_come_from_tracker
        accelerators: list[Device] = []
        companions: list[Device] = []
        hides_taken = False
        for pool in pools:
            name, serves = self._class_of(pool), self._serves(pool)
            if device := unpaired.pop(pool.name, None):
                name = device.resource_class
                # nova-compute attaches a device only once both have it free.
                free = pool.free if is_counted else min(pool.free, device.free)
                card = cards.get(pool.name, device.card)
                paired = device._replace(free=free, card=card, node=pool.node, serves=serves)
                (accelerators if pool.name in placed_accelerators else companions).append(paired)
            elif name in in_placement and not (is_counted or pool.has_physical_network):
                continue  # Just after a restart, a pool may not name its provider yet.
            else:
                is_accelerator = self._is_accelerator(name, True)
                hides_taken |= is_accelerator
                if pool.free:
                    devices = accelerators if is_accelerator else companions
                    devices.append(_device(pool, name, serves, is_accelerator))
            if is_counted or not device:
                for request in serves:
                    self.serving[request].add(name)
        accelerators += self._without_pools(host.accelerators, unpaired, summaries)
        companions += self._without_pools(host.companions, unpaired, summaries)
        return _Devices(tuple(accelerators), tuple(companions), hides_taken)

    def _class_of(self, pool: PciPool) -> str:
        """Placement has no pools of SR-IOV ports, even of a product that it has others of."""
        name = pool.resource_class
        return name if pool.has_physical_network else self.site_class(name)

    def _function(self, pool: PciPool, summaries: Summaries) -> PciFunction:
        in_placement = summaries[pool.name]["resources"] if pool.name in summaries else ()
        name = next(iter(in_placement), None) or self._class_of(pool)
        is_nic = pool.is_nic or pool.has_physical_network
        return PciFunction(name, pool.resource_class, pool.address, is_nic, pool.is_virtual)

    def _without_pools(
        self, devices: Iterable[Device], unpaired: Mapping[str, Device], summaries: Summaries
    ) -> Iterator[Device]:
        """A pool that is empty may be missing, and placement may not have its allocation yet."""
        for device in devices:
            if device.provider in unpaired:
                is_pci = (
                    os_traits.COMPUTE_MANAGED_PCI_DEVICE in summaries[device.provider]["traits"]
                )
                yield (
                    device._replace(free=0) if is_pci and self._counts_come_from_tracker else device
                )


def alias_class(fields: Mapping[str, Any]) -> str:
    """Return the class that Nova asks placement for, given one line of an alias."""
    name = (fields.get("resource_class") or "").upper()
    if not name:
        return pci_class(fields.get("vendor_id"), fields.get("product_id"))
    return name if name in orc.STANDARDS or orc.is_custom(name) else str(orc.normalize_name(name))


def tracked_groups(
    request_id: str, alias: str, lines: Sequence[Mapping[str, Any]], devices: int
) -> list[Group]:
    """Return a group for each device that an alias asks of the tracker.

    Each line of the alias is a model, and any of them will do. A line may name no product. The
    name of the alias then serves as its class, until the hosts show one.
    """
    classes = {
        alias_class(line) if _names_product(line) else str(orc.normalize_name(alias)): 1
        for line in lines
    }
    # One group too many is enough for the request to be refused.
    numbers = range(min(devices, MAX_ACCELERATOR_GROUPS + 1))
    return [Group(f"{request_id}-{number}", classes, tracked=request_id) for number in numbers]


def _names_product(line: Mapping[str, Any]) -> bool:
    return bool(line.get("resource_class") or (line.get("vendor_id") and line.get("product_id")))


def _depends_on_layout(context: Context, host: Host) -> bool:
    """On a host without devices, no rule cares where a server's CPUs are."""
    return bool(context.request.pci_requests or (context.shape.cells and host.devices))


def _device(pool: PciPool, name: str, serves: frozenset[str], is_accelerator: bool) -> Device:
    """Without totals, an accelerator's virtual function cannot be told as a part of its card."""
    return Device(
        pool.name, name, pool.free, pool.free, node=pool.node, serves=serves, is_pool=is_accelerator
    )


def _cards(pools: Iterable[PciPool], first_number: int) -> dict[str, int]:
    """The functions of one PCI slot are one card."""
    slots: dict[str, list[str]] = collections.defaultdict(list)
    for pool in pools:
        if pool.address:
            slots[pool.slot].append(pool.name)
    shared = (names for names in slots.values() if len(names) > 1)
    return {name: number for number, names in enumerate(shared, first_number) for name in names}
