"""Counting a fleet's regions, copies and devices, for people and for metrics alike."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import os_traits

from accel_sched.fleet import fragmentation
from accel_sched.fleet.candidates import Summaries
from accel_sched.fleet.fleet import Fleet
from accel_sched.fleet.fragmentation import Shape
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.marks import UNKNOWN
from accel_sched.fleet.regions import FunctionOfMark, Region
from accel_sched.fleet.sources.pci_tracker import Report
from accel_sched.fleet.vocabulary import Vocabulary

BLANK, IDLE, BUSY, LOADING, SUSPECT = "blank", "idle", "busy", "loading", "suspect"
DRAINED, DISABLED, DOWN = "drained", "disabled", "down"
STATES = (BLANK, IDLE, BUSY, LOADING, SUSPECT, DRAINED, DISABLED, DOWN)


class Copies(NamedTuple):
    # This is the function's id. It is empty for the regions that hold no known function.
    function: str
    idle: int
    busy: int
    free_slots: int
    # These are the busy regions whose function trait has not arrived.
    loading: int
    # These regions were given the function, and are not known to hold it. They are no copies.
    suspect: int


class Devices(NamedTuple):
    """The totals of one class, in placement's units. A whole GPU is one unit, and so is a slice."""

    resource_class: str
    # These two are None where the PCI tracker has the class, since it lists only free devices.
    capacity: int | None
    used: int | None
    free: int
    # A host or a link group is whole if every device of the class is free. If some shapes take all
    # of a host's devices, one of them must fit there too. Where link groups nest, only the smallest
    # count, so that no device counts twice.
    whole_hosts: int
    whole_link_groups: int
    # Free, but of no use to any shape. None if no shape asks for the class.
    stranded: int | None


class Census:
    """Nothing is free on a drained provider, or on a host that is disabled or down."""

    def __init__(
        self,
        summaries: Summaries,
        vocabulary: Vocabulary,
        function_of: FunctionOfMark | None,
        is_down: Callable[[str], bool] = lambda host: False,
        reports: Mapping[str, Report] | None = None,
    ) -> None:
        """Without ``function_of``, marks are not read."""
        self.fleet = Fleet(summaries, vocabulary, function_of)
        self.fleet.track({host: one for host, one in (reports or {}).items() if host in summaries})
        self.regions = self.fleet.regions()
        self._is_down = is_down

    def is_down(self, uuid: str) -> bool:
        return self._is_down(self.fleet.root(uuid))

    def is_out(self, uuid: str) -> str | None:
        """Return why the provider's host takes no server, as a state."""
        return DOWN if self.is_down(uuid) else DISABLED if self.is_disabled(uuid) else None

    def is_tracked(self, device: Device) -> bool:
        """Say whether only Nova's PCI tracker has the device."""
        return device.provider not in self.fleet.summaries

    def is_disabled(self, uuid: str) -> bool:
        host = self.fleet.summaries.get(self.fleet.root(uuid))
        return host is not None and os_traits.COMPUTE_STATUS_DISABLED in host["traits"]

    def state_of(self, uuid: str) -> str:
        region = self.regions[uuid]
        if not region.slots:
            return DRAINED
        return self.is_out(uuid) or state_in_service(region)

    def state_of_device(self, uuid: str, resource_class: str) -> str:
        """Return the state of an accelerator that is no region."""
        if not self.fleet.summaries[uuid]["resources"][resource_class]["capacity"]:
            return DRAINED
        return self.is_out(uuid) or (BUSY if self.fleet.used(uuid, resource_class) else IDLE)

    def regions_by_state(self) -> dict[str, int]:
        counts = collections.Counter(map(self.state_of, self.regions))
        return {state: counts[state] for state in STATES}

    def copies(self) -> list[Copies]:
        holders: dict[str, list[tuple[Region, str]]] = collections.defaultdict(list)
        for uuid, region in self.regions.items():
            for function in function_ids(region) or [""]:
                holders[function].append((region, self.state_of(uuid)))
        return [_copies(function, holders[function]) for function in sorted(holders)]

    def devices(self, shapes: Collection[Shape] = ()) -> list[Devices]:
        """``shapes``: what servers may ask for, such as the cloud's flavors."""
        fleet = self.fleet
        every = list(fleet.accelerators())
        hosts = [host for host in fleet.hosts.values() if not self.is_out(host.uuid)]
        shapes = set(map(self._on_devices, shapes))
        asked = {name for shape in shapes for name, _ in shape.devices}
        return [
            Devices(
                name,
                *self._totals([device for device in every if device.resource_class == name]),
                sum(sum(_free(host, name)) for host in hosts),
                sum(self._is_whole(host, name, shapes) for host in hosts),
                sum(_whole_link_groups(host, name) for host in hosts),
                sum(_stranded(host, name, shapes) for host in hosts) if name in asked else None,
            )
            for name in sorted(fleet.accelerator_classes)
        ]

    def _totals(self, devices: Collection[Device]) -> tuple[int | None, int | None]:
        if any(map(self.is_tracked, devices)):
            return None, None
        return sum(one.total for one in devices), sum(self.fleet.used(*one.key) for one in devices)

    def _is_whole(self, host: Host, name: str, shapes: Collection[Shape]) -> bool:
        devices = _of_class(host, name)
        if not _are_whole(devices) or (host.has_unknown_total and self.is_tracked(devices[0])):
            return False
        units = sum(device.total for device in devices)
        taking_all = [s for s in shapes if sum(n for one, n in s.devices if one == name) == units]
        return not (taking_all and _stranded(host, name, taking_all))

    def _on_devices(self, shape: Shape) -> Shape:
        """A flavor does not show which of its custom classes are devices, and which licences."""
        classes, vocabulary = self.fleet.accelerator_classes, self.fleet.vocabulary
        devices = (
            d for d in shape.devices if d[0] in classes or vocabulary.classes.is_accelerator(d[0])
        )
        return shape._replace(devices=tuple(devices))


