"""Flavors whose devices no link group, or no card, is large enough for."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from accel_sched.commands.check.hardware import Hardware
from accel_sched.commands.check.missing_profile import ReadFlavor
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.fleet.hosts import Device
from accel_sched.fleet.vocabulary import LINK_PREFIX
from accel_sched.request.keys import CARD, LINK, Problem


def findings(flavor: ReadFlavor, hardware: Hardware) -> Iterator[Finding]:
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
