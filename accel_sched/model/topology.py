"""Where a host's devices sit: on which card, and in which link group."""

from __future__ import annotations

import os_resource_classes as orc

from accel_sched.model.devices import Device, HostRoom
from accel_sched.model.providers import Candidate, Fleet, amounts_in

CPU_CLASSES = (orc.VCPU, orc.PCPU)


def card_of(fleet: Fleet, uuid: str) -> str:
    """The provider above a region. A device right under the compute node is its own card."""
    summary = fleet.summaries[uuid]
    parent: str | None = summary["parent_provider_uuid"]
    return parent if parent and parent != summary["root_provider_uuid"] else uuid


def links_of(fleet: Fleet, uuid: str) -> frozenset[str]:
    """The link-group traits of a device and of its card."""
    card, links_in = card_of(fleet, uuid), fleet.vocabulary.links_in
    links = links_in(*fleet.summaries[uuid]["traits"])
    return links if card == uuid else links | links_in(*fleet.summaries[card]["traits"])


def link_group_of(fleet: Fleet, uuid: str) -> str:
    """A device outside every link group is a group by itself."""
    return min(links_of(fleet, uuid), default=uuid)


def room_of(fleet: Fleet, host: str) -> HostRoom:
    """The devices are in the order of ``fleet.accelerators``."""
    links: dict[str, int] = {}
    cards: dict[str, int] = {}
    devices = []
    for uuid, name in fleet.accelerators.get(host, ()):
        own_links, card = links_of(fleet, uuid), card_of(fleet, uuid)
        link_number = links.setdefault(min(own_links), len(links)) if own_links else -1
        card_number = cards.setdefault(card, len(cards)) if card != uuid else -1
        free, capacity = fleet.free(uuid, name), fleet.capacity(uuid, name)
        devices.append(Device(name, free, capacity, link_number, card_number))
    cpus = sum(fleet.free(host, name) for name in CPU_CLASSES)
    return HostRoom(fleet.free(host, orc.MEMORY_MB), cpus, tuple(devices))


def room_after(fleet: Fleet, host: str, before: HostRoom, candidate: Candidate) -> HostRoom:
    ram, cpus, devices = before.ram, before.cpus, list(before.devices)
    accelerators = fleet.accelerators.get(host, [])
    for uuid, name, amount in amounts_in(candidate):
        if name == orc.MEMORY_MB:
            ram -= amount
        elif name in CPU_CLASSES:
            cpus -= amount
        elif name in fleet.accelerator_classes and (uuid, name) in accelerators:
            index = accelerators.index((uuid, name))
            devices[index] = devices[index]._replace(free=devices[index].free - amount)
    return HostRoom(ram, cpus, tuple(devices))
