"""Turning a Margo device-capability document into the devices of an inventory file."""

from __future__ import annotations

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from accel_sched import amounts, files
from accel_sched.files import Entry
from accel_sched.inventory import hardware
from accel_sched.model.hosts import format_mebibytes
from accel_sched.text import printable

MAX_MEBIBYTES = 1

_TYPES = {"fpga": "FPGA", "gpu": "GPU", "hpts": "HPTS"}
# The newest shape has no kind.
_KINDS = ("DeviceCapability", "DeviceCapabilitiesManifest")
# What JSON's and YAML's null look like when every scalar is text.
_NULLS = (None, "", "~", "null", "Null", "NULL")

_DEVICE = hardware.SCHEMA["definitions"]["device"]["properties"]
_MAPPING = {"description": "a mapping", "type": "object"}
_TABLE = {
    "description": "a mapping with version, types and vendors",
    "type": "object",
    "required": ["version"],
    "additionalProperties": False,
    "properties": {
        "version": hardware.SCHEMA["properties"]["version"],
        "types": {**_MAPPING, "additionalProperties": _DEVICE["type"]},
        "vendors": {**_MAPPING, "additionalProperties": _DEVICE["vendor"]},
    },
    "definitions": hardware.SCHEMA["definitions"],
}


@dataclasses.dataclass(frozen=True)
class Words:
    """The inventory file's word for each of a site's own."""

    types: Mapping[str, str]
    vendors: Mapping[str, str]


def load_words(path: str | None) -> Words:
    if path is None:
        return Words(_TYPES, {})
    table = files.read_yaml(path, MAX_MEBIBYTES)
    table.check(_TABLE)
    types, vendors = (
        {_folded(theirs): ours for theirs, ours in (table[name].value or {}).items()}
        for name in ("types", "vendors")
    )
    return Words({**_TYPES, **types}, vendors)


def load_devices(path: str, words: Words) -> tuple[list[dict[str, Any]], list[str]]:
    """The devices, and a line for each thing that was skipped or changed."""
    devices: list[dict[str, Any]] = []
    notes: list[str] = []
    counts: collections.Counter[str] = collections.Counter()
    peripherals = _peripherals(_read(path))
    if not peripherals.value:
        notes.append(f"{path}: lists no peripherals")
    for peripheral in peripherals:
        peripheral.check(_MAPPING)
        theirs = _text(peripheral["type"])
        if ours := words.types.get(_folded(theirs)):
            stem = hardware.word(ours).lower()
            name = f"{stem}{counts[stem]}"
            counts[stem] += 1
            devices.append({"name": name, "type": ours, **_details(peripheral, words, notes)})
        else:
            cause = f"{theirs!r} is not among the accelerator types" if theirs else "it has no type"
            notes.append(f"{peripheral.where}: skipped: {cause}")
    return devices, [printable(note) for note in notes]


def _read(path: str) -> Entry:
    if path.lower().endswith(".json"):
        return files.read_json(path, MAX_MEBIBYTES, numbers_as_text=True)
    return files.read_yaml(path, MAX_MEBIBYTES)


def _peripherals(document: Entry) -> Entry:
    document.check({"description": "a Margo device-capability document", "type": "object"})
    kind = _text(document["kind"])
    if kind and kind not in _KINDS:
        raise document["kind"].error(f"expected {', '.join(_KINDS)} or no kind; found {kind!r}")
    properties = document["properties"]
    properties.check(_MAPPING)
    entry = properties["peripherals"] or _mapping(properties["resources"])["peripherals"]
    if entry.value in _NULLS:
        return Entry([], entry.where)
    entry.check({"description": "a list of peripherals", "type": "array"})
    return entry


def _details(peripheral: Entry, words: Words, notes: list[str]) -> dict[str, Any]:
    free_form = _mapping(peripheral["properties"])
    details: dict[str, Any] = {}
    maker = _text(peripheral["manufacturer"]) or _text(free_form["manufacturer"])
    vendor = words.vendors.get(_folded(maker)) or re.sub("[^A-Za-z0-9]", "", maker)
    if vendor != maker and _folded(maker) not in words.vendors:
        became = f"became {vendor}" if vendor else "was left out"
        notes.append(f"{peripheral.where}: vendor {maker!r} {became}; --words can map it")
    if vendor:
        details["vendor"] = vendor
    model = _text(peripheral["model"]) or _text(peripheral["modelNumber"])
    spelled = "".join(map(_in_ascii, unicodedata.normalize("NFC", model)))
    if family := " ".join(re.findall("[A-Za-z0-9][A-Za-z0-9._+/-]*", spelled)):
        if vendor and spelled != model:
            notes.append(
                f"{peripheral.where}: model {model!r} became {family!r}, as traits are ASCII"
            )
        if vendor:
            details["family"] = family
        else:
            notes.append(f"{peripheral.where}: model {model!r} was left out: it has no vendor")
    if ram := _text(free_form["ram"]):
        with free_form["ram"].blamed():
            # Margo does not say which kind, and matching on memory does not ask.
            details["memory"] = {"DDR": format_mebibytes(amounts.parse_mebibytes(ram))}
    return details


def _in_ascii(character: str) -> str:
    """Write a letter or a digit of another script by its code point, so that models stay apart."""
    is_foreign = not character.isascii() and unicodedata.category(character)[0] in "LMN"
    return f" U{ord(character):04X} " if is_foreign else character


def _mapping(entry: Entry) -> Entry:
    if entry.value in _NULLS:
        return Entry({}, entry.where)
    entry.check(_MAPPING)
    return entry


def _text(entry: Entry) -> str:
    if entry.value in _NULLS:
        return ""
    entry.check({"description": "text", "type": "string"})
    return str(entry.value).strip()


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
