"""A resource provider, as the commands see it. The scheduler reads placement's own summaries."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

# Placement's largest integer, and its default for max_unit.
MAX_AMOUNT = 2**31 - 1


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
    """Placement lists providers without inventories, traits or use. Those are empty until read."""

    uuid: str
    name: str
    # Both are uuids. A compute node has no parent.
    parent: str | None
    root: str
    generation: int = 0
    # By resource class, as is ``used``.
    inventories: Mapping[str, Inventory] = dataclasses.field(default_factory=dict, hash=False)
    traits: frozenset[str] = frozenset()
    used: Mapping[str, int] = dataclasses.field(default_factory=dict, hash=False)

    def summary(self) -> dict[str, Any]:
        """The provider as a reply of candidates would sum it up."""
        return {
            "resources": {
                name: {"capacity": inventory.capacity, "used": self.used.get(name, 0)}
                for name, inventory in self.inventories.items()
            },
            "traits": sorted(self.traits),
            "parent_provider_uuid": self.parent,
            "root_provider_uuid": self.root,
        }

    def with_summary(self, summary: Mapping[str, Any]) -> Provider:
        """A summary gives only capacity, which stands in for the total."""
        resources = summary["resources"].items()
        return dataclasses.replace(
            self,
            inventories={name: Inventory(resource["capacity"]) for name, resource in resources},
            traits=frozenset(summary["traits"]),
            used={name: resource["used"] for name, resource in resources},
        )


def is_drained(inventory: Inventory) -> bool:
    return inventory.reserved == inventory.total
