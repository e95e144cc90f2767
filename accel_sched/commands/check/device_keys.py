"""Keys about which devices a server gets, where they cannot be met.

Either nova-compute picks the devices of an alias, or no link group or card is large enough.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from accel_sched.commands.check.hardware import Hardware
from accel_sched.commands.check.missing_profile import ReadFlavor
from accel_sched.commands.shared.aliases import Aliases
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.fpga.request import FunctionRequest
from accel_sched.model.hosts import Device
from accel_sched.model.keys import CARD, LINK, Keyword, Problem, RequestedKey, Together
from accel_sched.model.options import Severity
from accel_sched.model.vocabulary import LINK_PREFIX
from accel_sched.pci.rules import Unenforceable, unenforceable_keys


def unenforced(flavor: ReadFlavor, aliases: Aliases) -> Iterator[Finding]:
    request, devices = flavor.request, sum(bool(group.tracked) for group in flavor.groups)
    for found in unenforceable_keys(request.groups, request.together, devices):
        refuses = found.obstacle.severity is Severity.UNSAFE
        loss = "every host is refused" if refuses else "the key does nothing"
        cause, level = f"{found.obstacle.reason}, so {loss}", ERROR if refuses else WARNING
        fix = f"remove the key; or, so that the scheduler picks the devices, {_move(aliases)}"
        for key in _keys_behind(found, flavor):
            yield Finding(level, cause, fix, found.obstacle.code, key.key, key.value)


def _move(aliases: Aliases) -> str:
    """Say how to move to PCI in placement, without breaking the aliases on the way."""
    mend = "".join(
        f"mend the line {fault}: {fault.fix}; then " for fault in aliases.faults_in_placement
    )
    return f"{mend}set [pci] report_in_placement and then [filter_scheduler] pci_in_placement"


def _keys_behind(found: Unenforceable, flavor: ReadFlavor) -> Sequence[RequestedKey | Together]:
    asked = found.asked
    if isinstance(asked, Together):
        return [asked]
    if isinstance(asked, FunctionRequest):
        return flavor.function_keys(found.suffix)[:1]
    return [
        key
        for key in flavor.requested_keys
        if key.keyword is Keyword.DEVICE_MEMORY and key.suffix in ("", found.suffix)
        if (key.subject, key.required) == (asked.mebibytes, asked.required)
    ]


def too_large(flavor: ReadFlavor, hardware: Hardware) -> Iterator[Finding]:
    """It counts each class as a whole, so it may miss a misfit, but reports no false one."""
    fleet = hardware.fleet
    needed: collections.Counter[str] = collections.Counter()
    serving: set[Device] = set()
    for group, asked in flavor.accelerators():
        for name, amount in asked.amounts:
            if name in fleet.accelerator_classes:
                needed[name] += amount
                devices = (fleet.device(one.uuid, name) for one in hardware.serving(group, asked))
                serving.update(filter(None, devices))
    units = sum(needed.values())
    if units < 2 or not serving or any(group.tracked for group in flavor.request.groups):
        return
    knows_cards = hardware.in_unknown_slots.isdisjoint(device.provider for device in serving)
    for asked_for in flavor.request.together:
        if not (asked_for.unit == LINK or (asked_for.unit == CARD and knows_cards)):
            continue
        parts: dict[object, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for device in serving:
            for part in _parts_of(device, asked_for.unit):
                parts[fleet.root(device.provider), part][device.resource_class] += device.total
        most = max((sum((part & needed).values()) for part in parts.values()), default=0)
        if most < units:
            unit = "link group" if asked_for.unit == LINK else "card"
            cause = f"no {unit} in the cloud has more than {most} of these {units} accelerators"
            fix = "ask for fewer, or remove the key"
            if asked_for.unit == LINK:
                fix = f"give linked devices a trait {LINK_PREFIX}<id>, {fix}"
            problem = Problem("not-together", asked_for.key, asked_for.value, cause, fix)
            yield Finding.of(ERROR if asked_for.required else WARNING, problem)


def _parts_of(device: Device, unit: str) -> list[int | str]:
    if device.flat:  # The flat model does not show where a host's devices are.
        return []
    return [*device.links, device.provider] if unit == LINK else [device.card_id]
