"""GPU hosts as PCI in placement reports them, and the configurations to compare on them."""

from __future__ import annotations

import json

import os_traits

from accel_sched.model.vocabulary import LINK_PREFIX
from accel_sched.sandbox.configurations import WEIGHERS
from accel_sched.sandbox.hardware import RAM, VCPUS, PciIdentity, Provider, host

# An NVIDIA A100 with 80 GB.
VENDOR, PRODUCT = "10de", "20b5"
GPU = f"CUSTOM_PCI_{VENDOR}_{PRODUCT}".upper()
ALIAS = "gpu"

_ALIAS_SPEC = {"name": ALIAS, "vendor_id": VENDOR, "product_id": PRODUCT, "device_type": "type-PCI"}
_FILTERS = "ComputeFilter,ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter"
_PCI_IN_PLACEMENT = f"""
[pci]
alias = {json.dumps(_ALIAS_SPEC)}
[filter_scheduler]
pci_in_placement = true
enabled_filters = {_FILTERS},PciPassthroughFilter"""

# Each of these is a nova.conf that ends inside [filter_scheduler].
STOCK = f"{_PCI_IN_PLACEMENT}\n"
# Nova's own PCI weigher packs, and this much outweighs the weighers that spread.
TUNED = f"{STOCK}pci_weight_multiplier = 100\n"
PLUGIN = f"{WEIGHERS}{STOCK}"

# A placement.conf. As it comes, placement lists every permutation of a host's GPUs.
TUNED_PLACEMENT = """
[placement]
max_allocation_candidates = 1000
allocation_candidates_generation_strategy = breadth-first
[workarounds]
optimize_for_wide_provider_trees = true
"""


def gpu(name: str, *traits: str, numa_node: int = 0) -> Provider:
    own = [os_traits.OWNER_NOVA, os_traits.COMPUTE_MANAGED_PCI_DEVICE]
    return Provider(name, {GPU: 1}, [*own, *traits], pci=PciIdentity(VENDOR, PRODUCT, numa_node))


def gpu_host(
    name: str,
    gpus: int,
    link_size: int = 0,
    numa_nodes: int = 1,
    vcpus: int = VCPUS,
    ram: int = RAM,
) -> Provider:
    """Its GPUs are NAME.gpu0, NAME.gpu1... Each run of ``link_size`` is one link group."""
    devices = []
    for n in range(gpus):
        links = [f"{LINK_PREFIX}{n // link_size}"] if link_size else []
        devices.append(gpu(f"{name}.gpu{n}", *links, numa_node=n * numa_nodes // gpus))
    return host(name, *devices, vcpus=vcpus, ram=ram)


def flavor(gpus: int) -> dict[str, str]:
    return {"pci_passthrough:alias": f"{ALIAS}:{gpus}"} if gpus else {}
