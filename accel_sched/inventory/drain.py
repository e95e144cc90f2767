"""Taking providers out of service by reserving all that they have, and putting them back."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable

from accel_sched.clients.placement import Placement
from accel_sched.errors import BadInput
from accel_sched.inventory import changes, writes
from accel_sched.model import hostlist, ownership
from accel_sched.model.resource_provider import Provider
from accel_sched.model.text import nearest, printable


def select(placement: Placement, names: Iterable[str], drained: bool) -> list[Provider]:
    """The providers of ours that these names of hosts, devices and regions stand for."""
    providers = placement.providers()
    by_name = {provider.name: provider for provider in providers}
    ours = {
        provider.uuid: provider for provider in providers if ownership.is_our_provider(provider)
    }
    below = collections.defaultdict(set)
    for provider in ours.values():
        for uuid in (provider.uuid, provider.parent, provider.root):
            below[uuid].add(provider)
    selected: set[Provider] = set()
    for name in names:
        if name not in by_name:
            fix = "".join(f"; did you mean {close}?" for close in nearest(name, by_name, 1))
            raise BadInput(printable(f"placement has no provider named {name}{fix}"))
        provider = by_name[name]
        if not below[provider.uuid]:
            fix = "" if provider.parent else "; for the flat model, see provider-yaml --drained"
            raise BadInput(f"inventory apply made neither {name} nor anything under it{fix}")
        selected |= below[provider.uuid]
        # While a card's memory is all reserved, the scheduler finds none for its regions.
        if not drained and provider.parent in ours:
            selected.add(ours[provider.parent])
    return sorted(selected, key=lambda provider: hostlist.natural_order(provider.name))


def set_drained(placement: Placement, listed: Provider, drained: bool) -> Provider | None:
    """Returns the provider as it now is, or None if it is gone."""

    def attempt(_: int) -> Provider | None:
        provider = placement.read(listed, usages=True)
        if provider is None:
            return None
        inventories = dict(provider.inventories)
        for name, inventory in changes.our_inventories(provider).items():
            if changes.is_drained(inventory) != drained:
                inventories[name] = inventory._replace(reserved=inventory.total if drained else 0)
        if inventories != provider.inventories:
            placement.set_inventories(provider.uuid, provider.generation, inventories)
        return dataclasses.replace(provider, inventories=inventories)

    return writes.retrying(attempt, printable(listed.name))
