"""Taking providers out of service by reserving all that they have, and putting them back."""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import os_traits

from accel_sched.clients.concurrency import fan_out
from accel_sched.clients.placement import PlacementClient, retrying
from accel_sched.errors import BadInput
from accel_sched.fleet import hostlist, ownership
from accel_sched.fleet.classes import ResourceClasses
from accel_sched.fleet.providers import Inventory, Provider
from accel_sched.inventory import changes
from accel_sched.text import nearest, printable

# Cyborg forgets what was reserved when a device's size changes, but leaves this trait alone.
DRAINED = "CUSTOM_ACCEL_SCHED_DRAINED"

# Nova reserves such a device when a server takes it, until the operator has cleaned it.
_ONE_TIME_USE = "HW_PCI_ONE_TIME_USE"
_PCI_ADDRESS = re.compile(r"_[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$", re.IGNORECASE)
WITHOUT_PLACEMENT = (
    "To take a device from Nova's PCI tracker, leave its address out of the host's [pci] "
    "device_spec once no server has it, and restart nova-compute. Until then, disable the host "
    "with openstack compute service set --disable"
)
_TRACKER_ADVICE = (
    f"A device that only the PCI tracker knows has no provider to reserve. {WITHOUT_PLACEMENT}"
)


class Selection(NamedTuple):
    providers: list[Provider]
    # These one-time-use devices stay reserved, because only their host was named.
    maybe_unclean: list[Provider]
    # A drain found these drained under a name that it was given. Placement cannot keep that fact.
    drained_before: list[Provider]


def inventories_of(provider: Provider) -> dict[str, Inventory]:
    """Return the inventories that a drain reserves."""
    if ownership.is_cyborgs(provider) or ownership.is_novas_pci(provider):
        return dict(provider.inventories)
    return changes.our_inventories(provider)


def is_lost(provider: Provider) -> bool:
    """It was drained, and something other than undrain has offered it again."""
    return DRAINED in provider.traits and any(i.capacity for i in provider.inventories.values())


def select(
    placement: PlacementClient, names: Sequence[str], drained: bool, classes: ResourceClasses
) -> Selection:
    """Find the providers that these names of hosts, devices and regions stand for."""
    providers = placement.providers()
    by_name = {provider.name: provider for provider in providers}
    if unknown := [name for name in names if name not in by_name]:
        raise _unknown(unknown[0], by_name)
    named = {by_name[name].uuid for name in names}
    ours = {p.uuid: p for p in providers if ownership.is_our_provider(p) or ownership.is_cyborgs(p)}
    pci = _pci_devices(placement, named, classes)
    below = collections.defaultdict(set)
    for provider in (*ours.values(), *pci):
        for above in (provider.uuid, provider.parent, provider.root):
            below[above].add(provider)
    selected: set[Provider] = set()
    for provider in (by_name[name] for name in names):
        if not below[provider.uuid]:
            raise _cannot_drain(provider)
        selected |= below[provider.uuid]
        # While a card's memory is all reserved, the scheduler finds none for its regions.
        if not drained and provider.parent in ours:
            selected.add(ours[provider.parent])
    spared = set() if drained else {p for p in pci if p.uuid not in named and _may_be_unclean(p)}
    before = _drained_among(placement, (p for p in selected if drained and p.uuid not in named))
    return Selection(_by_name(selected - spared), _by_name(spared), _by_name(before))


def _drained_among(placement: PlacementClient, providers: Iterable[Provider]) -> list[Provider]:
    """Return the drained ones that an undrain of their host would offer."""
    read = fan_out(lambda p: p if p.inventories else placement.read(p), list(providers), "provider")
    return [
        provider
        for provider in filter(None, read)
        if any(map(changes.is_drained, inventories_of(provider).values()))
        and not _may_be_unclean(provider)
    ]


def _pci_devices(
    placement: PlacementClient, named: Collection[str], classes: ResourceClasses
) -> list[Provider]:
    """Read Nova's PCI devices that are named, and the accelerators among those of named hosts."""
    managed = placement.providers_with_trait(os_traits.COMPUTE_MANAGED_PCI_DEVICE)
    listed = [p for p in managed if p.uuid in named or p.root in named]
    return [
        device
        for device in filter(None, fan_out(placement.read, listed, "device"))
        if device.uuid in named
        or any(classes.is_accelerator(name, True, device.traits) for name in device.inventories)
    ]


def _may_be_unclean(device: Provider) -> bool:
    is_reserved = any(map(changes.is_drained, device.inventories.values()))
    return is_reserved and _ONE_TIME_USE in device.traits


def _by_name(providers: Iterable[Provider]) -> list[Provider]:
    return sorted(providers, key=lambda provider: hostlist.natural_order(provider.name))


def _unknown(name: str, known: Collection[str]) -> BadInput:
    # lspci writes an address in lower case, and Nova names its provider in upper case.
    same = [other for other in known if other.lower() == name.lower()]
    fix = "".join(f"; did you mean {close}?" for close in same[:1] or nearest(name, known, 1))
    host = _PCI_ADDRESS.sub("", name)
    if host in known and host not in {_PCI_ADDRESS.sub("", one) for one in known if one != host}:
        fix = f", and no PCI device of {host}. {_TRACKER_ADVICE}"
    return BadInput(printable(f"placement has no provider named {name}{fix}"))


def _cannot_drain(provider: Provider) -> BadInput:
    cause = (
        f"inventory apply made neither {provider.name} nor anything under it, nor did Cyborg, "
        "and no PCI accelerator is there"
    )
    if provider.parent:
        fix = "The owner of any other provider may undo a drain, as nova-compute does for vGPUs"
    else:
        fix = f"For the flat model, see provider-yaml --drained. {_TRACKER_ADVICE}"
    return BadInput(printable(f"{cause}. {fix}"))


def set_drained(placement: PlacementClient, listed: Provider, drained: bool) -> Provider | None:
    """Returns the provider as it now is, or None if it is gone."""

    def attempt(_: int) -> Provider | None:
        provider = placement.read(listed, usages=True)
        if provider and ownership.is_cyborgs(provider) and (DRAINED in provider.traits) != drained:
            traits = provider.traits ^ {DRAINED}
            generation = placement.change_traits(
                provider.uuid, provider.generation, provider.traits, traits
            )
            provider = dataclasses.replace(provider, generation=generation, traits=traits)
        return provider and _reserve(placement, provider, drained)

    return retrying(attempt, printable(listed.name))


def restore(placement: PlacementClient, listed: Provider) -> None:
    """Drain it again, unless it has been undrained since it was listed."""

    def attempt(_: int) -> None:
        provider = placement.read(listed)
        if provider and is_lost(provider):
            _reserve(placement, provider, True)

    retrying(attempt, printable(listed.name))


def _reserve(placement: PlacementClient, provider: Provider, drained: bool) -> Provider:
    inventories = dict(provider.inventories)
    for name, inventory in inventories_of(provider).items():
        if changes.is_drained(inventory) != drained:
            inventories[name] = inventory._replace(reserved=inventory.total if drained else 0)
    if inventories != provider.inventories:
        placement.set_inventories(provider.uuid, provider.generation, inventories)
    return dataclasses.replace(provider, inventories=inventories)
