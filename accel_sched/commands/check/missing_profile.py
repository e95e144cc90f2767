"""Functions that nothing would load, and the device profile that would."""

from __future__ import annotations

import dataclasses
import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence

import os_resource_classes as orc

from accel_sched.commands.check.binding import allowed_images
from accel_sched.commands.shared.findings import WARNING, Finding
from accel_sched.commands.shared.on_demand import Setup
from accel_sched.fpga import vendors
from accel_sched.fpga.profiles import BITSTREAM_ID, VIDEO_RAM
from accel_sched.fpga.request import Loading, RegionGroup, RegionRequest
from accel_sched.fpga.vocabulary import PROGRAMMABLE
from accel_sched.model.classes import CYBORG_FPGA, ResourceClasses
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.model.keys import Keyword, RequestedKey

CODE = "no-profile"


@dataclasses.dataclass(frozen=True)
class ReadFlavor:
    """A flavor as the scheduler understands it, with its device profile and its PCI aliases."""

    name: str
    groups: Sequence[Group]
    requested_keys: Sequence[RequestedKey]
    request: RegionRequest
    pci_suffixes: Collection[str]
    classes: ResourceClasses
    on_demand: Setup

    def accelerators(self) -> list[tuple[Group, RegionGroup]]:
        """Return the groups that ask placement for one. No command sees the tracker's devices."""
        by_suffix = {group.suffix: group for group in self.groups}
        return [
            (by_suffix[asked.suffix], asked) for asked in self.request.groups if not asked.tracked
        ]

    def devices(self) -> list[tuple[Group, RegionGroup]]:
        """Also return the groups that may ask for a NIC or a disk, which must be attached too."""
        by_suffix = {asked.suffix: asked for asked in self.request.groups}
        found = []
        for group in self.groups:
            companions = tuple(
                (name, amount)
                for name, amount in sorted(group.resources.items())
                if orc.is_custom(name) and self.classes.role(name, nested=True)
            )
            asked = by_suffix.get(group.suffix) or RegionGroup(group.suffix, companions)
            if asked.amounts and not group.tracked:
                found.append((group, asked))
        return found

    def function_keys(self, suffix: str) -> list[RequestedKey]:
        """Return the function keys that apply to a group, with the profile's keys first."""
        keys = [key for key in self.requested_keys if key.keyword is not Keyword.DEVICE_MEMORY]
        keys.sort(key=lambda key: not key.from_profile)
        return [k for k in keys if k.suffix == suffix] or [k for k in keys if not k.suffix]

    def loaded_on_demand(self, key: RequestedKey) -> list[tuple[Group, RegionGroup]]:
        """Return the groups into which the conductor would load this key's function."""
        return [
            (group, asked)
            for group, asked in self.accelerators()
            if asked.on_demand and key in self.function_keys(group.suffix)
        ]


def from_keys(flavor: ReadFlavor) -> Iterator[Finding]:
    """Judge by the keys alone, because without a cloud nothing shows who loads the regions."""
    unloaded = [pair for pair in flavor.accelerators() if is_unloaded(pair[1])]
    loadable = [
        asked.suffix for group, asked in unloaded if may_be_programmed(flavor, group, asked)
    ]
    if unloaded:
        yield warning(flavor, (loadable or [unloaded[0][1].suffix])[0], loadable)


def is_unloaded(asked: RegionGroup) -> bool:
    return _is_outside_profile(asked) and not asked.on_demand


def _is_outside_profile(asked: RegionGroup) -> bool:
    """The group has a function that its own device profile does not load."""
    return asked.function is not None and asked.function.loading is Loading.BY_SITE


def may_be_programmed(flavor: ReadFlavor, group: Group, asked: RegionGroup) -> bool:
    """Say whether Cyborg could program it, as far as the flavor and the catalog show."""
    if CYBORG_FPGA not in asked.classes or group.suffix in flavor.pci_suffixes:
        return False
    of_function = asked.function.vendors if asked.function else frozenset()
    return is_cyborgs_vendor(of_function) and is_cyborgs_vendor(
        vendors.in_traits(group.required_traits)
    )


