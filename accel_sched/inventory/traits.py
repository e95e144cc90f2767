"""Spelling the fields of a device or a region as traits that the scheduler reads back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from accel_sched.files import Entry
from accel_sched.fleet.identifiers import HEX, Ident, canonical_id
from accel_sched.fleet.vocabulary import LINK_PREFIX, PROGRAMMABLE, Vocabulary


def word(text: str) -> str:
    """``Arria 10`` as ``ARRIA_10``."""
    return "_".join(re.findall("[A-Z0-9]+", text.upper()))


def of(part: Entry, device: Entry, vocabulary: Vocabulary) -> frozenset[str]:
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
