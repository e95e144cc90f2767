"""The flat model: a host's devices as inventory of the compute node, in Nova's provider.yaml."""

import collections
from collections.abc import Sequence
from typing import Any

from accel_sched.errors import BadInput
from accel_sched.fleet.classes import is_memory
from accel_sched.inventory.hardware import Part
from accel_sched.inventory.site_providers import Additions


def provider_config(host: str, *additions: Additions) -> dict[str, Any]:
    """Of two inventories of one class, the later stands."""
    inventories = {name: fields for one in additions for name, fields in one.inventories.items()}
    provider = {
        "identification": {"name": host},
        "inventories": {"additional": [{name: inventories[name]} for name in sorted(inventories)]},
        "traits": {"additional": sorted({trait for one in additions for trait in one.traits})},
    }
    return {"meta": {"schema_version": "1.0"}, "providers": [provider]}


def sum_up(host: str, parts: Sequence[Part], drained: bool) -> Additions:
    if not parts:
        raise BadInput("it has no devices")
    devices = [part for part in parts if part.parent == host]
    accelerators = [part for part in parts if not all(map(is_memory, part.totals))]
    _require_alike(devices, [_facts(part, memory=True) for part in devices])
    _require_alike(
        accelerators, [_facts(part, memory=False) | part.traits for part in accelerators]
    )
    regions = collections.Counter(part.parent for part in parts)
    _require_alike(devices, [{f"{regions[part.name]} regions"} for part in devices])

    inventories: dict[str, dict[str, int]] = {}
    for name, total in (item for part in parts for item in part.totals.items()):
        inventory = inventories.setdefault(name, {"total": 0})
        inventory["total"] += total
        if is_memory(name):
            inventory["max_unit"] = total  # A claim cannot span two cards.
        if drained:
            inventory["reserved"] = inventory["total"]
    return Additions(inventories, accelerators[0].traits)


def _facts(part: Part, memory: bool) -> set[str]:
    return {f"{name}={total}" for name, total in part.totals.items() if is_memory(name) == memory}


def _require_alike(parts: Sequence[Part], facts: Sequence[set[str]]) -> None:
    """One provider has one set of traits, so it can only stand for devices that are alike."""
    for part, own in zip(parts, facts):
        if own != facts[0]:
            first, other = (
                ", ".join(sorted(d)) or "none" for d in (facts[0] - own, own - facts[0])
            )
            raise BadInput(
                f"{parts[0].name} and {part.name} differ ({first} against {other}), which the "
                "flat model cannot express; use inventory apply"
            )
