"""Which of placement's PCI devices share a slot, and so are one card.

The scheduler reads addresses from Nova's PCI tracker, which no API shows. But nova-compute also
names each provider for its address.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterable, Iterator

import os_traits

from accel_sched.fleet.fleet import Fleet
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.pci_roles import PciFunction, PciRoles
from accel_sched.fleet.providers import Provider
from accel_sched.fleet.sources.pci_tracker import PciPool, Report

_ADDRESS = re.compile(r"_([0-9A-F]{4,}:[0-9A-F]{2}:[0-9A-F]{2}\.[0-7])$")


def reports(fleet: Fleet, name_of: Callable[[str], str]) -> dict[str, Report]:
    """Stand in for the tracker on each host that has a later function of some slot."""
    found = {}
    for host in fleet.hosts.values():
        pools = tuple(
            PciPool(device.provider, device.resource_class, device.free, address[1])
            for device in _pci_devices(fleet, host)
            if (address := _ADDRESS.search(name_of(device.provider)))
        )
        if not all(pool.address.endswith(".0") for pool in pools):
            found[host.uuid] = Report(pools)
    return found


def teach(roles: PciRoles, devices: Iterable[tuple[Provider, Iterable[str]]]) -> None:
    """Show which classes are side functions of cards. Each provider comes with its classes."""
    by_host: dict[str, list[PciFunction]] = collections.defaultdict(list)
    for provider, classes in devices:
        if address := _ADDRESS.search(provider.name):
            by_host[provider.root] += [PciFunction(name, name, address[1]) for name in classes]
    for functions in by_host.values():
        roles.learn(functions)


def unknown(fleet: Fleet, name_of: Callable[[str], str]) -> set[str]:
    """Return the providers of PCI devices whose names do not tell their slots."""
    devices = (device for host in fleet.hosts.values() for device in _pci_devices(fleet, host))
    return {device.provider for device in devices if not _ADDRESS.search(name_of(device.provider))}


def _pci_devices(fleet: Fleet, host: Host) -> Iterator[Device]:
    for device in host.devices:
        if os_traits.COMPUTE_MANAGED_PCI_DEVICE in fleet.summaries[device.provider]["traits"]:
            yield device
