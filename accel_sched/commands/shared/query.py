"""What Nova asks of placement for a flavor, leaving out images, ports and aggregates."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import os_resource_classes as orc
import os_traits

from accel_sched.catalog.direct import DirectCatalog
from accel_sched.commands.shared.aliases import Aliases
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.fleet.fragmentation import Shape
from accel_sched.fleet.sources.placement import CPU_CLASSES
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request.bitstreams import Profile
from accel_sched.request.groups import (
    DEVICE_PROFILE_KEY,
    NOVA_KEY,
    Group,
    flavor_groups,
    profile_group,
)
from accel_sched.request.query import format_amounts

GROUP_POLICY = "group_policy"
GROUP_POLICIES = ("none", "isolate")


@dataclasses.dataclass(frozen=True)
class Query:
    groups: Sequence[Group]
    group_policy: str | None = None
    # The compute node must have these traits. A leading "!" forbids the trait.
    root_traits: Sequence[str] = ()

    def params(self) -> dict[str, str]:
        params = {GROUP_POLICY: self.group_policy, "root_required": ",".join(self.root_traits)}
        for group in self.groups:
            params[f"resources{group.suffix}"] = format_amounts(group.resources)
            params[f"required{group.suffix}"] = ",".join(traits_of(group))
        return {name: value for name, value in params.items() if value}


def of_flavor(flavor: Flavor, profile: Profile, pci_groups: Sequence[Group] = ()) -> Query:
    """Like Nova, drop a resource class that is neither standard nor custom."""
    groups = {group.suffix: group for group in request_groups(flavor.specs, profile)}
    for group in groups.values():
        for name in [n for n in group.resources if not (n in orc.STANDARDS or orc.is_custom(n))]:
            del group.resources[name]
    groups.setdefault("", Group("")).resources.update(_sizes(flavor, groups.values()))
    groups.update((group.suffix, group) for group in pci_groups if not group.tracked)
    policy = flavor.specs.get(GROUP_POLICY)
    if policy not in GROUP_POLICIES:
        defaulted = sum(map(bool, groups)) > 1 and not needs_group_policy(flavor.specs)
        policy = "none" if defaulted else None
    root_traits = [os_traits.COMPUTE_ACCELERATORS] if flavor.specs.get(DEVICE_PROFILE_KEY) else []
    asking = [group for group in groups.values() if group.resources or traits_of(group)]
    return Query(asking, policy, [*root_traits, f"!{os_traits.COMPUTE_STATUS_DISABLED}"])


def request_groups(specs: Mapping[str, str], profile: Profile) -> list[Group]:
    return flavor_groups(specs) + [profile_group(i, keys) for i, keys in enumerate(profile)]


def needs_group_policy(specs: Mapping[str, str]) -> bool:
    """Nova supplies a policy only while the flavor itself has at most one suffixed group."""
    return sum(bool(group.suffix and group.resources) for group in flavor_groups(specs)) > 1


def traits_of(group: Group) -> list[str]:
    return sorted(group.required_traits) + [f"!{trait}" for trait in sorted(group.forbidden_traits)]


def _sizes(flavor: Flavor, groups: Iterable[Group]) -> dict[str, int]:
    """A class that a key names, even with an amount of 0, replaces the flavor's own size."""
    named = {name for group in groups for name in group.resources}
    for key, value in flavor.specs.items():
        found = NOVA_KEY.fullmatch(key)
        if found and found[1] == "resources" and value.strip().isdecimal():
            named.add(found[3])
    sizes = {orc.MEMORY_MB: flavor.ram_mebibytes, orc.DISK_GB: flavor.disk_gibibytes}
    if named.isdisjoint({orc.VCPU, orc.PCPU}):
        if flavor.specs.get("hw:cpu_policy") == "dedicated":
            emulator = flavor.specs.get("hw:emulator_threads_policy") == "isolate"
            sizes[orc.PCPU] = flavor.vcpus + emulator
        else:
            sizes[orc.VCPU] = flavor.vcpus
    return {name: amount for name, amount in sizes.items() if amount and name not in named}


class Shapes(NamedTuple):
    # These are the shapes of the flavors that ask for accelerators.
    known: set[Shape]
    # These name the flavors whose PCI alias could not be read.
    unread: list[str]


def shapes_of(flavors: Iterable[Flavor], catalog: DirectCatalog, aliases: Aliases) -> Shapes:
    shapes = Shapes(set(), [])
    for flavor in flavors:
        # A profile that Cyborg lacks adds no devices.
        pci, profile = aliases.read(flavor.specs), catalog.profile_of(flavor.specs) or ()
        groups = of_flavor(flavor, profile, pci.groups).groups
        if pci.is_unknown:
            shapes.unread.append(flavor.name)
            continue
        for tracked in _each_model([group for group in pci.groups if group.tracked]):
            if (shape := _shape([*groups, *tracked], catalog.vocabulary)).devices:
                shapes.known.add(shape)
    return shapes


def _each_model(tracked: Sequence[Group]) -> Iterator[list[Group]]:
    """A group for the tracker takes any one of its classes, so each makes a shape."""
    classes = [sorted(group.resources) for group in tracked]
    for model in range(max(map(len, classes), default=1)):
        yield [Group("", {names[model % len(names)]: 1}) for names in classes]


def _shape(groups: Sequence[Group], vocabulary: Vocabulary) -> Shape:
    amounts = sorted(item for group in groups for item in group.resources.items())
    return Shape(
        sum(amount for name, amount in amounts if name == orc.MEMORY_MB),
        sum(amount for name, amount in amounts if name in CPU_CLASSES),
        tuple(item for item in amounts if vocabulary.classes.is_accelerator(item[0], nested=True)),
    )
