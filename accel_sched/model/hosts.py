"""A compute host and its devices."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import os_resource_classes as orc

from accel_sched.model.locations import Location
from accel_sched.model.numa import Node
from accel_sched.model.pool_use import Wholeness
from accel_sched.model.pools import Pool


class Device(NamedTuple):
    """One provider's inventory of one class. A whole GPU is one unit, and so is a slice."""

    provider: str
    resource_class: str
    free: int = 1
    total: int = 1
    # The host's cards that carry several providers are numbered. Any other device is its own card.
    card: int | None = None
    # The traits of the link groups that the device or its card is in.
    links: frozenset[str] = frozenset()
    # The MiB of the device and of the cards above it, where they report any.
    memory: tuple[int, ...] = ()
    # A flat device is the compute node's own inventory, which stands for all of the real ones.
    flat: bool = False
    # What an FPGA region holds. It is read only for a server that asks for an FPGA.
    region: Any = None
    # Only Nova's PCI tracker knows a device's NUMA node.
    node: int | None = None
    # The ids of the server's PCI requests that the tracker could give the device to.
    serves: frozenset[str] = frozenset()
    # The traits that may tell its model. Links, functions and marks are not among them.
    traits: frozenset[str] = frozenset()
    # It stands for all the free functions of one of the tracker's pools, each a device by itself.
    is_pool: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.provider, self.resource_class

    @property
    def likeness(self) -> Hashable:
        """Return a value that is equal for devices that differ only in which provider they are."""
        return self[1:]

    @property
    def size(self) -> int:
        """Return the number of units that make one whole device."""
        return 1 if self.is_pool else self.total

    @property
    def is_whole(self) -> bool:
        return 0 < self.free == self.total

    @property
    def is_slice(self) -> bool:
        """Say whether a unit is a part of a card, as a vGPU is. An FPGA region does not count."""
        is_part = self.size > 1 or self.resource_class == orc.VGPU
        return is_part and not (self.region or self.flat)

    @property
    def card_id(self) -> int | str:
        return self.provider if self.card is None else self.card


class Multipliers(NamedTuple):
    """What each of our weighers is worth on a host. A weigher that is not loaded has 0."""

    function: float = 0.0
    scarcity: float = 0.0
    packing: float = 0.0

    @property
    def packing_direction(self) -> int:
        """Return 1 to pack, -1 to spread, and 0 to do neither."""
        return (self.packing > 0) - (self.packing < 0)


class Host(NamedTuple):
    """All that placement and Nova know of a compute node. A change to it makes a new Host."""

    uuid: str
    # RAM is in MiB, and these CPUs are the shared ones.
    free_ram: int
    free_cpus: int
    # Full devices are listed too, unless only Nova's PCI tracker knows them.
    accelerators: tuple[Device, ...] = ()
    companions: tuple[Device, ...] = ()
    nodes: tuple[Node, ...] = ()
    # The tracker shows only free devices, so a host of its that runs anything may have more.
    has_unknown_total: bool = False
    # The dedicated CPUs, or None for a host that reports no PCPU.
    free_pinned_cpus: int | None = None
    # The traits of the compute node itself.
    traits: frozenset[str] = frozenset()
    multipliers: Multipliers = Multipliers()
    # Aggregates and server groups list the host under this name.
    name: str = ""
    cell: str | None = None
    # Each key of the host's aggregates, with all of the values that they give it.
    metadata: Mapping[str, frozenset[str]] = {}
    location: Location = ()
    # How many servers of the request's group it has, where a soft policy counts them.
    group_members: int = 0
    # Nova's own weighers put a host whose last build failed behind every other.
    fails_builds: bool = False
    pools: tuple[Pool, ...] = ()
    # These two are read only in a pool that keeps whole hosts. The first counts the servers that
    # are on their way, and the second is the number of accelerators, free or not.
    wholeness: Wholeness = Wholeness.BROKEN
    size: int = 0

    @property
    def devices(self) -> tuple[Device, ...]:
        return self.accelerators + self.companions

    @property
    def hardware(self) -> Hashable:
        """Return what the host has free, with its traits and multipliers, and with no name."""
        return (
            self.free_ram,
            self.free_cpus,
            self.free_pinned_cpus,
            tuple([device[1:] for device in self.accelerators]),
            tuple([device[1:] for device in self.companions]),
            self.nodes,
            self.has_unknown_total,
            self.traits,
            self.multipliers,
        )

    @property
    def is_whole(self) -> bool:
        """Say whether the host has accelerators, and all of them are known to be free."""
        is_known = bool(self.accelerators) and not self.has_unknown_total
        return is_known and all(device.is_whole for device in self.accelerators)


class PciPool(NamedTuple):
    """One free PCI function in Nova's tracker, or the free virtual functions of one."""

    # Its provider's uuid if it has one, and otherwise any name that is unique on the host.
    name: str
    # The class that placement gives it unless the site names another.
    resource_class: str
    free: int
    address: str = ""
    node: int | None = None
    has_physical_network: bool = False
    # Nova's tags, by which an alias or a port matches it.
    tags: frozenset[tuple[str, Any]] = frozenset()
    # Its tags show a network, as they may do without a physical one.
    is_nic: bool = False
    is_virtual: bool = False

    @property
    def slot(self) -> str:
        return self.address.rpartition(".")[0]


class Report(NamedTuple):
    """A host's free PCI devices and NUMA nodes. nova-compute takes from the pools in order."""

    pools: tuple[PciPool, ...] = ()
    nodes: tuple[Node, ...] = ()


class HostFacts(NamedTuple):
    """What Nova knows of a host and placement does not. All but the report pass to the Host."""

    report: Report = Report()
    multipliers: Multipliers = Multipliers()
    name: str = ""
    cell: str | None = None
    metadata: Mapping[str, frozenset[str]] = {}
    location: Location = ()
    group_members: int = 0
    fails_builds: bool = False
    pools: tuple[Pool, ...] = ()
    wholeness: Wholeness = Wholeness.BROKEN
    size: int = 0


class ComputeNode(NamedTuple):
    """A host as Nova has it, whether or not placement offers it to a request."""

    name: str
    # Aggregates list it under this name.
    host: str
    is_up: bool
    is_disabled: bool = False
    report: Report = Report()
    # This is what it would report if it ran no server, or None if that is not known.
    idle: Report | None = None
    # One server gets no more than this of each class, whatever the allocation ratio.
    largest: Mapping[str, int] = {}


def format_mebibytes(mebibytes: int) -> str:
    return f"{mebibytes} MiB" if mebibytes % 1024 else f"{mebibytes // 1024} GiB"
