"""Hosts with NUMA nodes and PCI devices, and how nova-compute describes them when they are idle."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import os_traits
from nova import objects

from accel_sched.model.vocabulary import LINK_PREFIX
from accel_sched.sandbox.hardware import Provider, host
from tests.sites.pci import Device

GIB = 1024
_KIB_PER_MIB = 1024
_SMALL_PAGE_KIB, _HUGE_PAGE_KIB = 4, GIB * _KIB_PER_MIB


class Node(NamedTuple):
    shared_cpus: int = 32
    dedicated_cpus: int = 0
    ram: int = 256 * GIB
    # This many GiB of ``ram`` are huge pages of 1 GiB.
    huge_pages: int = 0
    # By default each node is a socket of its own.
    socket: int | None = None


SHARED_NODE = Node()
DEDICATED_NODE = Node(shared_cpus=0, dedicated_cpus=32)


@dataclasses.dataclass
class Machine:
    name: str
    devices: Sequence[Device] = ()
    nodes: Sequence[Node] = (SHARED_NODE, SHARED_NODE)
    # Aggregate metadata, such as {"rack": "r1"}.
    location: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # These stand for options of its nova.conf. None follows the site's mode.
    reserved_host_memory_mb: int = 0
    cpu_allocation_ratio: float = 1.0
    ram_allocation_ratio: float = 1.0
    report_in_placement: bool | None = None

    def device_provider(self, device: Device) -> Provider | None:
        """Return None for a device that placement does not hear of."""
        if not self.report_in_placement or device.model.physical_network:
            return None
        links = [f"{LINK_PREFIX}{link}" for link in device.links]
        return Provider(
            f"{self.name}_{device.address.upper()}",
            {device.model.resource_class: device.count},
            [os_traits.OWNER_NOVA, os_traits.COMPUTE_MANAGED_PCI_DEVICE, *links],
        )

    def provider_tree(self) -> Provider:
        root = host(
            self.name,
            *filter(None, map(self.device_provider, self.devices)),
            vcpus=sum(node.shared_cpus for node in self.nodes),
            ram=sum(node.ram for node in self.nodes),
            inventory={"PCPU": sum(node.dedicated_cpus for node in self.nodes)},
            traits=[os_traits.COMPUTE_SOCKET_PCI_NUMA_AFFINITY],
        )
        root.inventory = {name: total for name, total in root.inventory.items() if total}
        root.limits = {
            "MEMORY_MB": {
                "reserved": self.reserved_host_memory_mb,
                "allocation_ratio": self.ram_allocation_ratio,
            },
            "VCPU": {"allocation_ratio": self.cpu_allocation_ratio},
        }
        root.location = dict(self.location)
        return root

    def numa_topology(self) -> Any:
        """The CPUs have no hyperthreads, and are numbered node by node."""
        cpu_ids, cells = itertools.count(), []
        for number, node in enumerate(self.nodes):
            shared = set(itertools.islice(cpu_ids, node.shared_cpus))
            dedicated = set(itertools.islice(cpu_ids, node.dedicated_cpus))
            cell = objects.NUMACell(
                id=number,
                socket=number if node.socket is None else node.socket,
                cpuset=shared,
                pcpuset=dedicated,
                siblings=[{cpu} for cpu in sorted(shared | dedicated)],
                pinned_cpus=set(),
                cpu_usage=0,
                memory=node.ram,
                memory_usage=0,
                mempages=_pages(node),
                network_metadata=objects.NetworkMetadata(physnets=set(), tunneled=False),
            )
            cells.append(cell)
        return objects.NUMATopology(cells=cells)


def _pages(node: Node) -> list[Any]:
    small_kib = node.ram * _KIB_PER_MIB - node.huge_pages * _HUGE_PAGE_KIB
    totals = {_SMALL_PAGE_KIB: small_kib // _SMALL_PAGE_KIB, _HUGE_PAGE_KIB: node.huge_pages}
    return [
        objects.NUMAPagesTopology(size_kb=size, total=total, used=0, reserved=0)
        for size, total in totals.items()
    ]
