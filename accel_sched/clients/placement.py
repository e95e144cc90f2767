"""Reading resource providers from placement's API."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from accel_sched.clients.rest import Service

# Placement's largest integer, and its default for max_unit.
MAX_AMOUNT = 2**31 - 1


class Place(NamedTuple):
    """Where a provider sits. ``parent`` and ``root`` are uuids; a compute node has no parent."""

    uuid: str
    name: str
    parent: str | None
    root: str


class Inventory(NamedTuple):
    """Placement's own fields and defaults."""

    total: int
    reserved: int = 0
    min_unit: int = 1
    max_unit: int = MAX_AMOUNT
    step_size: int = 1
    allocation_ratio: float = 1.0

    @property
    def capacity(self) -> int:
        return int((self.total - self.reserved) * self.allocation_ratio)


@dataclasses.dataclass(frozen=True)
class Provider:
    place: Place
    # That of the first reply, so a write fails if anything here was already out of date.
    generation: int
    inventories: Mapping[str, Inventory]
    traits: frozenset[str]
    # By resource class; empty unless usages were asked for.
    used: Mapping[str, int]


def list_places(placement: Service, **filters: str) -> list[Place]:
    """Every provider, or those that pass placement's filters: name, in_tree, required..."""
    return [
        Place(p["uuid"], p["name"], p["parent_provider_uuid"], p["root_provider_uuid"])
        for p in placement.get("/resource_providers", filters)["resource_providers"]
    ]


def read_provider(placement: Service, place: Place, usages: bool = False) -> Provider | None:
    """None if the provider has been deleted since it was listed."""
    replies = {}
    for part in ("inventories", "traits", "usages") if usages else ("inventories", "traits"):
        replies[part] = placement.get(f"/resource_providers/{place.uuid}/{part}", missing=[404])
        if replies[part] is None:
            return None
    return Provider(
        place,
        replies["inventories"]["resource_provider_generation"],
        {
            name: Inventory(*(fields[field] for field in Inventory._fields))
            for name, fields in replies["inventories"]["inventories"].items()
        },
        frozenset(replies["traits"]["traits"]),
        replies["usages"]["usages"] if usages else {},
    )
