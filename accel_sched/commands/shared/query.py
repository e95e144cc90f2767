"""What Nova asks of placement for a flavor.

This leaves out what an image, a port, a boot volume, a zone or an aggregate would change. It also
leaves out Nova's second query for a pinned server, which looks for hosts that report no PCPU. Nova
30 to 33 ask for some of the traits of TPMs and of encrypted memory that are here only for Nova 34.
"""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import os_resource_classes as orc
import os_traits
from oslo_utils import strutils

from accel_sched.clients.placement import PlacementClient
from accel_sched.commands.shared.aliases import Aliases
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.fpga.catalog.direct import DirectCatalog
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model import request
from accel_sched.model.fragmentation import Shape
from accel_sched.model.groups import (
    DEVICE_PROFILE_KEY,
    NOVA_KEY,
    Group,
    Profile,
    flavor_groups,
    profile_group,
)
from accel_sched.model.query import format_amounts
from accel_sched.model.request import GroupRequest
from accel_sched.request.resolution import accelerator_amounts, model_traits

GROUP_POLICY = "group_policy"
GROUP_POLICIES = ("none", "isolate")

# Each of these keys, with this value, requires a trait of the unsuffixed group.
_TRAITS = {
    ("hw:cpu_thread_policy", "require"): "HW_CPU_HYPERTHREADING",
    ("hw:pci_numa_affinity_policy", "socket"): "COMPUTE_SOCKET_PCI_NUMA_AFFINITY",
    ("hw:maxphysaddr_mode", "emulate"): "COMPUTE_ADDRESS_SPACE_EMULATED",
    ("hw:maxphysaddr_mode", "passthrough"): "COMPUTE_ADDRESS_SPACE_PASSTHROUGH",
    ("hw:tpm_version", "1.2"): "COMPUTE_SECURITY_TPM_1_2",
    ("hw:tpm_version", "2.0"): "COMPUTE_SECURITY_TPM_2_0",
    ("os:secure_boot", "required"): "COMPUTE_SECURITY_UEFI_SECURE_BOOT",
}
_CPU_RANGE = re.compile(r"\s*(\^?)\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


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


def runs_nova_34(placement: PlacementClient, traits_in_use: Collection[str]) -> bool:
    """Say whether every compute node is of Nova 34 or later. Only then is OWNER_NOVA required.

    Nova goes by the versions of its services, which its API does not show. But Nova 34 is also the
    first release to give OWNER_NOVA to its compute nodes.
    """
    older = placement.providers_with_trait(f"{os_traits.COMPUTE_NODE},!{os_traits.OWNER_NOVA}")
    return not older and os_traits.OWNER_NOVA in traits_in_use


def of_flavor(
    flavor: Flavor, profile: Profile, pci_groups: Sequence[Group] = (), nova_34: bool = False
) -> Query:
    """``nova_34`` is what ``runs_nova_34`` says. It changes only the traits."""
    groups = {group.suffix: group for group in request_groups(flavor.specs, profile)}
    # Like Nova, drop a resource class that is neither standard nor custom.
    for group in groups.values():
        for name in [n for n in group.resources if not (n in orc.STANDARDS or orc.is_custom(n))]:
            del group.resources[name]
    own = groups.setdefault("", Group(""))
    own.resources.update(_pinned_cpus(flavor))
    own.resources.update(_sizes(flavor, groups.values()), **_special_memory(flavor.specs))
    own.resources = {name: amount for name, amount in own.resources.items() if amount}
    own.required_traits.update(_required_traits(flavor.specs, nova_34))
    if flavor.specs.get("hw:cpu_thread_policy") == "isolate":
        own.forbidden_traits.add(os_traits.HW_CPU_HYPERTHREADING)
    # This keeps an alias from matching a device of the same class that is Cyborg's.
    owner = {os_traits.OWNER_NOVA} if nova_34 else set()
    for group in (group for group in pci_groups if not group.tracked):
        traits = group.required_traits | owner
        groups[group.suffix] = dataclasses.replace(group, required_traits=traits)
    asking = [group for group in groups.values() if group.resources or traits_of(group)]
    root_traits = sorted({*owner, *_root_traits(flavor.specs, nova_34)})
    root_traits.append(f"!{os_traits.COMPUTE_STATUS_DISABLED}")
    return Query(asking, _group_policy(flavor.specs, asking), root_traits)


def request_groups(specs: Mapping[str, str], profile: Profile) -> list[Group]:
    return flavor_groups(specs) + [profile_group(i, keys) for i, keys in enumerate(profile)]


def needs_group_policy(specs: Mapping[str, str]) -> bool:
    """Nova supplies a policy only while the flavor itself has at most one suffixed group."""
    return sum(bool(group.suffix and group.resources) for group in flavor_groups(specs)) > 1


def traits_of(group: Group) -> list[str]:
    return sorted(group.required_traits) + [f"!{trait}" for trait in sorted(group.forbidden_traits)]


def _group_policy(specs: Mapping[str, str], asking: Sequence[Group]) -> str | None:
    if specs.get(GROUP_POLICY) in GROUP_POLICIES:
        return specs[GROUP_POLICY]
    # Nova counts the flavor's groups before it drops those that ask for nothing.
    own, in_all = (sum(bool(g.suffix) for g in some) for some in (flavor_groups(specs), asking))
    return "none" if own <= 1 < in_all else None


def _pinned_cpus(flavor: Flavor) -> dict[str, int]:
    specs, policy = flavor.specs, flavor.specs.get("hw:cpu_policy")
    emulator = specs.get("hw:emulator_threads_policy") == "isolate"
    if policy == "dedicated":
        return {orc.PCPU: flavor.vcpus + emulator}
    if policy != "mixed":
        return {}
    mask = specs.get("hw:cpu_dedicated_mask") or specs.get("hw:cpu_realtime_mask")
    pinned = _count_in_mask(mask, flavor.vcpus) if mask else flavor.vcpus
    return {orc.VCPU: flavor.vcpus - pinned, orc.PCPU: pinned + emulator}


def _count_in_mask(mask: str, vcpus: int) -> int:
    """A mask is like "0-3,^1". If it begins with an exclusion, it starts from all of the CPUs."""
    included = set(range(vcpus)) if mask.strip().startswith("^") else set()
    excluded: set[int] = set()
    for found in filter(None, map(_CPU_RANGE.fullmatch, mask.split(","))):
        cpus = range(int(found[2]), min(int(found[3] or found[2]) + 1, vcpus))
        (excluded if found[1] else included).update(cpus)
    return len(included - excluded)


def _special_memory(specs: Mapping[str, str]) -> dict[str, int]:
    labels = filter(None, map(str.strip, specs.get("hw:pmem", "").split(",")))
    amounts = collections.Counter(str(orc.normalize_name(f"PMEM_NAMESPACE_{n}")) for n in labels)
    if _is_on(specs, "hw:mem_encryption"):
        amounts[orc.MEM_ENCRYPTION_CONTEXT] = 1
    return amounts


def _required_traits(specs: Mapping[str, str], nova_34: bool) -> Iterator[str]:
    yield from (_TRAITS[item] for item in specs.items() if item in _TRAITS)
    if nova_34 and specs.get("hw:tpm_version"):
        yield f"COMPUTE_SECURITY_TPM_{'CRB' if specs.get('hw:tpm_model') == 'tpm-crb' else 'TIS'}"
    if nova_34 and _is_on(specs, "hw:mem_encryption"):
        yield _trait("HW_CPU_X86", specs.get("hw:mem_encryption_model") or "amd-sev")


def _root_traits(specs: Mapping[str, str], nova_34: bool) -> Iterator[str]:
    """Nova's request filters add these, and no option turns those filters off."""
    if specs.get(DEVICE_PROFILE_KEY):
        yield os_traits.COMPUTE_ACCELERATORS
    if _is_on(specs, "hw:virtio_packed_ring"):
        yield "COMPUTE_NET_VIRTIO_PACKED"
    if specs.get("hw:sound_model") == "virtio":
        yield "COMPUTE_SOUND_MODEL_VIRTIO"
    if _is_on(specs, "hw:ephemeral_encryption"):
        yield os_traits.COMPUTE_EPHEMERAL_ENCRYPTION
        if form := specs.get("hw:ephemeral_encryption_format"):
            yield _trait(os_traits.COMPUTE_EPHEMERAL_ENCRYPTION, form)
    if nova_34 and specs.get("hw:tpm_version"):
        security = specs.get("hw:tpm_secret_security") or "user"
        yield _trait("COMPUTE_SECURITY_TPM_SECRET_SECURITY", security)


def _trait(prefix: str, value: str) -> str:
    return f"{prefix}_{value.upper().replace('-', '_')}"


def _is_on(specs: Mapping[str, str], key: str) -> bool:
    return bool(strutils.bool_from_string(specs.get(key)))


def _sizes(flavor: Flavor, groups: Iterable[Group]) -> dict[str, int]:
    """A class that a key names, even with an amount of 0, replaces the flavor's own size."""
    named = {name for group in groups for name in group.resources}
    for key, value in flavor.specs.items():
        found = NOVA_KEY.fullmatch(key)
        if found and found[1] == "resources" and value.strip().isdecimal():
            named.add(found[3])
    sizes = {orc.MEMORY_MB: flavor.ram_mebibytes, orc.DISK_GB: flavor.disk_gibibytes}
    if named.isdisjoint({orc.VCPU, orc.PCPU}):
        sizes[orc.VCPU] = flavor.vcpus
    return {name: amount for name, amount in sizes.items() if name not in named}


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
        if pci.is_unknown:
            shapes.unread.append(flavor.name)
            continue
        groups = [*of_flavor(flavor, profile).groups, *pci.groups]
        accelerators = _accelerators(groups, catalog.vocabulary)
        if accelerators:
            shapes.known.update(request.shapes_of(size_of(flavor), accelerators))
    return shapes


def size_of(flavor: Flavor) -> Shape:
    """Return a server's RAM and CPUs, with Nova's default fallback for a pinned server."""
    amounts: collections.Counter[str] = collections.Counter()
    for group in of_flavor(flavor, ()).groups:
        amounts.update(group.resources)
    is_dedicated = flavor.specs.get("hw:cpu_policy") == "dedicated"
    return Shape(
        amounts[orc.MEMORY_MB],
        amounts[orc.VCPU],
        pinned_cpus=amounts[orc.PCPU],
        fallback_cpus=flavor.vcpus if is_dedicated else 0,
    )


def _accelerators(groups: Sequence[Group], vocabulary: Vocabulary) -> list[GroupRequest]:
    return [
        GroupRequest(
            group.suffix, amounts, tracked=group.tracked, traits=model_traits(group, vocabulary)
        )
        for group in groups
        if (amounts := accelerator_amounts(group, vocabulary))
    ]
