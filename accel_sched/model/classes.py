"""Which resource classes are accelerators, which are their companions, and which are neither."""

from __future__ import annotations

import enum
import fnmatch
import re
from collections.abc import Collection, Iterable, Mapping

import os_resource_classes as orc

from accel_sched.model.pci_roles import PciRoles

CYBORG_FPGA: str = orc.FPGA
ACCELERATOR_PREFIX = "CUSTOM_ACCELERATOR_"
MEMORY_PREFIX = "CUSTOM_ACCELERATOR_MEMORY_"
# These belong to the host itself or to its shared storage, wherever placement has them.
HOST_CLASSES = frozenset(
    {orc.VCPU, orc.PCPU, orc.MEMORY_MB, orc.DISK_GB, orc.MEM_ENCRYPTION_CONTEXT, orc.IPV4_ADDRESS}
)

_BLAZAR_LEASE_PREFIX = "CUSTOM_RESERVATION_"
_PCI_CLASS = re.compile("CUSTOM_PCI_[0-9A-F]{4}_[0-9A-F]{4}")
# Cyborg has CUSTOM_NIC, CUSTOM_SSD and CUSTOM_PCI, and sites use such words in their own classes.
_COMPANION_CLASS = re.compile("CUSTOM_PCI|CUSTOM(_.*)?_(NIC|SSD|NVME|NVSWITCH)(_.*)?")
# A provider with a physical_network has the first of these.
_COMPANION_TRAITS = ("CUSTOM_PHYSNET_", "CUSTOM_VNIC_TYPE_", "HW_NIC_", "STORAGE_DISK_")


class Role(enum.Enum):
    # An FPGA, a GPU, a slice of one or the like. It is packed, and it is scarce.
    ACCELERATOR = enum.auto()
    # Any other device, such as a NIC or a disk. It is spread, and it is never scarce.
    COMPANION = enum.auto()


class ResourceClasses:
    def __init__(
        self,
        fpgas: Collection[str] = (),
        accelerators: Iterable[str] = (),
        ignored: Iterable[str] = (),
    ) -> None:
        """The site's own lists. The last two may have patterns, such as CUSTOM_PCI_8086_*."""
        self._accelerators = list(accelerators)
        self._ignored = list(ignored)
        self.pci = PciRoles()
        self.fpgas = frozenset(
            name
            for name in (CYBORG_FPGA, "CUSTOM_ACCELERATOR_FPGA", *fpgas)
            if not (name in self._ignored or (name not in fpgas and self._is_ignored(name)))
        )

    def role(self, name: str, nested: bool = False, traits: Iterable[str] = ()) -> Role | None:
        """Return None for a class that is no device.

        ``nested`` says that its provider is, or may turn out to be, below the compute node. On the
        node itself a custom class may be a licence or bare metal. ``traits`` are the provider's.
        """
        if name in self.fpgas:
            return Role.ACCELERATOR
        if self._is_ignored(name):
            return Role.COMPANION if nested else None
        if name in (orc.PGPU, orc.VGPU) or _matches(name, self._accelerators):
            return Role.ACCELERATOR
        if name in HOST_CLASSES or name.startswith((MEMORY_PREFIX, _BLAZAR_LEASE_PREFIX)):
            return None
        if name.startswith(ACCELERATOR_PREFIX):
            return Role.ACCELERATOR
        if not nested:
            return None
        return Role.ACCELERATOR if self._seems_accelerator(name, traits) else Role.COMPANION

    def slots_in(self, amounts: Mapping[str, int]) -> int:
        """Count the slots of FPGA regions among these amounts, which are by class."""
        return sum(amounts.get(name, 0) for name in self.fpgas)

    def is_accelerator(self, name: str, nested: bool = False, traits: Iterable[str] = ()) -> bool:
        return self.role(name, nested, traits) is Role.ACCELERATOR

    def is_known_accelerator(self, name: str) -> bool:
        """Say whether the name settles it. Of a site's own name, only a host can tell."""
        return self.is_accelerator(name, nested=bool(_PCI_CLASS.fullmatch(name)))

    def may_be_listed_bare_metal(self, name: str) -> bool:
        """Say whether the site lists as an accelerator a class that an Ironic node could have."""
        is_listed = _matches(name, self._accelerators) and self.is_accelerator(name)
        return is_listed and orc.is_custom(name) and not _PCI_CLASS.fullmatch(name)

    def _seems_accelerator(self, name: str, traits: Iterable[str]) -> bool:
        if not orc.is_custom(name) or any(trait.startswith(_COMPANION_TRAITS) for trait in traits):
            return False
        return not (_COMPANION_CLASS.fullmatch(name) or self.pci.is_companion(name))

    def _is_ignored(self, name: str) -> bool:
        """A class that is listed by its full name as an accelerator escapes a pattern."""
        if name in self._ignored:
            return True
        return name not in self._accelerators and _matches(name, self._ignored)


def pci_class(vendor_id: str | None, product_id: str | None) -> str:
    """Return the class that Nova gives a PCI device for which the site names none."""
    return f"CUSTOM_PCI_{vendor_id}_{product_id}".upper()


def is_memory(resource_class: str) -> bool:
    return resource_class.startswith(MEMORY_PREFIX)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
