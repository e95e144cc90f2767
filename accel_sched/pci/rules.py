"""The rules about PCI devices and NUMA nodes."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from accel_sched.model import causes
from accel_sched.model.hosts import Device, Host
from accel_sched.model.keys import Together
from accel_sched.model.models import Model
from accel_sched.model.options import Obstacle, Option, Outlook, Severity, unmet
from accel_sched.model.request import GroupRequest
from accel_sched.model.rule import (
    NO_COST,
    Context,
    HardwareRule,
    ObstacleRule,
    Score,
)

_REFUSALS = {
    Outlook.SHORT: Obstacle(
        Severity.UNSAFE, "numa", "Nova would leave out the virtual functions on other NUMA nodes"
    ),
    Outlook.MISMATCHED: Obstacle(
        Severity.UNSAFE, "alias", "Nova would leave out the devices that do not match the alias"
    ),
}


class Buildable(HardwareRule):
    """A host goes last if nova-compute seems unable to build the server there.

    Our picture of a build is close to Nova's but not exact, so Nova's filters have the last word.
    Only devices that those would pass, and nova-compute then attach in part, are refused here.
    """

    def applies(self, context: Context) -> bool:
        return bool(context.request.pci_requests) and bool(
            context.groups or _repeats_a_claim(context)
        )

    def refuses(self, context: Context, option: Option) -> Obstacle | None:
        return _REFUSALS.get(option.build.outlook)

    def score(self, context: Context, option: Option) -> Score:
        outlook = option.build.outlook
        reason = "its free PCI devices and NUMA nodes do not seem to hold the server"
        return Score(outlook, reason if outlook is Outlook.NO_ROOM else "")


def _repeats_a_claim(context: Context) -> bool:
    """Say whether an alias asks placement for several devices, which the engine then combines."""
    requests = context.request.pci_requests
    return sum(request.devices for request in requests if not request.is_tracked) > 1


class FewNodes(HardwareRule):
    """A server's devices share as few NUMA nodes as they can, and the nodes of its own CPUs.

    For a server whose CPUs float, this only picks devices within a host, and packing weighs the
    nodes between hosts. Otherwise two GPUs would break a whole host rather than sit on two nodes,
    and more large servers would be refused than under Nova's own PCI weigher.
    """

    def applies(self, context: Context) -> bool:
        devices = sum(request.devices for request in context.request.pci_requests)
        return bool(context.groups) and devices + bool(context.shape.cells) > 1

    def score(self, context: Context, option: Option) -> Score:
        devices = [*(share.device for share in option.shares), *option.companions]
        devices = [device for device in devices if device.node is not None]
        if not devices:
            return NO_COST
        nodes = {device.node for device in devices}
        reason = f"across {len(nodes)} NUMA nodes" if len(nodes) > 1 else "on one NUMA node"
        if seats := {node.id for node in option.build.seating}:
            if nodes - seats:
                reason = "some of its devices are on another NUMA node than its CPUs"
            return Score(len(nodes) - 1 + len(nodes - seats), reason)
        if context.asks_tracker():  # The host has no other devices to offer.
            return Score(0, reason)
        return Score(len(nodes) - max(_fewest_nodes(context, option.host, devices)), reason)


def _fewest_nodes(context: Context, host: Host, devices: Sequence[Device]) -> Iterator[int]:
    """Yield, for each model, how few of the host's nodes have that many free."""

    def model_of(device: Device) -> Model:
        return context.packing.models.of(device.resource_class, device.traits, host.traits)

    free: dict[Model, collections.Counter[int | None]] = collections.defaultdict(
        collections.Counter
    )
    for device in host.devices:
        free[model_of(device)][device.node] += device.free
    for model, wanted in collections.Counter(map(model_of, devices)).items():
        totals = itertools.accumulate(sorted(free[model].values(), reverse=True))
        yield 1 + sum(total < wanted for total in totals)


NOT_IN_PLACEMENT = "not-in-placement"


class Enforceable(ObstacleRule, HardwareRule):
    """Where placement is not asked for a PCI device, the scheduler picks only the host.

    A key about which devices a server gets then cannot be enforced.
    """

    cause = causes.FLAVOR

    def applies(self, context: Context) -> bool:
        return any(_of(context))

    def obstacles(self, context: Context, option: Option) -> Iterator[Obstacle]:
        return _of(context)


class Unenforceable(NamedTuple):
    # This is the function, the memory or the together key that was asked for.
    asked: Any
    # This is the suffix of the group that the key applies to. A together key has no group.
    suffix: str
    obstacle: Obstacle


def unenforceable_keys(
    groups: Sequence[GroupRequest], together: Sequence[Together], alias_devices: int
) -> Iterator[Unenforceable]:
    """``alias_devices`` counts what the flavor's aliases ask of the tracker, companions too."""
    tracked = [group for group in groups if group.tracked]
    for group in tracked:
        if group.function:
            yield _unenforceable("the function", group.function, group.suffix)
        yield from (_unenforceable("device_memory", size, group.suffix) for size in group.memory)
    if tracked and max(alias_devices, len(groups)) > 1:
        about_devices = (key for key in together if key.is_about_devices)
        yield from (_unenforceable(f"together:{key.unit}", key, "") for key in about_devices)


def unenforceable(
    groups: Sequence[GroupRequest], together: Sequence[Together], alias_devices: int
) -> Iterator[Obstacle]:
    """Yield each obstacle once, however many groups have its key."""
    found = unenforceable_keys(groups, together, alias_devices)
    return iter(dict.fromkeys(key.obstacle for key in found))


def _unenforceable(label: str, asked: Any, suffix: str) -> Unenforceable:
    reason = f"{label} cannot be enforced while [filter_scheduler] pci_in_placement is off"
    return Unenforceable(asked, suffix, unmet(asked.required, NOT_IN_PLACEMENT, reason))


def _of(context: Context) -> Iterator[Obstacle]:
    requests, together = context.request.pci_requests, context.request.accelerators.together
    devices = sum(alias.devices for alias in requests if alias.is_tracked and not alias.is_port)
    return unenforceable(context.groups, together, devices)
