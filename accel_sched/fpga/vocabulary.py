"""What the traits of FPGAs mean, in the usual spellings and in a site's own."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from accel_sched.fpga.identifiers import HEX, Ident
from accel_sched.model.classes import ResourceClasses
from accel_sched.model.identifiers import UUID_HEX, canonical_id
from accel_sched.model.vocabulary import REMEMBERED_TRAITS, DeviceVocabulary, compile_pattern

PROGRAMMABLE = "CUSTOM_PROGRAMMABLE"
_KIND_FIRST = re.compile("CUSTOM_FPGA_(FUNCTION(?:_ID(?=_))?|REGION)_([A-Z0-9][A-Z0-9_]*)")
_VENDOR_FIRST = re.compile("CUSTOM_FPGA_([A-Z0-9]+)_(FUNCTION|REGION)_([A-Z0-9][A-Z0-9_]*)")
_NO_KIND = re.compile("CUSTOM_FPGA_([A-Z0-9]+)_([0-9A-F_]+)")


class Meaning(NamedTuple):
    function: Ident | None = None
    region_type: Ident | None = None


class Vocabulary(DeviceVocabulary):
    """It adds the traits of FPGAs: their functions and their region types."""

    def __init__(
        self,
        function_patterns: Iterable[str] = (),
        region_patterns: Iterable[str] = (),
        fpga_classes: Iterable[str] = (),
        accelerator_classes: Iterable[str] = (),
        ignored_classes: Iterable[str] = (),
        link_patterns: Iterable[str] = (),
        topology_keys: Iterable[str] = (),
    ) -> None:
        classes = ResourceClasses(list(fpga_classes), accelerator_classes, ignored_classes)
        super().__init__(classes, link_patterns, topology_keys)
        self._site_patterns = [("FUNCTION", compile_pattern(p)) for p in function_patterns]
        self._site_patterns += [("REGION", compile_pattern(p)) for p in region_patterns]
        self.meaning = functools.lru_cache(REMEMBERED_TRAITS)(self._parse)

    def functions_in(self, traits: Iterable[str]) -> frozenset[Ident]:
        return frozenset(found for t in traits if (found := self.meaning(t).function))

    def region_types_in(self, traits: Iterable[str]) -> frozenset[Ident]:
        return frozenset(found for t in traits if (found := self.meaning(t).region_type))

    def typed_function(self, text: str) -> Ident | None:
        """Read a function as people write it: a trait, or a bare hexadecimal id."""
        return self.meaning(_as_trait(text)).function or _bare(text)

    def typed_region_type(self, text: str) -> Ident | None:
        return self.meaning(_as_trait(text)).region_type or _bare(text)

    def _names_contents(self, trait: str) -> bool:
        return self.meaning(trait).function is not None

    def _parse(self, trait: str) -> Meaning:
        for kind, pattern in self._site_patterns:
            if found := pattern.fullmatch(trait):
                vendor = found.groupdict().get("vendor")
                return _meaning(kind, Ident(canonical_id(found["id"]), vendor))
        if found := _KIND_FIRST.fullmatch(trait):
            return _meaning(found[1], _split_vendor(found[2], certain=found[1] == "FUNCTION_ID"))
        if found := _VENDOR_FIRST.fullmatch(trait):
            return _meaning(found[2], Ident(canonical_id(found[3]), found[1]))
        if (found := _NO_KIND.fullmatch(trait)) and UUID_HEX.fullmatch(canonical_id(found[2])):
            return Meaning(function=Ident(canonical_id(found[2]), found[1]))
        return Meaning()


def _split_vendor(tail: str, certain: bool) -> Ident:
    """Tell ``[<vendor>_]<id>`` apart, although either may hold underscores."""
    words = [word for word in tail.split("_") if word]
    for cut in range(len(words)):
        if UUID_HEX.fullmatch(uuid := "".join(words[cut:])):
            return Ident(uuid, "_".join(words[:cut]) or None)
    if len(words) == 1 or (not certain and HEX.fullmatch("".join(words))):
        return Ident("".join(words))
    return Ident("".join(words[1:]), words[0])


def _meaning(kind: str, ident: Ident) -> Meaning:
    return Meaning(region_type=ident) if kind == "REGION" else Meaning(function=ident)


def _as_trait(text: str) -> str:
    return text.strip().upper().replace("-", "_")


def _bare(text: str) -> Ident | None:
    digits = canonical_id(text)
    return Ident(digits) if HEX.fullmatch(digits) else None
