"""Reading an inventory file into the providers that it asks for, and writing such files."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import yaml

from accel_sched import amounts, files, hostlist
from accel_sched.files import Entry
from accel_sched.fpga.identifiers import HEX, Ident
from accel_sched.fpga.vocabulary import PROGRAMMABLE, Vocabulary
from accel_sched.model.classes import ACCELERATOR_PREFIX, MEMORY_PREFIX
from accel_sched.model.identifiers import canonical_id
from accel_sched.model.providers import MAX_AMOUNT
from accel_sched.model.vocabulary import LINK_PREFIX

MAX_MEBIBYTES = 8
# Hostlists multiply, so a small file can ask for any number.
MAX_PROVIDERS = 100_000
SCHEMA = files.load_schema(__package__)

# Placement's limit.
_MAX_NAME_LENGTH = 200
_FPGA_FIELDS = ("function", "region_type")
_REGION_FIELDS = ("slots", "programmable", *_FPGA_FIELDS)


@dataclasses.dataclass(frozen=True)
class Part:
    """A device or a region. ``name`` and ``parent`` are the names of providers."""

    name: str
    parent: str
    totals: Mapping[str, int]
    traits: frozenset[str]


# The parts of each host, every device before its regions.
Hosts = dict[str, list[Part]]


def load(path: str, vocabulary: Vocabulary) -> Hosts:
    return read(files.read_yaml(path, MAX_MEBIBYTES), vocabulary)


def read(document: Entry, vocabulary: Vocabulary) -> Hosts:
    document.check(SCHEMA)
    hosts: Hosts = {}
    names = _Names()
    for entry in document["hosts"]:
        for host in names.claim(entry["name"], prefix=""):
            hosts[host] = [
                part
                for device in entry["devices"]
                for part in _device_parts(device, host, names, vocabulary)
            ]
    return hosts


class _Names:
    """The provider names given out so far. Each must be unique in the whole cloud."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, entry: Entry, prefix: str) -> Iterator[str]:
        with entry.blamed():
            names = [prefix + name for name in hostlist.expand(entry.value)]
        for name in names:
            if len(name) > _MAX_NAME_LENGTH:
                raise entry.error(f"{name} is longer than {_MAX_NAME_LENGTH} characters")
            # MySQL compares names without regard to case.
            if name.lower() in self._taken:
                raise entry.error(f"{name} is in the file twice")
            if len(self._taken) == MAX_PROVIDERS:
                raise entry.error(f"more than the limit of {MAX_PROVIDERS} providers in the file")
            self._taken.add(name.lower())
            yield name


def _device_parts(
    device: Entry, host: str, names: _Names, vocabulary: Vocabulary
) -> Iterator[Part]:
    accelerator = _accelerator_class(device, vocabulary)
    totals = _memory(device["memory"])
    if not device["regions"]:
        totals = {accelerator: _slots(device), **totals}
    own_traits = _traits_of(device, device, vocabulary)
    for card in names.claim(device["name"], prefix=f"{host}_"):
        yield Part(card, host, totals, own_traits)
        for region in device["regions"]:
            region_traits = _traits_of(region, device, vocabulary)
            for name in names.claim(region["name"], prefix=f"{card}_"):
                yield Part(name, card, {accelerator: _slots(region)}, region_traits)


def _accelerator_class(device: Entry, vocabulary: Vocabulary) -> str:
    """The class of the device's type, once its fields are known to suit that type."""
    name = ACCELERATOR_PREFIX + word(device["type"].value)
    if f"{name}_".startswith(MEMORY_PREFIX):
        raise device["type"].error("memory is not a type of device; use the memory field")
    for field in _REGION_FIELDS:
        if device[field] and device["regions"]:
            raise device[field].error("this device has regions, so set it on each of them")
    if name not in vocabulary.classes.fpgas:
        for entry in (part[f] for part in (device, *device["regions"]) for f in _FPGA_FIELDS):
            if entry:
                raise entry.error(
                    f"only an FPGA has one; to treat {name} as an FPGA, add it to "
                    "[accel_sched] fpga_resource_classes and pass --config-file"
                )
    return name


def _slots(part: Entry) -> int:
    return int(part["slots"].value or 1)


def _memory(memory: Entry) -> dict[str, int]:
    totals = {}
    for kind in memory.value or ():
        with memory[kind].blamed():
            mebibytes = amounts.parse_mebibytes(memory[kind].value)
        if mebibytes > MAX_AMOUNT:
            raise memory[kind].error(f"more than placement's limit of {MAX_AMOUNT} MiB")
        totals[MEMORY_PREFIX + kind] = mebibytes
    return totals


def word(text: str) -> str:
    """``Arria 10`` as ``ARRIA_10``."""
    return "_".join(re.findall("[A-Z0-9]+", text.upper()))


def _traits_of(part: Entry, device: Entry, vocabulary: Vocabulary) -> frozenset[str]:
    """The traits of ``part``, which is the device itself or one of its regions."""
    traits = set()
    for entry, trait in _descriptions(part, device):
        if any(vocabulary.meaning(trait)):
            raise entry.error(f"the scheduler would take {trait} for a function or a region type")
        traits.add(trait)
    if (part["programmable"].value or "").strip().lower() in ("true", "yes", "on"):
        traits.add(PROGRAMMABLE)
    vendor = word(device["vendor"].value or "") or None
    if part["function"]:
        traits.add(_spell(part["function"], "FUNCTION", vendor, vocabulary.functions_in))
    if part["region_type"]:
        traits.add(_spell(part["region_type"], "REGION", vendor, vocabulary.region_types_in))
    return frozenset(traits)


def _descriptions(part: Entry, device: Entry) -> Iterator[tuple[Entry, str]]:
    prefix = f"CUSTOM_{word(device['type'].value)}"
    vendor, family = device["vendor"], device["family"]
    if family and not vendor:
        raise family.error("a family needs a vendor")
    if vendor:
        yield vendor, f"{prefix}_{word(vendor.value)}"
    if family:
        yield family, f"{prefix}_{word(vendor.value)}_{word(family.value)}"
    for purpose in (part["purpose"] or device["purpose"]).one_or_many():
        yield purpose, f"{prefix}_{word(purpose.value)}"
    # The scheduler reads a region's link group from its card.
    if link_group := part["link_group"]:
        yield link_group, LINK_PREFIX + word(link_group.value)


def _spell(
    entry: Entry, kind: str, vendor: str | None, read: Callable[[list[str]], frozenset[Ident]]
) -> str:
    """A whole trait stays as it is; a bare id gets the first spelling that reads back exactly."""
    if read([word(entry.value)]):
        return word(entry.value)
    digits = canonical_id(entry.value)
    if HEX.fullmatch(digits):
        # The second is for a vendor such as ACE, which would pass for the start of the id.
        for words in ([kind, vendor, digits], [vendor, kind, digits]):
            trait = "_".join(filter(None, ["CUSTOM_FPGA", *words]))
            if read([trait]) == {Ident(digits, vendor)}:
                return trait
    raise entry.error(
        f"{entry.value!r} is neither a hexadecimal id nor a trait such as "
        f"CUSTOM_FPGA_{kind}_<id>; for a site's own spelling, pass --config-file"
    )


def as_yaml(document: Any) -> str:
    """Write it so that every YAML loader reads it the same way."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML quotes only YAML 1.1's numbers, but 1.2 also reads 1e10, 089 and 0o17 as such.
        style = "'" if re.fullmatch(r"[-+.]?[0-9]\S*", text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
