"""The request groups that Nova makes of ``pci_passthrough:alias``, with or without Nova here."""

from __future__ import annotations

import collections
import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import os_resource_classes as orc
import os_traits

from accel_sched.errors import BadInput
from accel_sched.request.groups import Group
from accel_sched.request.keys import Problem
from accel_sched.request.resolution import MAX_ACCELERATOR_GROUPS
from accel_sched.text import nearest

KEY = "pci_passthrough:alias"

_ITEM = re.compile(r"([^:]+):\s*([0-9]{1,9})\s*")
_UNREAD = f"{KEY} was not read: give the --config-file that has nova-api's [pci] alias."
_TRACKED = (
    f"[filter_scheduler] pci_in_placement is off, so the devices of {KEY} come from Nova's PCI "
    "tracker. The scheduler sees them there, and this command cannot."
)


class Alias(NamedTuple):
    resource_class: str
    traits: set[str]


class Reading(NamedTuple):
    """What a flavor's key comes to. The note or the problem says what is not known."""

    groups: Sequence[Group] = ()
    note: str = ""
    problem: Problem | None = None

    @property
    def is_unknown(self) -> bool:
        """Whether the server may have devices in placement that we cannot name."""
        return self.problem is not None or self.note == _UNREAD

    @property
    def is_tracked(self) -> bool:
        """Whether Nova's PCI tracker is asked for the devices, and placement is not."""
        return any(group.tracked for group in self.groups)


@dataclasses.dataclass(frozen=True)
class Aliases:
    """``[pci] alias`` and ``[filter_scheduler] pci_in_placement``."""

    lines: Sequence[str] = ()
    in_placement: bool = False

    def read(self, specs: Mapping[str, str]) -> Reading:
        if KEY not in specs:
            return Reading()

        def refusal(code: str, cause: str, fix: str) -> Reading:
            return Reading(problem=Problem(code, KEY, specs[KEY], cause, fix))

        items = [_ITEM.fullmatch(item) for item in specs[KEY].split(",")]
        asked = [(item[1].strip(), int(item[2])) for item in items if item]
        if len(asked) < len(items):
            fix = "correct the value to ALIAS:COUNT, with commas between several"
            return refusal("bad-value", "Nova cannot read it", fix)
        if not self.lines:
            return Reading(note=_UNREAD)
        try:
            known = self._by_name()
        except BadInput as error:
            return refusal("bad-alias", f"Nova refuses every alias: {error}", "correct [pci] alias")
        for name, _ in asked:
            if name not in known:
                close = "".join(f"; the nearest is {one}" for one in nearest(name, known, 1))
                fix = f"add it, or give nova-api's --config-file too{close}"
                return refusal("unknown-alias", f"[pci] alias has no {name!r}", fix)
        if not self.in_placement:
            return Reading(_tracked_groups(asked, known), _TRACKED)
        if sum(count for _, count in asked) > MAX_ACCELERATOR_GROUPS:
            cause = f"it asks for more than {MAX_ACCELERATOR_GROUPS} devices"
            return refusal("too-many", cause, "ask for fewer")
        names = (name for name, count in asked for _ in range(count))
        return Reading([_group(name, number, known[name][0]) for number, name in enumerate(names)])

    def _by_name(self) -> dict[str, list[Alias]]:
        """For the tracker, several lines of one name are models of which any will do."""
        known = collections.defaultdict(list)
        for fields in map(_fields, self.lines):
            name = fields["name"].strip()
            has_ids = "vendor_id" in fields and "product_id" in fields
            if self.in_placement and name in known:
                raise BadInput(f"{name!r} has several lines, which pci_in_placement does not allow")
            if self.in_placement and not (has_ids or fields.get("resource_class")):
                raise BadInput(f"{name!r} has neither resource_class nor vendor_id and product_id")
            traits = fields["traits"].split(",") if fields.get("traits") else []
            # Like the scheduler, let the name stand for the class of an alias with no product.
            is_vague = not (has_ids or fields.get("resource_class"))
            resource_class = str(orc.normalize_name(name)) if is_vague else _resource_class(fields)
            known[name].append(Alias(resource_class, set(map(_trait, traits))))
        return known


def _fields(line: str) -> dict[str, str]:
    try:
        fields = json.loads(line)
    except ValueError as error:
        raise BadInput(f"{line!r} is not JSON ({error})") from None
    is_named = isinstance(fields, dict) and "name" in fields
    if not (is_named and all(isinstance(value, str) for value in fields.values())):
        raise BadInput(f"{line!r} is not an object of strings with a name")
    return dict(fields)


def _resource_class(fields: Mapping[str, str]) -> str:
    name = fields.get("resource_class", "").upper()
    if not name:
        return f"CUSTOM_PCI_{fields.get('vendor_id')}_{fields.get('product_id')}".upper()
    return name if name in orc.STANDARDS or orc.is_custom(name) else str(orc.normalize_name(name))


def _trait(name: str) -> str:
    standard, _ = os_traits.check_traits([name])
    if standard or os_traits.is_custom(name.upper()):
        return name.upper()
    return str(os_traits.normalize_name(name))


def _group(name: str, number: int, alias: Alias) -> Group:
    return Group(_suffix(name, number), {alias.resource_class: 1}, set(alias.traits))


def _tracked_groups(
    asked: Sequence[tuple[str, int]], known: Mapping[str, Sequence[Alias]]
) -> list[Group]:
    """These are the scheduler's own groups, so one too many is enough to be refused."""
    names = (name for name, count in asked for _ in range(min(count, MAX_ACCELERATOR_GROUPS + 1)))
    return [
        Group(_suffix(name, number), {one.resource_class: 1 for one in known[name]}, tracked=name)
        for number, name in enumerate(names)
    ]


def _suffix(name: str, number: int) -> str:
    """Nova's has a random uuid where this has the alias, which reads better."""
    return f"{re.sub('[^a-zA-Z0-9_]', '_', name)[:40]}-{number}"
