"""Keys that neither Nova nor the plugin reads as their author meant."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Callable, Collection, Iterator, Mapping

from accel_sched.commands.check import keys
from accel_sched.commands.shared.findings import Finding
from accel_sched.commands.shared.query import GROUP_POLICY
from accel_sched.fpga import profiles
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.groups import (
    ALIAS_KEY,
    DEVICE_PROFILE_KEY,
    NOVA_KEY,
    alias_counts,
    flavor_groups,
)
from accel_sched.model.keys import Keyword, Problem
from accel_sched.request import extra_specs

# Just enough for two swapped letters in a short word, as in "triat".
_LIKENESS = 0.8
_WHOLE_KEYS = (GROUP_POLICY, DEVICE_PROFILE_KEY, ALIAS_KEY)
_SOME_ALIAS = "ALIAS:COUNT"
_TRAITS_PLURAL = re.compile("traits([a-zA-Z0-9_-]*):(.*)")
# Cyborg's "function_id" and "bitstream_id", and an underscore before a group's number.
_PADDED_KEYWORD = re.compile(
    "(function_name|function|bitstream|device_memory)(?:_id)?_?([0-9]*)(:.*)"
)
_TOGETHER = re.compile(
    "(?:(?:accel|hw|others?)[:_.-])?([a-z]+)[0-9]*[:_=]([a-z0-9_:.-]+)(?:=(required|preferred))?"
)
_PLACEMENT_STYLE = re.compile("(resources|trait)([0-9]*)=([A-Z][A-Z0-9_]*)(?::([0-9]+))?")
_PROFILE_KEYS = {
    profiles.BITSTREAM_ID: Keyword.BITSTREAM,
    profiles.FUNCTION_ID: Keyword.FUNCTION,
    profiles.FUNCTION_NAME: Keyword.FUNCTION_NAME,
    profiles.VIDEO_RAM: Keyword.DEVICE_MEMORY,
}
# The keys are what follows "accel:". A flavor's keyword is a likely slip too.
_PROFILE_WORDS = {
    **{keyword.value: key for key, keyword in _PROFILE_KEYS.items()},
    **{key.removeprefix("accel:"): key for key in _PROFILE_KEYS},
}
# Cyborg's specification has it, although it does nothing with it.
_BITSTREAM_NAME = "accel:bitstream_name"

# The cause, and the key and value that were meant.
_Correction = tuple[str, str, str]


class Proofread:
    """``specs`` is the flavor as it was meant, so that one slip makes one finding."""

    def __init__(self, specs: Mapping[str, str], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._original = specs
        self.specs = dict(specs)
        self._typed_keys: dict[str, str] = {}
        self._corrections: dict[str, Problem] = {}
        self._apply("stray-space", self._stray_space)
        self._apply("traits-plural", self._traits_plural)
        self._apply("near-miss", self._near_nova_key)
        self._apply("near-miss", self._profile_key)
        self._apply("near-miss", self._bare_together)
        self._apply("near-miss", self._near_our_key)

    @property
    def problems(self) -> list[Problem]:
        return [_sparing(problem, self._original) for problem in self._corrections.values()]

    def as_typed(self, finding: Finding) -> Finding:
        """A finding about a corrected key, under the key that the flavor really has."""
        key = self._typed_keys.get(finding.subject)
        if key is None:
            return finding
        return finding._replace(subject=key, value=self._original[key])

    def _apply(self, code: str, correct: Callable[[str, str], _Correction | None]) -> None:
        self._groups = {group.suffix: group for group in flavor_groups(self.specs)}
        for key, value in sorted(self.specs.items()):
            if found := correct(key, value):
                cause, meant_key, meant_value = found
                typed = self._typed_keys.pop(key, key)
                del self.specs[key]
                if meant_key not in self.specs and meant_value != _SOME_ALIAS:
                    self.specs[meant_key] = meant_value
                    self._typed_keys[meant_key] = typed
                fix = f"write {meant_key}={meant_value}"
                self._corrections[typed] = Problem(code, typed, self._original[typed], cause, fix)

    def _stray_space(self, key: str, value: str) -> _Correction | None:
        tight = "".join(key.split())
        if not (NOVA_KEY.fullmatch(tight) or tight in _WHOLE_KEYS):
            return None
        # Nova reads an amount with int(), which allows spaces.
        if tight == key and (value == value.strip() or key.startswith(("resources", ALIAS_KEY))):
            return None
        return "Nova does not ignore spaces in its own keys and values", tight, value.strip()

    def _traits_plural(self, key: str, value: str) -> _Correction | None:
        found = _TRAITS_PLURAL.fullmatch(key)
        if not found or any(
            g.resources for g in self._groups.values() if g.suffix == f"s{found[1]}"
        ):
            return None
        cause = (
            f"Nova reads this as a trait of group s{found[1]}, and placement refuses the request"
        )
        return cause, f"trait{found[1]}:{found[2]}", value

    def _near_nova_key(self, key: str, value: str) -> _Correction | None:
        if NOVA_KEY.fullmatch(key) or key in _WHOLE_KEYS:
            return None
        if meant := DEVICE_PROFILE_KEY if key == "accel:profile" else _like(key, _WHOLE_KEYS):
            # Guides on the web put a device_spec in a key such as pci_passthrough:spec.
            is_other_value = meant == ALIAS_KEY and not alias_counts({ALIAS_KEY: value})
            return "Nova ignores this key", meant, _SOME_ALIAS if is_other_value else value
        if found := _PLACEMENT_STYLE.fullmatch(f"{key}={value}"):
            amount = "required" if found[1] == "trait" else found[4] or "1"
            return "Nova ignores this key", f"{key}:{found[3]}", amount
        word, suffix, rest = _split(key, self._groups)
        is_amount, is_trait = value.strip().isdecimal(), value in ("required", "forbidden")
        meant = _like(word, ["resources"] * is_amount + ["trait"] * is_trait)
        if meant and re.fullmatch(":[A-Z0-9_]+", rest):
            return "Nova ignores this key", f"{meant}{suffix}{rest}", value
        return None

    def _profile_key(self, key: str, value: str) -> _Correction | None:
        if key not in _PROFILE_KEYS:
            return None
        meant = f"{_PROFILE_KEYS[key].value}:{value.strip()}"
        return "this key means something only in a device profile", meant, "required"

    def _bare_together(self, key: str, value: str) -> _Correction | None:
        """``together:link=required`` and ``together=rack``, which lack ``others:``."""
        found = _TOGETHER.fullmatch(f"{key}={value}".lower().replace(" ", ""))
        if extra_specs.split_key(key, self._groups) or not found:
            return None
        units = extra_specs.together_units(self._vocabulary)
        # With an unknown unit and no strength, as in "together=true", it is someone else's key.
        if not (_like(found[1], [extra_specs.TOGETHER]) and (found[2] in units or found[3])):
            return None
        meant = f"{extra_specs.OTHERS}:{extra_specs.TOGETHER}:{units.get(found[2], found[2])}"
        return "the scheduler ignores this key", meant, found[3] or "required"

    def _near_our_key(self, key: str, value: str) -> _Correction | None:
        if extra_specs.split_key(key, self._groups) or NOVA_KEY.fullmatch(key):
            return None
        word, suffix, rest = _split(key, self._groups)
        if padded := _PADDED_KEYWORD.fullmatch(key):
            meant = "".join(padded.groups())
        elif keys.missing_group_name(key, value, self._groups, self._vocabulary):
            return None
        elif keyword := _like(word, (*extra_specs.KEYWORDS, extra_specs.OTHERS)):
            meant = keyword + suffix + rest
        else:
            return None
        # A similar word alone proves nothing: "functions:db=true" is someone else's.
        parsed = extra_specs.parse({meant: value}, self._groups, self._vocabulary)
        is_aimed = (suffix and suffix in self._groups) or value in extra_specs.STRENGTHS
        if (
            parsed.requested_keys
            or parsed.together
            or (parsed.problems and is_aimed and self._groups)
        ):
            return f"{word!r} is not a keyword, so the scheduler ignores this key", meant, value
        return None


def profile_slips(group: Mapping[str, str]) -> Iterator[Problem]:
    """In one group of a device profile. Cyborg accepts any ``accel:`` key, and ignores most."""
    for key, value in sorted(group.items()):
        if key in _PROFILE_KEYS or key == _BITSTREAM_NAME or not key.startswith("accel:"):
            continue
        if word := _like(key.removeprefix("accel:").strip(), _PROFILE_WORDS):
            cause = "neither Cyborg nor the scheduler reads this key"
            fix = f"write {_PROFILE_WORDS[word]}={value}"
            yield _sparing(Problem("near-miss", key, value, cause, fix), group)


def _sparing(problem: Problem, specs: Mapping[str, str]) -> Problem:
    fix = keys.without_overwriting(problem.fix, problem.key, specs)
    return dataclasses.replace(problem, fix=fix)


def _split(key: str, suffixes: Collection[str]) -> tuple[str, str, str]:
    """The first word, its group's suffix, and the rest from the colon on."""
    head, colon, rest = key.partition(":")
    head = head.strip()
    digits = head[len(head.rstrip("0123456789")) :]
    suffix = max([digits, *filter(head.endswith, suffixes)], key=len)
    return head.removesuffix(suffix).strip(), suffix, colon + rest


def _like(word: str, choices: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), choices, 1, _LIKENESS)), None)
