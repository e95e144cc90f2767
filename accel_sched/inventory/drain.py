"""Taking providers out of service by reserving all that they have, and putting them back."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable

from accel_sched.clients import placement as trees
from accel_sched.clients.placement import Place, Provider
from accel_sched.clients.rest import Service
from accel_sched.errors import BadInput
from accel_sched.inventory import changes, hostlist, ownership, writes
from accel_sched.model.text import nearest, printable


def select(placement: Service, names: Iterable[str], drained: bool) -> list[Place]:
    """The providers of ours that these names of hosts, devices and regions stand for."""
    places = trees.list_places(placement)
    by_name = {place.name: place for place in places}
    ours = {place.uuid: place for place in places if ownership.is_our_provider(place)}
    below = collections.defaultdict(set)
    for place in ours.values():
        for uuid in (place.uuid, place.parent, place.root):
            below[uuid].add(place)
    selected: set[Place] = set()
    for name in names:
        if name not in by_name:
            fix = "".join(f"; did you mean {close}?" for close in nearest(name, by_name, 1))
            raise BadInput(printable(f"placement has no provider named {name}{fix}"))
        place = by_name[name]
        if not below[place.uuid]:
            fix = "" if place.parent else "; for the flat model, see provider-yaml --drained"
            raise BadInput(f"inventory apply made neither {name} nor anything under it{fix}")
        selected |= below[place.uuid]
        # While a card's memory is all reserved, the scheduler finds none for its regions.
        if not drained and place.parent in ours:
            selected.add(ours[place.parent])
    return sorted(selected, key=lambda place: hostlist.natural_order(place.name))


def set_drained(placement: Service, place: Place, drained: bool) -> Provider | None:
    """Returns the provider as it now is, or None if it is gone."""

    def attempt(_: int) -> Provider | None:
        provider = trees.read_provider(placement, place, usages=True)
        if provider is None:
            return None
        inventories = dict(provider.inventories)
        for name, inventory in changes.our_inventories(provider).items():
            if changes.is_drained(inventory) != drained:
                inventories[name] = inventory._replace(reserved=inventory.total if drained else 0)
        if inventories != provider.inventories:
            writes.set_inventories(placement, place.uuid, provider.generation, inventories)
        return dataclasses.replace(provider, inventories=inventories)

    return writes.retrying(attempt, printable(place.name))
