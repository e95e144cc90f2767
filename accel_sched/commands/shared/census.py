"""Counting a fleet's regions, copies and devices, for people and for metrics alike."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import os_traits

from accel_sched.fpga.fleet import read_fleet, regions_in
from accel_sched.fpga.marks import UNKNOWN
from accel_sched.fpga.regions import FunctionOfMark, Region
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model import fragmentation
from accel_sched.model.candidates import Summaries
from accel_sched.model.fragmentation import Shape
from accel_sched.model.hosts import Device, Host, HostFacts, Report
from accel_sched.model.models import Model
from accel_sched.model.pci_roles import PciFunction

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
    # These two are None where the PCI tracker shows only the free devices of some host.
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


class Tracked(NamedTuple):
    """A host's accelerators of one class that only Nova's PCI tracker has."""

    free: int
    # The tracker's pools have only the free devices. This is None if its table lacks the rest.
    total: int | None


class Census:
    """Nothing is free on a drained provider, or on a host that is disabled or down."""

    def __init__(
        self,
        summaries: Summaries,
        vocabulary: Vocabulary,
        function_of: FunctionOfMark | None,
        is_down: Callable[[str], bool] = lambda host: False,
        reports: Mapping[str, Report] | None = None,
        pci_devices: Mapping[str, Sequence[PciFunction]] | None = None,
    ) -> None:
        """Without ``function_of``, marks are not read.

        ``pci_devices`` has each device in the tracker's table, by host.
        """
        for functions in (pci_devices or {}).values():
            vocabulary.classes.pci.learn(functions)
        self.fleet = read_fleet(summaries, vocabulary, function_of)
        self.fleet.read({h: HostFacts(own) for h, own in (reports or {}).items() if h in summaries})
        self.regions = regions_in(self.fleet.hosts.values())
        self._is_down = is_down
        self._tracked = {
            uuid: self._read_tracker(host, (pci_devices or {}).get(uuid, ()))
            for uuid, host in self.fleet.hosts.items()
        }
        self.accelerator_classes = self.fleet.accelerator_classes.union(*self._tracked.values())

    def tracked(self, uuid: str) -> Mapping[str, Tracked]:
        return self._tracked.get(uuid, {})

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
        hosts = [host for host in fleet.hosts.values() if not self.is_out(host.uuid)]
        shapes = set(map(self._on_devices, shapes))
        asked = {ask.resource_class for shape in shapes for ask in shape.devices}
        return [
            Devices(
                name,
                *self._totals(name),
                sum(sum(_free(host, name)) for host in hosts),
                sum(self._is_whole(host, name, shapes) for host in hosts),
                sum(_whole_link_groups(host, name) for host in hosts),
                sum(_stranded(host, name, shapes) for host in hosts) if name in asked else None,
            )
            for name in sorted(self.accelerator_classes)
        ]

    def _totals(self, name: str) -> tuple[int | None, int | None]:
        capacity = used = 0
        for host in self.fleet.hosts.values():
            placed = [device for device in _of_class(host, name) if not self.is_tracked(device)]
            free, total = self.tracked(host.uuid).get(name, (0, 0))
            if total is None:
                return None, None
            capacity += total + sum(device.total for device in placed)
            used += total - free + sum(self.fleet.used(*device.key) for device in placed)
        return capacity, used

    def _is_whole(self, host: Host, name: str, shapes: Collection[Shape]) -> bool:
        devices = _of_class(host, name)
        free, total = self.tracked(host.uuid).get(name, (0, 0))
        hides_taken = host.has_unknown_total if total is None else free < total
        if hides_taken or not _are_whole(devices):
            return False
        units = sum(device.total for device in devices)
        taking_all = [shape for shape in shapes if _units_on(host, name, shape) == units]
        return not (taking_all and _stranded(host, name, taking_all))

    def _read_tracker(self, host: Host, listed: Sequence[PciFunction]) -> dict[str, Tracked]:
        fleet = self.fleet
        free: collections.Counter[str] = collections.Counter()
        for device in filter(self.is_tracked, host.accelerators):
            free[device.resource_class] += device.free
        traits = (fleet.summaries[provider]["traits"] for provider in fleet.tree(host.uuid))
        # A host that reports its PCI devices to placement has none that the tracker alone has.
        if any(os_traits.COMPUTE_MANAGED_PCI_DEVICE in some for some in traits):
            listed = ()
        totals = collections.Counter(fleet.tracker.site_class(row.product) for row in listed)
        is_accelerator = fleet.vocabulary.classes.is_accelerator
        return {
            name: Tracked(free[name], totals[name] if totals[name] >= free[name] else None)
            for name in sorted(free.keys() | totals.keys())
            if name in free or is_accelerator(name, nested=True)
        }

    def _on_devices(self, shape: Shape) -> Shape:
        """A flavor does not show which of its custom classes are devices, and which licences."""
        shown, classes = self.fleet.accelerator_classes, self.fleet.vocabulary.classes
        devices = (
            ask
            for ask in shape.devices
            if ask.resource_class in shown or classes.is_accelerator(ask.resource_class)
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
    groups = {frozenset(device for device in linked if link in device.links) for link in links}
    # A group of one within a larger group only ties a device to its NIC.
    groups -= {
        group for group in groups if len(group) == 1 and any(group < other for other in groups)
    }
    return sum(_are_whole(group) for group in groups if not any(part < group for part in groups))


def _units_on(host: Host, name: str, shape: Shape) -> int:
    """Count the units that the shape asks of the host's own models of a class."""
    models = {Model(name, device.traits, host.traits) for device in _of_class(host, name)}
    return sum(ask.amount for ask in shape.devices if any(map(ask.accepts, models)))


def _stranded(host: Host, name: str, shapes: Collection[Shape]) -> int:
    if not _free(host, name):
        return 0
    devices = fragmentation.stranded(host, shapes)
    return sum(device.free for device in devices if device.resource_class == name)
