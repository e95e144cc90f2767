"""Flavors whose devices no link group, or no card, is large enough for."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from accel_sched.model import topology
from accel_sched.model.keys import LINK, Problem
from accel_sched.model.providers import Fleet
from accel_sched.model.vocabulary import LINK_PREFIX
from accel_sched.tools.check.hardware import Hardware
from accel_sched.tools.check.missing_profile import ReadFlavor
from accel_sched.tools.findings import ERROR, WARNING, Finding


def findings(flavor: ReadFlavor, hardware: Hardware) -> Iterator[Finding]:
    """It counts each class as a whole, so it may miss a misfit, but reports no false one."""
    fleet = hardware.fleet
    needed: collections.Counter[str] = collections.Counter()
    serving: set[tuple[str, str]] = set()
    for group, asked in flavor.accelerators():
        for name, amount in asked.amounts:
            if name in fleet.accelerator_classes:
                needed[name] += amount
                serving.update((one.uuid, name) for one in hardware.serving(group, asked))
    units = sum(needed.values())
    for asked_for in flavor.request.together if serving and units > 1 else ():
        parts: dict[object, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for uuid, name in serving:
            for part in _parts_of(fleet, uuid, asked_for.unit):
                parts[fleet.root(uuid), part][name] += fleet.capacity(uuid, name)
        most = max((sum((part & needed).values()) for part in parts.values()), default=0)
        if most < units:
            unit = "link group" if asked_for.unit == LINK else "card"
            cause = f"no {unit} in the cloud has more than {most} of these {units} accelerators"
            fix = "ask for fewer, or remove the key"
            if asked_for.unit == LINK:
                fix = f"give linked devices a trait {LINK_PREFIX}<id>, {fix}"
            problem = Problem("not-together", asked_for.key, asked_for.value, cause, fix)
            yield Finding.of(ERROR if asked_for.required else WARNING, problem)


def _parts_of(fleet: Fleet, uuid: str, unit: str) -> frozenset[str]:
    if fleet.root(uuid) == uuid:  # The flat model does not show where a host's devices are.
        return frozenset()
    if unit == LINK:
        return topology.links_of(fleet, uuid) | {uuid}
    return frozenset({topology.card_of(fleet, uuid)})
