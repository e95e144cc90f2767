"""Whether the cloud has the traits, classes and functions that a flavor asks for."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping

from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.commands.shared.view import View
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.identifiers import Ident, overlap
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model import ownership
from accel_sched.model.groups import NOVA_KEY
from accel_sched.model.keys import Problem, RequestedKey
from accel_sched.model.vocabulary import OUR_PREFIX
from accel_sched.text import nearest

_CODE = "not-in-placement"


class Supply:
    """Placement is asked each question once, however many flavors are checked."""

    def __init__(self, view: View, vocabulary: Vocabulary) -> None:
        self._view, self._placement = view, view.apis.placement
        self._vocabulary = vocabulary

    def key_findings(self, keys: Mapping[str, str]) -> Iterator[Finding]:
        """Check a flavor's keys, or the keys of one group of a device profile."""
        for key, value in keys.items():
            found = NOVA_KEY.fullmatch(key)
            if not found:
                continue
            if found[1] == "resources":
                known, cause = self._classes, "placement has no such resource class"
            elif value == "required":
                known, cause = self._view.traits_in_use, "no provider has this trait"
            elif value == "forbidden":
                known, cause = self._traits, "placement refuses a trait that it has never stored"
            else:
                continue
            name, fix = found[3], "add it to placement, or remove it"
            if name in known:
                continue
            if meant := self._respelled(name, known):
                fix = f"write {key.removesuffix(name)}{meant}={value}"
            elif close := nearest(name.upper(), filter(_is_for_flavors, known), 1):
                fix += f"; the nearest that it has is {close[0]}"
            yield Finding.of(ERROR, Problem(_CODE, key, value, cause, fix))

    def function_findings(
        self, requested: RequestedKey, label: str, functions: frozenset[Ident], library: Library
    ) -> Iterator[Finding]:
        provided = any(
            found.image for function in functions for found in library.carrying(function)
        )
        if provided or overlap(functions, self._vocabulary.functions_in(self._view.traits_in_use)):
            return
        cause = f"no region holds {label}, and no image provides it"
        fix = "correct the key, or upload a bitstream that is public or in trusted_image_projects"
        yield Finding.of(
            ERROR if requested.required else WARNING, requested.problem("no-function", cause, fix)
        )

    def _respelled(self, name: str, known: frozenset[str]) -> str | None:
        """Another spelling of the same thing. A name that is merely like it is other hardware."""
        meaning = self._vocabulary.meaning
        if function := meaning(name).function:
            same = (t for t in sorted(known) if (f := meaning(t).function) and f.matches(function))
            return next(same, None)
        return next((other for other in sorted(known) if _letters(other) == _letters(name)), None)

    @functools.cached_property
    def _classes(self) -> frozenset[str]:
        return self._placement.resource_classes()

    @functools.cached_property
    def _traits(self) -> frozenset[str]:
        return self._placement.traits()


def _is_for_flavors(name: str) -> bool:
    """Marks, pins and counts of failed loads come and go, so no flavor should name them."""
    return name == ownership.MARK or not name.startswith(OUR_PREFIX)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.upper())).removeprefix("CUSTOM")
