"""The flat model: a host's devices as inventory of the compute node, in Nova's provider.yaml.

Nova skips the site's own $COMPUTE_NODE entry on a host that has another, so ours may copy it in.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

from accel_sched import files
from accel_sched.errors import BadInput
from accel_sched.files import Entry
from accel_sched.inventory.hardware import Part
from accel_sched.model.classes import is_memory

EVERY_HOST = "$COMPUTE_NODE"
MAX_MEBIBYTES = 1


def _object(**properties: Any) -> dict[str, Any]:
    return {"description": "a mapping", "type": "object", "properties": properties}


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"description": "a list", "type": "array", "items": items}


_TEXT = {"description": "text", "type": "string"}
_WHOLE = {"description": "a whole number", "type": "string", "pattern": "^(0|[1-9][0-9]{0,9})$"}
_RATIO = {"description": "a number", "type": "string", "pattern": r"^[0-9]{1,9}(\.[0-9]*)?$"}
_AMOUNTS = dict.fromkeys(("total", "reserved", "min_unit", "max_unit", "step_size"), _WHOLE)
_INVENTORY = {
    **_object(**_AMOUNTS, allocation_ratio=_RATIO),
    "required": ["total"],
    "additionalProperties": False,
}
_FILE = _object(providers=_list(_object(identification=_object(uuid=_TEXT, name=_TEXT))))
_ADDITIONS = _object(
    inventories=_object(additional=_list({**_object(), "additionalProperties": _INVENTORY})),
    traits=_object(additional=_list(_TEXT)),
)


class Additions(NamedTuple):
    """What an entry of provider.yaml adds to a compute node."""

    inventories: dict[str, dict[str, Any]]
    traits: frozenset[str]


def for_every_host(path: str, host: str) -> Additions:
    document = files.read_yaml(path, MAX_MEBIBYTES)
    document.check(_FILE)
    entries = []
    for entry in document["providers"]:
        if entry["identification"]["name"].value == host:
            raise entry.error(f"Nova refuses a second entry for {host}; take this one out first")
        if entry["identification"]["uuid"].value == EVERY_HOST:
            entries.append(entry)
    if len(entries) != 1:
        raise document.error(f"expected one entry for {EVERY_HOST}; found {len(entries)}")
    return _additions(entries[0])


def _additions(entry: Entry) -> Additions:
    entry.check(_ADDITIONS)
    inventories = {
        name: {field: (int if field in _AMOUNTS else float)(text) for field, text in fields.items()}
        for item in entry["inventories"]["additional"]
        for name, fields in item.value.items()
    }
    return Additions(inventories, frozenset(entry["traits"]["additional"].value or ()))


def provider_config(host: str, *additions: Additions) -> dict[str, Any]:
    """If two additions have an inventory of the same class, the later one wins."""
    inventories = {
        name: fields for addition in additions for name, fields in addition.inventories.items()
    }
    provider = {
        "identification": {"name": host},
        "inventories": {"additional": [{name: inventories[name]} for name in sorted(inventories)]},
        "traits": {
            "additional": sorted({trait for addition in additions for trait in addition.traits})
        },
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
