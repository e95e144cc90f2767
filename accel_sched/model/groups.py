"""Request groups: what a server asks of placement."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

DEVICE_PROFILE_KEY = "accel:device_profile"
ALIAS_KEY = "pci_passthrough:alias"
NOVA_KEY = re.compile("(resources|trait)([a-zA-Z0-9_-]{1,64})?:(.*)")

# A port's group has the port's uuid after its index.
_PROFILE_SUFFIX = re.compile("device_profile_([0-9]+)(.{36})?")
# A PCI alias makes a group for each device, with a random uuid before its index.
_ALIAS_SUFFIX = re.compile("[0-9a-f-]{36}-([0-9]+)")
_ALIAS_AND_COUNT = re.compile(r"([^:]+):\s*\+?([0-9]{1,9})\s*")

# The groups of a Cyborg device profile.
Profile = tuple[Mapping[str, str], ...]


@dataclasses.dataclass
class Group:
    suffix: str
    resources: dict[str, int] = dataclasses.field(default_factory=dict)
    required_traits: set[str] = dataclasses.field(default_factory=set)
    forbidden_traits: set[str] = dataclasses.field(default_factory=set)
    # A PCI alias makes a group for each device. Where placement is not asked for that device, this
    # is the id of its request to Nova's PCI tracker.
    tracked: str | None = None

    @property
    def profile_index(self) -> int | None:
        """Which group of a device profile this is, if any."""
        found = _PROFILE_SUFFIX.fullmatch(self.suffix)
        return int(found[1]) if found else None

    @property
    def port(self) -> str:
        """The port that has that profile, or nothing if it is the flavor's."""
        found = _PROFILE_SUFFIX.fullmatch(self.suffix)
        return (found and found[2]) or ""

    def _read(self, kind: str, name: str, value: str) -> None:
        if kind == "resources":
            if value.strip().isdecimal() and int(value):
                self.resources[name] = int(value)
        elif value == "required":
            self.required_traits.add(name)
        elif value == "forbidden":
            self.forbidden_traits.add(name)


def flavor_groups(extra_specs: Mapping[str, str]) -> list[Group]:
    """The groups that Nova reads in a flavor. Like Nova, skip what is malformed."""
    groups: dict[str, Group] = {}
    for key, value in extra_specs.items():
        if found := NOVA_KEY.fullmatch(key):
            suffix = found[2] or ""
            groups.setdefault(suffix, Group(suffix))._read(found[1], found[3], value)
    return list(groups.values())


def profile_group(index: int, keys: Mapping[str, str]) -> Group:
    """The group that Nova makes of one group of a device profile."""
    group = Group(f"device_profile_{index}")
    for key, value in keys.items():
        if found := NOVA_KEY.fullmatch(key):
            group._read(found[1], found[3], value)
    return group


def describe_group(suffix: str) -> str:
    if found := _ALIAS_SUFFIX.fullmatch(suffix):
        return f"PCI device {int(found[1]) + 1}"
    return f"group {suffix}" if suffix else "the unsuffixed group"


def alias_counts(specs: Mapping[str, str]) -> list[tuple[str, int]]:
    """Return each PCI alias of a flavor with its count, or nothing if Nova cannot read the key."""
    items = [_ALIAS_AND_COUNT.fullmatch(item) for item in specs.get(ALIAS_KEY, "").split(",")]
    return [(item[1].strip(), int(item[2])) for item in items if item] if all(items) else []
