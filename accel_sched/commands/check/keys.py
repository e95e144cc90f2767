"""Mistakes that show in a flavor's keys alone, and keys that Nova's validators refuse."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Collection, Iterator, Mapping

import os_resource_classes
import os_traits

from accel_sched.commands.shared import extras
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.commands.shared.query import GROUP_POLICIES, GROUP_POLICY, needs_group_policy
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.groups import DEVICE_PROFILE_KEY, NOVA_KEY, flavor_groups
from accel_sched.model.keys import Problem
from accel_sched.request import extra_specs
from accel_sched.text import nearest

# What Nova's API accepts.
_VALID_KEY = re.compile("[a-zA-Z0-9_:. -]{1,255}")
_MAX_VALUE_LENGTH = 255
_NAMED_SUFFIX = re.compile(
    f"(?:{'|'.join((*extra_specs.KEYWORDS, extra_specs.OTHERS))})([_-][^:]*)"
)

_CUSTOM = re.compile("CUSTOM_[A-Z0-9_]+")


def findings(
    specs: Mapping[str, str], suffixes: Collection[str], vocabulary: Vocabulary
) -> Iterator[Finding]:
    """``suffixes`` names the request's groups, those of its device profile included."""
    with_resources = {group.suffix for group in flavor_groups(specs) if group.resources}
    for key, value in specs.items():
        for problem in (
            _refused_by_the_api(key, value),
            ignored_by_nova(key, value) or _trait_without_group(key, value, with_resources),
            _key_without_group(key, value, suffixes, vocabulary),
        ):
            if problem:
                yield Finding.of(ERROR, problem)
        if problem := _without_colon(key, value, suffixes, vocabulary):
            yield Finding.of(WARNING, problem)
    if GROUP_POLICY not in specs and needs_group_policy(specs):
        cause = "placement refuses several suffixed groups without a policy"
        fix = (
            "add group_policy=none, or group_policy=isolate to keep the groups on separate devices"
        )
        yield Finding.of(ERROR, Problem("no-group-policy", GROUP_POLICY, "", cause, fix))


def without_overwriting(fix: str, key: str, specs: Mapping[str, str]) -> str:
    """Return the fix for a key, less any advice to write another key that is already there.

    Such a fix reads "write KEY=VALUE", where "or" joins choices and "and" joins several keys.
    """
    if not fix.startswith("write "):
        return fix
    parts, others = fix.removeprefix("write ").split(" and "), specs.keys() - {key}
    taken = {
        part: other
        for part in parts
        for choice in part.split(" or ")
        if (other := choice.partition("=")[0]) in others
    }
    if left := [part for part in parts if part not in taken]:
        return f"write {' and '.join(left)}"
    there = " and ".join(f"{other}={specs[other]}" for other in taken.values())
    return f"remove the key, because {there} is already there"


def missing_group_name(
    key: str, value: str, suffixes: Collection[str], vocabulary: Vocabulary
) -> str | None:
    """The suffix of a key that would be sound, if only a group had that name."""
    found = _NAMED_SUFFIX.match(key)
    if not found or extra_specs.split_key(key, suffixes):
        return None
    return (
        found[1] if extra_specs.parse({key: value}, {found[1]}, vocabulary).requested_keys else None
    )


def ignored_by_nova(key: str, value: str) -> Problem | None:
    found = NOVA_KEY.fullmatch(key)
    if found and not re.fullmatch("[A-Z0-9_]+", found[3]):
        meant = f"{found[1]}{found[2] or ''}:{re.sub('[^A-Z0-9]', '_', found[3].upper())}"
        cause = f"{found[3]!r} cannot be a {'trait' if found[1] == 'trait' else 'resource class'}"
        return Problem("bad-key", key, value, cause, f"write {meant}={value}")
    if found and found[1] == "resources":
        choices: tuple[str, ...] = () if value.strip().isdecimal() else ("<a whole number>",)
    elif found:
        choices = ("required", "forbidden")
    else:
        choices = GROUP_POLICIES if key == GROUP_POLICY else ()
    if not choices or value in choices:
        return None
    fix = "write " + " or ".join(f"{key}={choice}" for choice in choices)
    return Problem("bad-value", key, value, "Nova ignores a key with this value", fix)


