"""The ``[pci] alias`` lines that Nova refuses, why it does, and how to mend them.

Where Nova is installed its own parser decides, and the rules here only explain the refusal.
"""

from __future__ import annotations

import collections
import functools
import importlib.util
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from oslo_utils import strutils

from accel_sched.commands.shared import extras
from accel_sched.model import numa
from accel_sched.text import nearest

# The stricter checks were also added to the bug-fix releases of Nova 31.
NEWER_NOVA = "Nova 32 or later"
ONE_LINE_FIX = (
    "give the models one resource_class in [pci] device_spec, and keep one line of this name that "
    "asks for that class"
)

_IDS = ("vendor_id", "product_id")
_CHOICES = {
    "device_type": ("type-PCI", "type-PF", "type-VF"),
    "numa_policy": (numa.REQUIRED, numa.LEGACY, numa.PREFERRED, numa.SOCKET),
    "capability_type": ("pci",),
}
_FIELDS = ("name", *_IDS, *_CHOICES, "resource_class", "traits", "live_migratable")
# These belong in device_spec, from which aliases are often copied.
_DEVICE_SPEC_FIELDS = ("address", "devname", "physical_network", "trusted", "managed")
_MAX_NAME_LENGTH = 256

# This is a cause and its fix.
_Mistake = tuple[str, str]


class Fault(NamedTuple):
    line: str
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"alias = {self.line} ({self.cause})"


class Verdict(NamedTuple):
    # One refused line makes Nova refuse every alias.
    refused: list[Fault]
    # Only newer releases refuse these lines, and none of those is installed here.
    outdated: list[Fault]
    # These are the fields of the lines that are not refused, by the name of the alias.
    by_name: dict[str, list[dict[str, str]]]
    # Nova is installed here, and its own parser has decided.
    is_novas: bool


def judge(lines: Sequence[str], in_placement: bool) -> Verdict:
    """Each line is judged beside the earlier ones of its name, which alone can clash with it."""
    verdict = Verdict([], [], {}, importlib.util.find_spec("nova") is not None)
    sound_lines: dict[str, list[str]] = collections.defaultdict(list)
    for line in lines:
        fields, mistake = _read(line)
        name, outdated = str(fields.get("name", "")).strip(), None
        if not mistake:
            earlier = verdict.by_name.get(name, [])
            mistake, outdated = _clash(fields, earlier), _outdated(fields, earlier, in_placement)
        if verdict.is_novas:
            reason = _novas_refusal((*sound_lines[name], line), in_placement)
            fix = outdated[1] if outdated else "correct the line"
            mistake = (mistake or (reason, fix)) if reason else None
        if mistake:
            verdict.refused.append(Fault(line, *mistake))
            continue
        if outdated:
            verdict.outdated.append(Fault(line, *outdated))
        sound_lines[name].append(line)
        verdict.by_name.setdefault(name, []).append(fields)
    return verdict


@functools.lru_cache(256)
def _novas_refusal(lines: tuple[str, ...], in_placement: bool) -> str | None:
    """Nova's parser is loaded afresh for each question, which is slow."""
    with extras.loading_nova():
        from accel_sched.nova import parsers
    return parsers.alias_refusal(list(lines), in_placement)


def _read(line: str) -> tuple[dict[str, Any], _Mistake | None]:
    """Return the fields of a line, and the first thing in it that every release refuses."""
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        return {}, _not_json(line, error)
    if not isinstance(fields, dict):
        return {}, ("it is not a JSON object", "give each alias a line of its own, without [ ]")
    return fields, next(_mistakes(fields), None)


def _not_json(line: str, error: Exception) -> _Mistake:
    if not line.strip():
        return "it is empty", "remove the line"
    if '\\"' in line:
        fix = "remove the backslashes before the quotes"
    elif re.search("['“”]", line):
        fix = 'put every name and value in plain double quotes, as in "name": "gpu"'
    elif re.search(r"}\s*,?\s*{", line):
        fix = "give each alias a line of its own"
    else:
        fix = "write one JSON object, with no comment after it and no comma before its }"
    return f"it is not JSON: {error}", fix


def _mistakes(fields: Mapping[str, Any]) -> Iterator[_Mistake]:
    for field, value in fields.items():
        if field not in _FIELDS:
            yield f"an alias has no field {field!r}", _field_fix(field, fields)
        elif not isinstance(value, str):
            text = ",".join(map(str, value)) if isinstance(value, list) else json.dumps(value)
            yield f"{field} is not a string", f'write "{field}": "{text}"'
        elif field in _IDS and not re.search(r"^[\da-fA-F]{4}$", value):
            digits = re.fullmatch("(?:0x)?([0-9a-f]{1,4})", value.strip().lower())
            fix = f'write "{digits[1]:0>4}"' if digits else "take it from lspci -nn"
            yield f"{field} {value!r} is not four hexadecimal digits", fix
        elif value not in (choices := _CHOICES.get(field, [value])):
            text = value.strip().lower().replace("_", "-").removeprefix("type-")
            meant = [choice for choice in choices if choice.lower().removeprefix("type-") == text]
            fix = "write " + " or ".join(f'"{choice}"' for choice in meant or choices)
            yield f"{field} cannot be {value!r}", fix
        elif field == "name" and not 0 < len(value) <= _MAX_NAME_LENGTH:
            yield f"a name has 1 to {_MAX_NAME_LENGTH} characters", "choose another name"
        elif field == "live_migratable" and not strutils.is_valid_boolstr(value.strip()):
            yield f"{field} cannot be {value!r}", 'write "yes" or "no"'
    if "name" not in fields:
        yield "it has no name", 'add "name", which flavors ask for it by'


def _field_fix(field: str, fields: Mapping[str, Any]) -> str:
    if field in _DEVICE_SPEC_FIELDS:
        return "move it to [pci] device_spec, on the compute nodes"
    # Some of Nova's own documentation has device_id, which looks more like device_type.
    close = ["product_id"] if field == "device_id" else nearest(field.lower(), _FIELDS, 1)
    return f'write "{close[0]}"' if close and close[0] not in fields else "remove it"


def _clash(fields: Mapping[str, str], earlier: Sequence[Mapping[str, str]]) -> _Mistake | None:
    if not earlier:
        return None
    shared = "lines of one name must have the same"
    if len({line.get("numa_policy", numa.LEGACY) for line in (fields, earlier[0])}) > 1:
        return f"{shared} numa_policy", "make them agree, or give this line another name"
    # Nova also refuses two lines that both leave it out.
    if "device_type" not in fields or fields["device_type"] != earlier[0].get("device_type"):
        return f"{shared} device_type", "write it in each, or give this line another name"
    return None


def _outdated(
    fields: Mapping[str, str], earlier: Sequence[Mapping[str, str]], in_placement: bool
) -> _Mistake | None:
    """Return what only the newer releases refuse."""
    if earlier and in_placement:
        return "pci_in_placement allows only one line for each name", ONE_LINE_FIX
    if all(field in fields for field in _IDS) or (in_placement and "resource_class" in fields):
        return None
    missing = " and ".join(field for field in _IDS if field not in fields)
    if in_placement:
        return f"it lacks {missing}, and has no resource_class", f"add {missing}, or resource_class"
    return f"it lacks {missing}, which it needs while pci_in_placement is off", f"add {missing}"
