"""Taking providers out of service by reserving all that they have, and putting them back."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable

from accel_sched.clients.placement import PlacementClient, retrying
from accel_sched.errors import BadInput
from accel_sched.fleet import hostlist, ownership
from accel_sched.fleet.providers import Inventory, Provider
from accel_sched.inventory import changes
from accel_sched.text import nearest, printable

# Cyborg forgets what was reserved when a device's size changes, but leaves this trait alone.
DRAINED = "CUSTOM_ACCEL_SCHED_DRAINED"


def inventories_of(provider: Provider) -> dict[str, Inventory]:
    """Return the inventories that a drain reserves."""
    if ownership.is_cyborgs(provider):
        return dict(provider.inventories)
    return changes.our_inventories(provider)


def is_lost(provider: Provider) -> bool:
    """It was drained, and something other than undrain has offered it again."""
    return DRAINED in provider.traits and any(i.capacity for i in provider.inventories.values())


def select(placement: PlacementClient, names: Iterable[str], drained: bool) -> list[Provider]:
    """The providers, ours or Cyborg's, that these names of hosts, devices and regions stand for."""
    providers = placement.providers()
    by_name = {provider.name: provider for provider in providers}
    ours = {p.uuid: p for p in providers if ownership.is_our_provider(p) or ownership.is_cyborgs(p)}
    below = collections.defaultdict(set)
    for provider in ours.values():
        for above in (provider.uuid, provider.parent, provider.root):
            below[above].add(provider)
    selected: set[Provider] = set()
    for name in names:
        if name not in by_name:
            fix = "".join(f"; did you mean {close}?" for close in nearest(name, by_name, 1))
            raise BadInput(printable(f"placement has no provider named {name}{fix}"))
        provider = by_name[name]
        if not below[provider.uuid]:
            fix = "" if provider.parent else "; for the flat model, see provider-yaml --drained"
            cause = f"inventory apply made neither {name} nor anything under it, nor did Cyborg"
            raise BadInput(printable(cause + fix))
        selected |= below[provider.uuid]
        # While a card's memory is all reserved, the scheduler finds none for its regions.
        if not drained and provider.parent in ours:
            selected.add(ours[provider.parent])
    return sorted(selected, key=lambda provider: hostlist.natural_order(provider.name))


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
