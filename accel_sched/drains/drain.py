"""Taking providers out of service by reserving all that they have, and putting them back.

An undrain of a host or a device ends only the drain that was made under that name, or a wider one.
Whatever else is reserved below it stays so until it is named.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
from collections.abc import Collection, Sequence
from typing import NamedTuple

import os_traits

from accel_sched import hostlist
from accel_sched.clients.concurrency import fan_out
from accel_sched.clients.placement import PlacementClient, retrying
from accel_sched.drains import drain_notes
from accel_sched.drains.drain_notes import Level
from accel_sched.errors import BadInput
from accel_sched.model import ownership
from accel_sched.model.classes import ResourceClasses
from accel_sched.model.pci_roles import ADDRESS_IN_NAME
from accel_sched.model.providers import Inventory, Provider, is_drained
from accel_sched.text import nearest, printable

# Cyborg forgets what was reserved when a device's size changes, but leaves this trait alone.
DRAINED = "CUSTOM_ACCEL_SCHED_DRAINED"

# Nova reserves such a device when a server takes it, until the operator has cleaned it.
_ONE_TIME_USE = "HW_PCI_ONE_TIME_USE"
WITHOUT_PLACEMENT = (
    "To take a device from Nova's PCI tracker, leave its address out of the host's [pci] "
    "device_spec once no server has it, and restart nova-compute. Until then, disable the host "
    "with openstack compute service set --disable"
)
_TRACKER_ADVICE = (
    f"A device that only the PCI tracker knows has no provider to reserve. {WITHOUT_PLACEMENT}"
)


class Target(NamedTuple):
    provider: Provider
    # This is the level of the narrowest name that stands for it.
    level: Level


class Stays(enum.Enum):
    """Why an undrain leaves a provider reserved."""

    # It was drained under a narrower name, or was reserved before the drain came.
    BY_ITSELF = enum.auto()
    DISABLED = enum.auto()
    MAYBE_UNCLEAN = enum.auto()
    # It has no note, as after a drain by an earlier release.
    UNKNOWN = enum.auto()


class Outcome(NamedTuple):
    # The provider is as it now stands.
    provider: Provider
    stays: Stays | None = None


def inventories_of(provider: Provider) -> dict[str, Inventory]:
    """Return the inventories that a drain reserves."""
    if ownership.is_cyborgs(provider) or ownership.is_novas_pci(provider):
        return dict(provider.inventories)
    return ownership.our_inventories(provider)


def is_lost(provider: Provider) -> bool:
    """It was drained, and something other than undrain has offered it again."""
    return DRAINED in provider.traits and any(i.capacity for i in provider.inventories.values())


def select(
    placement: PlacementClient, names: Sequence[str], drained: bool, classes: ResourceClasses
) -> list[Target]:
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
    levels: dict[Provider, Level] = {}
    for provider in sorted((by_name[name] for name in names), key=drain_notes.level_of):
        if not below[provider.uuid]:
            raise _cannot_drain(provider)
        level = drain_notes.level_of(provider)
        levels.update(dict.fromkeys(below[provider.uuid], level))
        # While a card's memory is all reserved, the scheduler finds none for its regions.
        if not drained and provider.parent in ours:
            levels[ours[provider.parent]] = level
    in_order = sorted(levels, key=lambda provider: hostlist.natural_order(provider.name))
    return [Target(provider, levels[provider]) for provider in in_order]


def _pci_devices(
    placement: PlacementClient, named: Collection[str], classes: ResourceClasses
) -> list[Provider]:
    """Read Nova's PCI devices that are named, and the accelerators among those of named hosts."""
    managed = placement.providers_with_trait(os_traits.COMPUTE_MANAGED_PCI_DEVICE)
    listed = [p for p in managed if p.uuid in named or p.root in named]
    devices = list(filter(None, fan_out(placement.read, listed, "device")))
    classes.pci.learn_from_names((device, device.inventories) for device in devices)
    return [
        device
        for device in devices
        if device.uuid in named
        or any(classes.is_accelerator(name, True, device.traits) for name in device.inventories)
    ]


def _unknown(name: str, known: Collection[str]) -> BadInput:
    # lspci writes an address in lower case, and Nova names its provider in upper case.
    same = [other for other in known if other.lower() == name.lower()]
    fix = "".join(f"; did you mean {close}?" for close in same[:1] or nearest(name, known, 1))
    host = ADDRESS_IN_NAME.sub("", name)
    if host in known and host not in {
        ADDRESS_IN_NAME.sub("", name) for name in known if name != host
    }:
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


