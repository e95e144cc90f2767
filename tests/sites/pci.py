"""Models of PCI devices, and the lines of nova.conf that name them."""

from __future__ import annotations

import dataclasses
import enum
import json
from typing import NamedTuple


class Mode(enum.Enum):
    """How far a site has moved its PCI devices to placement."""

    # Only the PCI tracker knows the devices. This is Nova's default.
    TRACKER = "tracker"
    # Computes have report_in_placement on, but the scheduler still has pci_in_placement off.
    HALFWAY = "halfway"
    PLACEMENT = "placement"


class Model(NamedTuple):
    alias: str
    vendor_id: str
    product_id: str
    dev_type: str = "type-PCI"
    # Devices with a physical network serve SR-IOV ports, and are never reported to placement.
    physical_network: str | None = None

    @property
    def resource_class(self) -> str:
        return f"CUSTOM_PCI_{self.vendor_id}_{self.product_id}".upper()

    def alias_line(self, name: str | None = None) -> str:
        """A line for the [pci] section. Two lines with one ``name`` accept either model."""
        ids = {"vendor_id": self.vendor_id, "product_id": self.product_id}
        fields = {"name": name or self.alias, **ids, "device_type": self.dev_type}
        return f"alias = {json.dumps(fields)}\n"

    def device_spec(self) -> str:
        tags = {"physical_network": self.physical_network} if self.physical_network else {}
        return json.dumps({"vendor_id": self.vendor_id, "product_id": self.product_id, **tags})


# NVIDIA's A100 and A10, and the audio function of the A10's chip.
GPU = Model("gpu", "10de", "20b5")
OTHER_GPU = Model("other-gpu", "10de", "2236")
AUDIO = Model("audio", "10de", "1aef")
# A whole ConnectX-6, and its virtual functions.
NIC = Model("nic", "15b3", "101b")
NIC_VF = Model("nic-vf", "15b3", "101c", "type-VF")
# The virtual functions of an Intel E810.
PORT_VF = Model("port-vf", "8086", "1889", "type-VF", "physnet1")
# The virtual functions of an NVIDIA L40, which have the card's own ids.
GPU_VF = Model("gpu-vf", "10de", "26b5", "type-VF")
MODELS = (GPU, OTHER_GPU, AUDIO, NIC, NIC_VF, PORT_VF, GPU_VF)

_FILTERS = (
    "ComputeFilter,ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,"
    "PciPassthroughFilter,NUMATopologyFilter"
)


@dataclasses.dataclass(frozen=True)
class Device:
    """A physical function. With a model of type-VF it stands for ``count`` virtual functions."""

    model: Model
    bus: int
    # None is for firmware that does not tell the device's NUMA node.
    node: int | None = 0
    # The names of its link groups, without the trait's prefix. Only placement shows them.
    links: tuple[str, ...] = ()
    count: int = 1
    function: int = 0

    @property
    def address(self) -> str:
        return f"0000:{self.bus:02x}:00.{self.function}"


def spread(model: Model, devices: int, nodes: int = 2, count: int = 1) -> list[Device]:
    """Devices in equal runs over the NUMA nodes. Each model has its own range of buses."""
    first_bus = 0x20 * (MODELS.index(model) + 1)
    return [Device(model, first_bus + n, n * nodes // devices, count=count) for n in range(devices)]


def scheduler_conf(mode: Mode) -> str:
    """An alias for each model, and the filters that a site with such devices needs."""
    aliases = "".join(model.alias_line() for model in MODELS if not model.physical_network)
    return (
        f"[pci]\n{aliases}"
        f"[filter_scheduler]\nenabled_filters = {_FILTERS}\n"
        f"pci_in_placement = {mode is Mode.PLACEMENT}\n"
    )
