"""The request groups that Nova makes of ``pci_passthrough:alias``, with or without Nova here."""

from __future__ import annotations

import collections
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import os_traits

from accel_sched.commands.shared import alias_lines
from accel_sched.commands.shared.alias_lines import NEWER_NOVA, ONE_LINE_FIX, Fault, Verdict
from accel_sched.model.groups import ALIAS_KEY, Group, alias_counts
from accel_sched.model.keys import Problem
from accel_sched.model.request import MAX_ACCELERATOR_GROUPS
from accel_sched.pci.tracker import alias_class, tracked_groups
from accel_sched.text import nearest

# Nova's tracker matches a device by these fields of an alias, and only placement by the others.
_MATCHED = ("vendor_id", "product_id", "device_type", "live_migratable")
_FOR_PLACEMENT = ("resource_class", "traits")
_BAD_LINE = "bad-alias"
_UNREAD = f"{ALIAS_KEY} was not read: give the --config-file that has nova-api's [pci] alias."
_TRACKED = (
    f"[filter_scheduler] pci_in_placement is off, so the devices of {ALIAS_KEY} come from Nova's "
    "PCI tracker. The scheduler sees them there, and this command cannot."
)
_WITHOUT_NOVA = (
    "Nova is not installed here, so [pci] alias was checked only for what every release refuses."
)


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

    @functools.cached_property
    def verdict(self) -> Verdict:
        return alias_lines.judge(self.lines, self.in_placement)

    @functools.cached_property
    def faults_in_placement(self) -> list[Fault]:
        """These lines would stop working if pci_in_placement were turned on."""
        verdict = alias_lines.judge(self.lines, in_placement=True)
        # An older Nova starts with an outdated line, and then cannot boot a server with it.
        return [*verdict.refused, *verdict.outdated]

    def read(self, specs: Mapping[str, str]) -> Reading:
        if ALIAS_KEY not in specs:
            return Reading()

        def refusal(code: str, cause: str, fix: str) -> Reading:
            return Reading(problem=Problem(code, ALIAS_KEY, specs[ALIAS_KEY], cause, fix))

        if not (asked := alias_counts(specs)):
            fix = "correct the value to ALIAS:COUNT, with commas between several"
            return refusal("bad-value", "Nova cannot read it", fix)
        if not self.lines:
            return Reading(note=_UNREAD)
        if refused := self.refusals(specs):
            return Reading(problem=refused[0])
        known = self.verdict.by_name
        for name, _ in asked:
            if name not in known:
                close = "".join(f"; the nearest is {alias}" for alias in nearest(name, known, 1))
                fix = f"add it, or give nova-api's --config-file too{close}"
                return refusal("unknown-alias", f"[pci] alias has no {name!r}", fix)
            if self.in_placement and len(known[name]) > 1:
                cause = f"with pci_in_placement Nova boots no server with {name!r}"
                return refusal(_BAD_LINE, f"{cause}, which has several lines", ONE_LINE_FIX)
        if not self.in_placement:
            totals: collections.Counter[str] = collections.Counter()
            for name, count in asked:
                totals[name] += count
            tracked = (tracked_groups(n, n, known[n], total) for n, total in totals.items())
            return Reading([group for groups in tracked for group in groups], _TRACKED)
        if sum(count for _, count in asked) > MAX_ACCELERATOR_GROUPS:
            cause = f"it asks for more than {MAX_ACCELERATOR_GROUPS} devices"
            return refusal("too-many", cause, "ask for fewer")
        names = (name for name, count in asked for _ in range(count))
        return Reading([_group(name, number, known[name][0]) for number, name in enumerate(names)])

    def refusals(self, specs: Mapping[str, str]) -> list[Problem]:
        """Return a problem for each refused line, if the flavor asks for any alias."""
        cause = "Nova refuses every alias because of the line"
        return [
            Problem(_BAD_LINE, ALIAS_KEY, specs[ALIAS_KEY], f"{cause} {fault}", fault.fix)
            for fault in (self.verdict.refused if ALIAS_KEY in specs else ())
        ]

    def matching(
        self,
        kind: tuple[str, str, str],
        classes: frozenset[str] = frozenset(),
        traits: frozenset[str] = frozenset(),
    ) -> list[str]:
        """Name the aliases that could get a device of this vendor, product and type.

        ``classes`` and ``traits`` are those of its provider, if it has one.
        """

        def matches(line: Mapping[str, str]) -> bool:
            asked = (line.get(key) for key in _MATCHED[:3])
            if any(own and own.lower() != has.lower() for own, has in zip(asked, kind)):
                return False
            if not line.get("device_type") and kind[2] in ("type-PF", "vdpa"):
                return False  # Nova gives these only to an alias that names the type.
            group = _group("", 0, line)
            is_offered = group.resources.keys() <= classes and group.required_traits <= traits
            return is_offered or not self.in_placement

        return [name for name, lines in self.verdict.by_name.items() if any(map(matches, lines))]

    def lookalikes(self, name: str) -> tuple[list[str], bool]:
        """Name the other aliases that get the same devices, and say if their lines differ.

        An alias that differs in its NUMA policy has a purpose, and is left out.
        """
        lines = self.verdict.by_name
        heeded = (*_MATCHED, "numa_policy", *(_FOR_PLACEMENT if self.in_placement else ()))

        def as_read(alias: str, keys: Sequence[str]) -> set[tuple[str, ...]]:
            return {tuple(str(line.get(key, "")).lower() for key in keys) for line in lines[alias]}

        same = [o for o in lines if o != name and as_read(o, heeded) == as_read(name, heeded)]
        return same, any(as_read(o, _FOR_PLACEMENT) != as_read(name, _FOR_PLACEMENT) for o in same)

    def unchecked(self, specs: Mapping[str, str]) -> list[str]:
        """Return notes on what only Nova's own parser could say of the lines."""
        if ALIAS_KEY not in specs or not self.lines or self.verdict.is_novas:
            return []
        outdated = self.verdict.outdated
        return [_WITHOUT_NOVA, *(f"{NEWER_NOVA} refuses the line {fault}." for fault in outdated)]


def _group(name: str, number: int, fields: Mapping[str, str]) -> Group:
    # Nova's suffix has a random uuid where this has the alias, which reads better.
    suffix = f"{re.sub('[^a-zA-Z0-9_]', '_', name)[:40]}-{number}"
    traits = fields["traits"].split(",") if fields.get("traits") else []
    return Group(suffix, {alias_class(fields): 1}, set(map(_trait, traits)))


def _trait(name: str) -> str:
    standard, _ = os_traits.check_traits([name])
    if standard or os_traits.is_custom(name.upper()):
        return name.upper()
    return str(os_traits.normalize_name(name))