def drain(placement: PlacementClient, target: Target) -> Outcome | None:
    """Return None if the provider is gone.

    The note follows the reserving, so that a run which is killed or raced leaves a provider to be
    undrained by name, and never one that its host's undrain would wrongly offer.
    """
    was_in_service = False

    def attempt(_: int) -> Outcome | None:
        nonlocal was_in_service
        notes = drain_notes.read(placement, target.provider)
        provider = placement.read(target.provider, usages=True)
        if provider is None:
            return None
        if not _is_out(provider, notes):
            drain_notes.erase(placement, provider, notes)  # Something else ended that drain.
            notes, was_in_service = set(), True
        earlier = max(notes, default=drain_notes.level_of(provider))
        level = target.level if was_in_service else max(target.level, earlier)
        # Our trait on a device that another has reserved would keep it so after they let go.
        if level == target.level or DRAINED in provider.traits:
            provider = _set_drained(placement, provider, True)
        if level not in notes:
            drain_notes.write(placement, provider, level)
            if not was_in_service:  # An undrain that has read the old notes must start again.
                placement.set_inventories(provider.uuid, provider.generation, provider.inventories)
        return Outcome(provider)

    return retrying(attempt, printable(target.provider.name))


def drain_by_itself(placement: PlacementClient, provider: Provider) -> Outcome | None:
    return drain(placement, Target(provider, drain_notes.level_of(provider)))


def undrain(placement: PlacementClient, target: Target) -> Outcome | None:
    """Return None if the provider is gone."""

    def attempt(_: int) -> Outcome | None:
        provider = placement.read(target.provider, usages=True)
        if provider is None:
            return None
        notes = drain_notes.read(placement, provider)
        stays = _why_it_stays(provider, notes, target.level)
        if stays is Stays.DISABLED and max(notes, default=Level.REGION) <= target.level:
            provider = _set_trait(placement, provider, False)  # Cyborg's enable now brings it back.
        elif stays:
            return Outcome(provider, stays if _is_reserved(provider) else None)
        else:
            provider = _set_drained(placement, provider, False)
        drain_notes.erase(placement, provider, notes)
        return Outcome(provider, stays)

    return retrying(attempt, printable(target.provider.name))


def _why_it_stays(provider: Provider, notes: Collection[Level], asked: Level) -> Stays | None:
    if asked >= drain_notes.level_of(provider) or not _is_out(provider, notes):
        return None
    if _ONE_TIME_USE in provider.traits:
        return Stays.MAYBE_UNCLEAN
    if _is_disabled(provider):
        return Stays.DISABLED
    if not notes:
        return Stays.UNKNOWN
    return Stays.BY_ITSELF if max(notes) > asked else None


def _is_out(provider: Provider, notes: Collection[Level]) -> bool:
    """A card whose regions have all its inventory can show its drain only by its notes."""
    return _is_reserved(provider) if inventories_of(provider) else bool(notes)


def _is_reserved(provider: Provider) -> bool:
    inventories = inventories_of(provider).values()
    return DRAINED in provider.traits or any(map(is_drained, inventories))


def _is_disabled(provider: Provider) -> bool:
    """Cyborg's disable writes an inventory without its max_unit, which a drain puts back.

    Cyborg's API shows a device's status, but not which provider is that device's.
    """
    return ownership.is_cyborgs(provider) and any(
        is_drained(inventory) and inventory.max_unit > inventory.total
        for inventory in provider.inventories.values()
    )


def restore(placement: PlacementClient, listed: Provider) -> None:
    """Drain it again, unless it has been undrained since it was listed."""

    def attempt(_: int) -> None:
        provider = placement.read(listed)
        if provider and is_lost(provider):
            _reserve(placement, provider, True)

    retrying(attempt, printable(listed.name))


def _set_drained(placement: PlacementClient, provider: Provider, drained: bool) -> Provider:
    return _reserve(placement, _set_trait(placement, provider, drained), drained)


def _set_trait(placement: PlacementClient, provider: Provider, drained: bool) -> Provider:
    if not ownership.is_cyborgs(provider):
        return provider
    traits = provider.traits | {DRAINED} if drained else provider.traits - {DRAINED}
    generation = placement.change_traits(
        provider.uuid, provider.generation, provider.traits, traits
    )
    return dataclasses.replace(provider, generation=generation, traits=traits)


def _reserve(placement: PlacementClient, provider: Provider, drained: bool) -> Provider:
    inventories, generation = dict(provider.inventories), provider.generation
    for name, inventory in inventories_of(provider).items():
        if is_drained(inventory) != drained:
            if ownership.is_cyborgs(provider):
                inventory = inventory._replace(max_unit=min(inventory.max_unit, inventory.total))
            inventories[name] = inventory._replace(reserved=inventory.total if drained else 0)
    if inventories != provider.inventories:
        generation = placement.set_inventories(provider.uuid, generation, inventories)
    return dataclasses.replace(provider, generation=generation, inventories=inventories)