def state_in_service(region: Region) -> str:
    if region.fault or UNKNOWN in region.marks:
        return SUSPECT
    if region.is_unconfirmed:
        return LOADING if region.busy else SUSPECT
    if region.busy:
        return BUSY
    return IDLE if region.functions else BLANK


def function_ids(region: Region) -> list[str]:
    """What a server would find there or, in a suspect region, should have."""
    ids = {function.id for function in region.functions or region.marked}
    return sorted(ids.difference([UNKNOWN.function]))


def _copies(function: str, holders: list[tuple[Region, str]]) -> Copies:
    states = collections.Counter(state for _, state in holders)
    usable = [
        region for region, state in holders if state not in (SUSPECT, DRAINED, DISABLED, DOWN)
    ]
    return Copies(
        function,
        idle=states[IDLE] + states[BLANK],
        busy=sum(region.busy and state_in_service(region) != SUSPECT for region, _ in holders),
        free_slots=sum(max(region.slots - region.used, 0) for region in usable),
        loading=states[LOADING],
        suspect=states[SUSPECT],
    )


def _of_class(host: Host, name: str) -> list[Device]:
    return [device for device in host.accelerators if device.resource_class == name]


def _free(host: Host, name: str) -> list[int]:
    return [device.free for device in _of_class(host, name) if device.free]


def _are_whole(devices: Collection[Device]) -> bool:
    return bool(devices) and all(device.is_whole for device in devices)


def _whole_link_groups(host: Host, name: str) -> int:
    linked = [device for device in _of_class(host, name) if device.links]
    links = {link for device in linked for link in device.links}
    groups = {frozenset(one for one in linked if link in one.links) for link in links}
    # A group of one within a larger group only ties a device to its NIC.
    groups -= {one for one in groups if len(one) == 1 and any(one < other for other in groups)}
    return sum(_are_whole(group) for group in groups if not any(one < group for one in groups))


def _stranded(host: Host, name: str, shapes: Collection[Shape]) -> int:
    if not (free := _free(host, name)):
        return 0
    # The class's stranded devices are those that the smallest conceivable server would rescue.
    smallest = Shape(0, 0, ((name, 1),))
    devices = fragmentation.stranded(host, shapes) - fragmentation.stranded(
        host, [*shapes, smallest]
    )
    return sum(sorted(free)[:devices])