def _refused_by_the_api(key: str, value: str) -> Problem | None:
    if _VALID_KEY.fullmatch(key) and len(value) <= _MAX_VALUE_LENGTH:
        return None
    fix = "keep keys and values to 255 characters, and keys to letters, digits, spaces and _:.-"
    return Problem("bad-key", key, value, "Nova's API refuses it", fix)


def _trait_without_group(key: str, value: str, with_resources: Collection[str]) -> Problem | None:
    found = NOVA_KEY.fullmatch(key)
    if not (found and found[1] == "trait" and found[2]) or found[2] in with_resources:
        return None
    cause = f"group {found[2]} asks for no resources, and placement refuses the request"
    fix = f"add resources{found[2]}:<class>=1, or give the key another group's suffix"
    return Problem("no-group", key, value, cause, fix)


def _key_without_group(
    key: str, value: str, suffixes: Collection[str], vocabulary: Vocabulary
) -> Problem | None:
    name = missing_group_name(key, value, suffixes, vocabulary)
    if not name:
        return None
    cause = f"the flavor has no group {name}, so the scheduler ignores this key"
    fix = f"add resources{name}:<class>=1, or give the key another group's suffix, or none"
    return Problem("no-group", key, value, cause, fix)


def _without_colon(
    key: str, value: str, suffixes: Collection[str], vocabulary: Vocabulary
) -> Problem | None:
    parsed = extra_specs.parse({} if ":" in key else {key: value}, suffixes, vocabulary)
    if not (parsed.requested_keys or parsed.together):
        return None
    suffix = parsed.requested_keys[0].suffix if parsed.requested_keys else ""
    items = [item.strip().partition(":") for item in value.split(",") if item.strip()]
    meant = " and ".join(f"{_key_head(word.strip(), suffix)}:{rest}" for word, _, rest in items)
    cause = "AggregateInstanceExtraSpecsFilter rejects every host for a key without a colon"
    return Problem("no-colon", key, value, cause, f"write {meant}")


def _key_head(word: str, suffix: str) -> str:
    is_keyword = word.lower() in extra_specs.KEYWORDS
    return word + suffix if is_keyword else f"{extra_specs.OTHERS}:{word}"


def unknown_name(key: str, value: str) -> Problem | None:
    """A resource class or a trait that is neither standard nor custom."""
    found = NOVA_KEY.fullmatch(key)
    if not found or _CUSTOM.fullmatch(found[3]):
        return None
    name, is_trait = found[3], found[1] == "trait"
    standard = os_traits.get_traits() if is_trait else os_resource_classes.STANDARDS
    if name in standard:
        return None
    kind = "trait" if is_trait else "resource class"
    cause = f"{name} is neither a standard {kind} nor a custom one, so Nova's API refuses it"
    custom = f"CUSTOM_{name.removeprefix('CUSTOM_') or 'NAME'}"
    choices = [*nearest(name, standard, 2), custom]
    fix = "write " + " or ".join(f"{key.removesuffix(name)}{choice}={value}" for choice in choices)
    return Problem("bad-key", key, value, cause, fix)


class Validators:
    """Nova's validators, if it is installed, judge the keys that we do not read, like ``hw:``."""

    def __init__(self) -> None:
        # Whether some key went unchecked for lack of Nova.
        self.missed = False

    def refusal(self, key: str, value: str, suffixes: Collection[str]) -> Problem | None:
        is_ours = extra_specs.split_key(key, suffixes) is not None
        if is_ours or NOVA_KEY.fullmatch(key) or key in (GROUP_POLICY, DEVICE_PROFILE_KEY):
            return None
        if key.startswith("accel:"):
            cause = f"Nova's API refuses every accel: key but {DEVICE_PROFILE_KEY}"
            return Problem("bad-key", key, value, cause, "move it to the device profile")
        if importlib.util.find_spec("nova") is None:
            self.missed = True
            return None
        with extras.loading_nova():
            from accel_sched.nova import parsers
        return parsers.key_refusal(key, value)
