"""A site's own provider.yaml, whose $COMPUTE_NODE entry Nova skips on a host that has another."""

from __future__ import annotations

from typing import Any, NamedTuple

from accel_sched import files
from accel_sched.files import Entry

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
