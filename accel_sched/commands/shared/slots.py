"""Which of placement's PCI devices share a slot, and so are one card.

The scheduler reads addresses from Nova's PCI tracker, which no API shows. But nova-compute also
names each provider for its address.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import os_traits

from accel_sched.engine.fleet import Fleet
from accel_sched.model.hosts import PciPool, Report
from accel_sched.model.pci_roles import ADDRESS_IN_NAME


def reports(fleet: Fleet, hosts: Iterable[str], name_of: Callable[[str], str]) -> dict[str, Report]:
    """Stand in for the tracker. A host has pools only if it has a later function of some slot."""
    found = {}
    for host in hosts:
        pools = tuple(
            PciPool(provider, name, fleet.free(provider, name), address[1])
            for provider in _pci_providers(fleet, host)
            if (address := ADDRESS_IN_NAME.search(name_of(provider)))
            for name in fleet.summaries[provider]["resources"]
        )
        found[host] = Report(() if all(pool.address.endswith(".0") for pool in pools) else pools)
    return found


def unknown(fleet: Fleet, hosts: Iterable[str], name_of: Callable[[str], str]) -> set[str]:
    """Return the providers of PCI devices whose names do not tell their slots."""
    providers = (provider for host in hosts for provider in _pci_providers(fleet, host))
    return {provider for provider in providers if not ADDRESS_IN_NAME.search(name_of(provider))}


def _pci_providers(fleet: Fleet, host: str) -> list[str]:
    managed = os_traits.COMPUTE_MANAGED_PCI_DEVICE
    return [uuid for uuid in fleet.tree(host) if managed in fleet.summaries[uuid]["traits"]]
