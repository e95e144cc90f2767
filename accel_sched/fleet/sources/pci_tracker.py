"""Adding what Nova's PCI tracker reports to a host that placement has shown.

The tracker lists free devices only, so it gives no totals. A device that placement has too counts
once, and gains its NUMA node and its card.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import os_resource_classes as orc
import os_traits

from accel_sched.fleet.candidates import Summaries
from accel_sched.fleet.classes import ResourceClasses
from accel_sched.fleet.fragmentation import Shape
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.numa import Node, Seating, after_seating
from accel_sched.fleet.pci_roles import PciFunction


class PciPool(NamedTuple):
    """One PCI function, or the virtual functions of one."""

    # This is its provider's uuid if it has one, and otherwise any name that is unique on the host.
    name: str
    # This is the class that placement gives it unless the site names another.
    resource_class: str
    free: int
    address: str = ""
    node: int | None = None
    has_physical_network: bool = False
    # These are the ids of the current request's PCI requests that it could serve.
    serves: frozenset[str] = frozenset()
    # Its tags show a network, as they may do without a physical one.
    is_nic: bool = False
    is_virtual: bool = False

    @property
    def slot(self) -> str:
        return self.address.rpartition(".")[0]


class Report(NamedTuple):
    """A host's free PCI devices and NUMA nodes. nova-compute takes from the pools in order."""

    pools: tuple[PciPool, ...]
    nodes: tuple[Node, ...] = ()


class TrackerReader:
    def __init__(self, classes: ResourceClasses, is_asked: bool) -> None:
        """If the request ``is_asked`` of the tracker, the tracker says what is free."""
        self.reports: dict[str, Report] = {}
        # Each PCI request that placement is not asked about has the classes that could serve it.
        self.serving: dict[str, set[str]] = collections.defaultdict(set)
        self._is_asked = is_asked
        self._roles = classes.pci
        self._is_accelerator = functools.cache(classes.is_accelerator)
        # Halfway through a move to placement, the hosts that have moved show the site's classes.
        self._site_classes: dict[str, str] = {}

    def add(self, reports: Mapping[str, Report], summaries: Summaries) -> None:
        self.reports.update(reports)
        for pool in (pool for report in reports.values() for pool in report.pools):
            if pool.name in summaries and len(own := summaries[pool.name]["resources"]) == 1:
                self._site_classes.setdefault(pool.resource_class, next(iter(own)))
        for report in reports.values():
            self._roles.learn([self._function(pool, summaries) for pool in report.pools])
        self._is_accelerator.cache_clear()

    def site_class(self, name: str) -> str:
        """Return the class that the site gives to the devices that have this one by default."""
        return self._site_classes.get(name, name)

    def take(self, root: str, shape: Shape, seating: Seating, devices: Iterable[Device]) -> None:
        """Count a server of ours as built there, as nova-compute will report it."""
        if report := self.reports.get(root):
            taken = collections.Counter(device.provider for device in devices if device.serves)
            self.reports[root] = report._replace(
                pools=tuple(one._replace(free=one.free - taken[one.name]) for one in report.pools),
                nodes=after_seating(report.nodes, seating, shape.cells),
            )

    def merge(self, host: Host, summaries: Summaries) -> Host:
        report = self.reports[host.uuid]
        unpaired = {device.provider: device for device in host.devices}
        in_placement = {device.resource_class for device in unpaired.values()}
        placed_accelerators = {device.provider for device in host.accelerators}
        cards = _cards([pool for pool in report.pools if pool.name in unpaired], len(unpaired))
        accelerators: list[Device] = []
        companions: list[Device] = []
        hides_taken = False
        for pool in report.pools:
            name = self._class_of(pool)
            if device := unpaired.pop(pool.name, None):
                name = device.resource_class
                (accelerators if pool.name in placed_accelerators else companions).append(
                    device._replace(
                        # nova-compute attaches a device only once both have it free.
                        free=pool.free if self._is_asked else min(pool.free, device.free),
                        card=cards.get(pool.name, device.card),
                        node=pool.node,
                        serves=pool.serves,
                    )
                )
            elif name in in_placement and not (self._is_asked or pool.has_physical_network):
                continue  # Just after a restart, a pool may not name its provider yet.
            else:
                is_accelerator = self._is_accelerator(name, True)
                hides_taken |= is_accelerator
                if pool.free:
                    devices = accelerators if is_accelerator else companions
                    devices.append(_device(pool, name, is_accelerator))
            if self._is_asked or not device:
                for request in pool.serves:
                    self.serving[request].add(name)
        accelerators += self._without_pools(host.accelerators, unpaired, summaries)
        companions += self._without_pools(host.companions, unpaired, summaries)
        ram = summaries[host.uuid]["resources"].get(orc.MEMORY_MB)
        return host._replace(
            accelerators=tuple(accelerators),
            companions=tuple(companions),
            nodes=report.nodes,
            has_unknown_total=hides_taken and bool(ram and ram["used"]),
        )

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
                traits = summaries[device.provider]["traits"]
                is_taken = self._is_asked and os_traits.COMPUTE_MANAGED_PCI_DEVICE in traits
                yield device._replace(free=0) if is_taken else device


def _device(pool: PciPool, resource_class: str, is_accelerator: bool) -> Device:
    """Without totals, an accelerator's virtual function cannot be told as a part of its card."""
    return Device(
        pool.name,
        resource_class,
        pool.free,
        pool.free,
        node=pool.node,
        serves=pool.serves,
        is_pool=is_accelerator,
    )


def _cards(pools: Iterable[PciPool], first_number: int) -> dict[str, int]:
    """The functions of one PCI slot are one card."""
    slots: dict[str, list[str]] = collections.defaultdict(list)
    for pool in pools:
        if pool.address:
            slots[pool.slot].append(pool.name)
    shared = (names for names in slots.values() if len(names) > 1)
    return {name: number for number, names in enumerate(shared, first_number) for name in names}
