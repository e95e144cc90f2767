"""One device in the table of Nova's PCI tracker, with the server that has it."""

from __future__ import annotations

import datetime
from typing import NamedTuple

from accel_sched.model.classes import pci_class
from accel_sched.model.pci_roles import PciFunction


class PciDevice(NamedTuple):
    # This is the uuid of its compute node.
    node: str
    address: str
    # A virtual function has the address of its card, and any other device its own.
    card: str
    vendor_id: str
    product_id: str
    device_type: str
    is_nic: bool = False
    server: str | None = None
    project: str | None = None
    # nova-compute found the device gone at this time, and it has not come back.
    lost_at: datetime.datetime | None = None

    @property
    def product(self) -> str:
        """Return the class that the device has in placement unless the site names another."""
        return pci_class(self.vendor_id, self.product_id)

    @property
    def function(self) -> PciFunction:
        is_virtual = self.device_type == "type-VF"
        return PciFunction(self.product, self.product, self.address, self.is_nic, is_virtual)
