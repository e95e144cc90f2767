"""Flavors whose servers would get an allocation, and no device."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from accel_sched.commands.check import functions, missing_profile
from accel_sched.commands.check.hardware import Hardware, may_be_cyborgs
from accel_sched.commands.check.missing_profile import ReadFlavor
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.model import ownership
from accel_sched.model.groups import ALIAS_KEY, DEVICE_PROFILE_KEY, Group
from accel_sched.model.ownership import is_novas_pci
from accel_sched.model.providers import Provider


def findings(flavor: ReadFlavor, specs: Mapping[str, str], hardware: Hardware) -> Iterator[Finding]:
    """Each kind of device is attached only if the flavor asks for it in its owner's way."""
    for group, asked in flavor.devices():
        serving = hardware.serving(group, asked)
        if group.suffix in flavor.pci_suffixes:
            if not any(map(is_novas_pci, serving)):
                traits = "".join(f", {trait}" for trait in sorted(group.required_traits))
                cause = f"no PCI device in placement has {min(group.resources)}{traits}"
                fix = "match the alias to a [pci] device_spec, and set [pci] report_in_placement"
                key = ALIAS_KEY
                yield Finding(ERROR, cause, fix, "not-in-placement", key, specs[key])
        elif group.profile_index is not None:
            if others := [provider for provider in serving if not may_be_cyborgs(provider)]:
                cause = f"Cyborg cannot bind providers that it did not make, as {others[0].name}"
                fix = "ask for those without a profile, or require a trait of Cyborg's devices"
                key, level = DEVICE_PROFILE_KEY, _level(others, serving)
                yield Finding(level, cause, fix, "no-device", key, specs[key])
        elif found := list(filter(is_novas_pci, serving)):
            cause = f"Nova attaches a PCI device such as {found[0].name} only through an alias"
            value = ",".join(filter(None, [specs.get(ALIAS_KEY), "ALIAS:COUNT"]))
            fix = f"add a [pci] alias for this class, and write {ALIAS_KEY}={value} instead"
            yield Finding(_level(found, serving), cause, fix, "no-device", *_key(group, found[0]))
    yield from _without_profile(flavor, hardware)


def _without_profile(flavor: ReadFlavor, hardware: Hardware) -> Iterator[Finding]:
    """A flavor has one profile, so it gets one finding at most."""
    lacking = [
        (group, asked, found)
        for group, asked in flavor.devices()
        if group.profile_index is None and group.suffix not in flavor.pci_suffixes
        if (found := list(filter(ownership.is_cyborgs, hardware.serving(group, asked))))
    ]
    if not lacking:
        return
    group, asked, found = lacking[0]
    moved = [group.suffix for group, _, _ in lacking]
    yield Finding(
        _level(found, hardware.serving(group, asked)),
        f"without a device profile, a server on Cyborg's {found[0].name} gets no device",
        missing_profile.proposal(flavor, moved, functions.loadable(flavor, hardware)),
        missing_profile.CODE,
        *_key(group, found[0]),
    )


def _level(failing: Sequence[Provider], serving: Sequence[Provider]) -> str:
    return ERROR if len(failing) == len(serving) else WARNING


def _key(group: Group, provider: Provider) -> tuple[str, str]:
    name = min(group.resources.keys() & provider.inventories.keys())
    return f"resources{group.suffix}:{name}", str(group.resources[name])
