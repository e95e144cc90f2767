"""A compute host and its devices."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import os_resource_classes as orc

from accel_sched.fleet.numa import Node
from accel_sched.fleet.regions import Region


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
    region: Region | None = None
    # Only Nova's PCI tracker knows a device's NUMA node.
    node: int | None = None
    # These are the ids of the current request's PCI requests that the tracker could give it to.
    serves: frozenset[str] = frozenset()
    # These are the traits that may tell its model. Links, functions and marks are not among them.
    traits: frozenset[str] = frozenset()
    # It stands for all the free functions of one of the tracker's pools, each a device by itself.
    is_pool: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.provider, self.resource_class

    @property
    def likeness(self) -> Hashable:
        """This is equal for devices that differ only in which provider they are."""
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


class Host(NamedTuple):
    uuid: str
    # RAM is in MiB, and these CPUs are the shared ones.
    free_ram: int
    free_cpus: int
    # These include the devices that are full, unless only Nova's PCI tracker knows them.
    accelerators: tuple[Device, ...] = ()
    companions: tuple[Device, ...] = ()
    # A host has these once Nova has loaded it, if it has PCI devices.
    nodes: tuple[Node, ...] = ()
    # The tracker shows only free devices, so a host of its that runs anything may have more.
    has_unknown_total: bool = False
    # These are the dedicated CPUs. None is for a host that reports no PCPU.
    free_pinned_cpus: int | None = None
    # These are the compute node's own traits, if placement has accelerators of the host.
    traits: frozenset[str] = frozenset()

    @property
    def devices(self) -> tuple[Device, ...]:
        return self.accelerators + self.companions

    @property
    def likeness(self) -> Hashable:
        """This is equal for hosts that no rule can tell apart."""
        accelerators = tuple([device[1:] for device in self.accelerators])
        companions = tuple([device[1:] for device in self.companions])
        return self.free_ram, self.free_cpus, accelerators, companions, self[5:]

    @property
    def is_whole(self) -> bool:
        return not self.has_unknown_total and all(device.is_whole for device in self.accelerators)