def is_cyborgs_vendor(makers: Collection[str]) -> bool:
    """An unknown one may be."""
    return not makers or vendors.INTEL in makers


def warning(flavor: ReadFlavor, suffix: str, loadable: Collection[str]) -> Finding:
    """A flavor has one profile, so it gets one warning. Cyborg could program the ``loadable``."""
    if suffix in loadable and Group(suffix).profile_index is not None:
        cause = "the profile names no bitstream, so Cyborg would not program a cold region"
        fix = proposal(flavor, loadable, loadable)
    elif loadable:
        cause = "without a device profile, Cyborg would not program a cold region"
        fix = f"if Cyborg manages the regions, {proposal(flavor, loadable, loadable)}"
    else:
        cause = "Cyborg programs only its own Intel regions of class FPGA, with an image that fits"
        fix = f"load the function beforehand, or give {PROGRAMMABLE} to regions that you program"
    return Finding.of(WARNING, flavor.function_keys(suffix)[0].problem(CODE, cause, fix))


def proposal(flavor: ReadFlavor, moved: Collection[str], loadable: Collection[str]) -> str:
    """A profile with the present one's groups and the ``moved`` ones, by suffix.

    A moved group is generic, and its function stays a key of the flavor. A group that is in the
    profile already gets its bitstream, which is the way to load it without the conductor.
    """
    profile: list[dict[str, str]] = []
    staying, needs_conductor = [], False
    fpgas = [asked for asked in flavor.request.groups if asked.classes & flavor.classes.fpgas]
    for group, asked in flavor.devices():
        is_new = group.profile_index is None
        if is_new and group.suffix not in moved:
            continue
        loads = asked.cyborg_programs or (group.suffix in loadable and not is_new)
        needs_conductor |= is_new and group.suffix in loadable
        if _is_outside_profile(asked) and not loads:
            suffix = f"device_profile_{len(profile)}" if fpgas[1:] else ""
            staying.append(_moved_key(flavor.function_keys(group.suffix)[0], suffix))
        profile.append(_profile_group(group, asked, loads))
    name = re.sub("[^a-zA-Z0-9_-]", "-", flavor.name) + "-profile" if flavor.name else "NAME"
    keys = " and ".join([f"{DEVICE_PROFILE_KEY}={name}", *staying])
    setup = flavor.on_demand
    first = f"{setup.fix}; then " if needs_conductor and not setup.is_on else ""
    return (
        f"{first}set {keys} in place of the flavor's accelerator groups and their keys, after: "
        f"openstack accelerator device profile create {name} {shlex.quote(json.dumps(profile))}"
    )


def _moved_key(requested: RequestedKey, suffix: str) -> str:
    subject = getattr(requested.subject, "id", requested.subject)
    strength = "required" if requested.required else "preferred"
    return f"{requested.keyword.value}{suffix}:{subject}={strength}"


def _profile_group(group: Group, asked: RegionGroup, loads: bool) -> dict[str, str]:
    # The unsuffixed group may also hold the server's own CPUs and memory.
    classes = group.resources if group.suffix else asked.classes
    keys = {f"resources:{name}": str(group.resources[name]) for name in sorted(classes)}
    traits = dict.fromkeys(group.required_traits, "required")
    traits |= dict.fromkeys(group.forbidden_traits, "forbidden")
    # Cyborg accepts only custom traits.
    keys |= {f"trait:{t}": traits[t] for t in sorted(traits) if t.startswith("CUSTOM_")}
    if loads and (function := asked.function):
        images = [function.image] if function.image else allowed_images(function)
        keys[BITSTREAM_ID] = images[0] if len(images) == 1 else "IMAGE_ID"
    if amounts := [memory.mebibytes for memory in asked.memory if memory.required]:
        keys[VIDEO_RAM] = f"{max(amounts)}MB"
    return keys
