"""Which of placement's PCI devices share a slot, and so are one card.

The scheduler reads addresses from Nova's PCI tracker, which no API shows. But nova-compute also
names each provider for its address.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import os_traits

from accel_sched.fleet.fleet import Fleet
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.pci_roles import ADDRESS_IN_NAME
from accel_sched.fleet.sources.pci_tracker import PciPool, Report


def reports(fleet: Fleet, name_of: Callable[[str], str]) -> dict[str, Report]:
    """Stand in for the tracker on each host that has a later function of some slot."""
    found = {}
    for host in fleet.hosts.values():
        pools = tuple(
            PciPool(device.provider, device.resource_class, device.free, address[1])
            for device in _pci_devices(fleet, host)
            if (address := ADDRESS_IN_NAME.search(name_of(device.provider)))
        )
        if not all(pool.address.endswith(".0") for pool in pools):
            found[host.uuid] = Report(pools)
    return found


def unknown(fleet: Fleet, name_of: Callable[[str], str]) -> set[str]:
    """Return the providers of PCI devices whose names do not tell their slots."""
    devices = (device for host in fleet.hosts.values() for device in _pci_devices(fleet, host))
    return {
        device.provider
        for device in devices
        if not ADDRESS_IN_NAME.search(name_of(device.provider))
    }


def _pci_devices(fleet: Fleet, host: Host) -> Iterator[Device]:
    for device in host.devices:
        if os_traits.COMPUTE_MANAGED_PCI_DEVICE in fleet.summaries[device.provider]["traits"]:
            yield device
