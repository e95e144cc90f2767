"""The hardware that libvirt reports, and the ``[pci]`` lines that a site would write for it."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from nova.tests.fixtures import libvirt as fakelibvirt

NUMA_NODES = 2
FUNCTIONS_PER_NIC = 2

# These are an NVIDIA H100 and a virtual function of a Mellanox ConnectX-6.
GPU = {"vendor_id": "10de", "product_id": "2330"}
NIC = {"vendor_id": "15b3", "product_id": "101c"}
DEVICE_SPECS = [json.dumps(GPU), json.dumps(NIC)]
ALIASES = [
    json.dumps({"name": "gpu", "device_type": "type-PCI", **GPU}),
    json.dumps({"name": "nic", "device_type": "type-VF", **NIC}),
]


@dataclasses.dataclass(frozen=True)
class Machine:
    """A host with two NUMA nodes, which share its CPUs, memory and devices equally."""

    name: str
    gpus: int = 8
    nics: int = 0
    cpus: int = 32
    ram_gib: int = 256
    rack: str | None = None

    def host_info(self) -> Any:
        info = fakelibvirt.HostInfo(
            cpu_nodes=NUMA_NODES,
            cpu_cores=self.cpus // NUMA_NODES,
            kB_mem=self.ram_gib * 1024 * 1024,
        )
        # The fake hands this to Nova as the host's MiB, though it sized the nodes from it in KiB.
        info.kB_mem //= 1024
        return info

    def pci_info(self) -> Any:
        devices = fakelibvirt.HostPCIDevicesInfo(num_pfs=0, num_vfs=0)

        def add(kind: str, bus: int, function: int, node: int, **more: Any) -> None:
            devices.add_device(kind, bus, 0, function, len(devices.devices), node, **more)

        for index in range(self.gpus):
            node = index * NUMA_NODES // self.gpus
            add("PCI", 0x10 + index, 0, node, vend_id=GPU["vendor_id"], prod_id=GPU["product_id"])
        for index in range(self.nics):
            bus, node = 0x40 + index, index * NUMA_NODES // self.nics
            card = {"vend_id": NIC["vendor_id"], "vf_ratio": FUNCTIONS_PER_NIC}
            add("PF", bus, 0, node, prod_id="101b", **card)
            for function in range(1, FUNCTIONS_PER_NIC + 1):
                add(
                    "VF", bus, function, node, prod_id=NIC["product_id"], parent=(bus, 0, 0), **card
                )
        return devices
