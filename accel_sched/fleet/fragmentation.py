"""Which placement leaves the most devices usable. The lowest cost wins.

A cost is counted in devices. Its main part is the rise in the devices that a recent request could
not use, after Fragmentation Gradient Descent (Weng et al., USENIX ATC 2023). The rest prefers a
tight fit, which lets large hosts drain and is all there is to go by on a cold start.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from accel_sched.fleet import numa
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.numa import Cell, Node, Seating

# This is charged for each whole device taken, times each device that stays free. A device on
# another NUMA node than the taken ones counts half.
LOOSE_FIT = 0.05
# This is charged for each whole device, card or link group that is left partly used.
BROKEN = 0.25
# These only settle ties. They count the devices left free in a touched part, and on the host.
LEFT_IN_PART = 1e-3
LEFT_ON_HOST = 1e-5

# Of each class, only this many of the commonest shapes are judged.
MAX_SHAPES = 32
# Until a class has had this many requests, the missing ones are taken to need this much RAM.
FIRST_REQUESTS = 4
ASSUMED_RAM = 8192
MAX_MEMO = 8192

# How many devices a host has of each (class, free, capacity). It is small even for hundreds.
_Tally = frozenset[tuple[tuple[str, int, int], int]]
_Asked = tuple[tuple[str, int], ...]
# What one shape could make of a host's free devices: those it could use times its share of the
# requests, the RAM and CPUs of one server, and those of enough servers to use them all.
_Use = tuple[float, int, int, float, float]
# A shape that is bound to one NUMA node has its cell, and the number of servers, in their place.
_NodeUse = tuple[float, Cell, float]


class Shape(NamedTuple):
    """What a server asks for. ``devices`` has a class and an amount for each one, sorted."""

    ram: int
    cpus: int
    devices: tuple[tuple[str, int], ...] = ()
    # A server with a NUMA topology has these. Unless it is bound, its devices may be on any node.
    cells: tuple[Cell, ...] = ()
    is_bound: bool = False

    @property
    def needs_one_node(self) -> bool:
        return self.is_bound and len(self.cells) == 1


class Packer:
    """Judges placements by fixed counts of requests. Threads may share one."""

    def __init__(self, counts: Mapping[Shape, float]) -> None:
        self._shapes: dict[str, list[tuple[Shape, float]]] = {}
        for shape, count in sorted(counts.items(), key=lambda item: -item[1]):
            for resource_class in dict(shape.devices):
                commonest = self._shapes.setdefault(resource_class, [])
                if len(commonest) < MAX_SHAPES:
                    commonest.append((shape, count))
        self._counts_nodes = any(shape.needs_one_node for shape in counts)
        self._uses = functools.lru_cache(MAX_MEMO // 8)(self._find_uses)
        self._unusable = functools.lru_cache(MAX_MEMO)(self._count_unusable)
        self._usable_on_node = functools.lru_cache(MAX_MEMO)(self._count_usable_on_node)

    def cost(
        self,
        host: Host,
        shape: Shape,
        taken: Iterable[tuple[Device, int]] = (),
        seating: Seating = (),
    ) -> float:
        """Return the cost of placing a server that takes these amounts of the host's devices.

        A server without accelerators costs exactly 0 unless it strands some.
        """
        before = host.accelerators
        if not before:
            return 0.0
        after: Sequence[Device] = before
        cost, tally = 0.0, _tally(before)
        by_node = self._counts_nodes and bool(host.nodes)
        was_unusable = self._unusable(host.free_ram, host.free_cpus, tally, by_node)
        if shape.devices:
            after = _after_taking(before, taken)
            cost, tally = _looseness(before, after), _tally(after)
        ram, cpus = host.free_ram - shape.ram, host.free_cpus - shape.cpus
        cost += self._unusable(ram, cpus, tally, by_node) - was_unusable
        if by_node:
            nodes = numa.after_seating(host.nodes, seating, shape.cells)
            cost += self._usable_on_nodes(host.free_ram, host.free_cpus, host.nodes, before)
            cost -= self._usable_on_nodes(ram, cpus, nodes, after)
        # Rounding errors must not decide between placements that are as good.
        return round(cost, 9)

    def requests(self, resource_class: str) -> float:
        """How many requests for this class the judgement rests on."""
        return sum(count for _, count in self._shapes.get(resource_class, ()))

    def _count_unusable(self, ram: int, cpus: int, tally: _Tally, by_node: bool) -> float:
        """Free devices that a host full of one recent shape would leave idle, on average.

        ``by_node`` leaves out what the shapes that need one node could use, which is counted apart.
        """
        unusable, uses, _ = self._uses(tally, by_node)
        # This runs for every host of every boot, hence plain tuples and no calls to min().
        for worth, ram_for_one, cpus_for_one, ram_for_all, cpus_for_all in uses:
            if ram >= ram_for_one and cpus >= cpus_for_one:
                share = ram / ram_for_all if ram < ram_for_all else 1.0
                if cpus < share * cpus_for_all:
                    share = cpus / cpus_for_all
                unusable -= worth * share
        return unusable

    def _usable_on_nodes(
        self, ram: int, cpus: int, nodes: Sequence[Node], devices: Sequence[Device]
    ) -> float:
        # A server without a NUMA topology takes from the host, and no node shows it.
        return sum(
            self._usable_on_node(_within(node, ram, cpus), _tally(own))
            for node, own in _by_node(nodes, devices)
        )

    def _count_usable_on_node(self, node: Node, tally: _Tally) -> float:
        _, _, uses = self._uses(tally, True)
        rooms = ((worth, node.room_for(cell), servers) for worth, cell, servers in uses)
        return sum(worth * min(room / servers, 1) for worth, room, servers in rooms if room >= 1)

    def _find_uses(self, tally: _Tally, by_node: bool) -> tuple[float, list[_Use], list[_NodeUse]]:
        """The free devices, and what each shape could make of them given RAM and CPUs."""
        free = _free_by_class(tally)
        reach_of = functools.cache(functools.partial(_within_reach, free))
        free_devices = 0.0
        uses: list[_Use] = []
        node_uses: list[_NodeUse] = []
        for name in sorted(free):
            size = max(capacity for (other, _, capacity), _ in tally if other == name)
            devices = sum(left * count for left, count in free[name]) / size
            free_devices += devices
            requests = self.requests(name)
            if requests < FIRST_REQUESTS:
                uses.append((devices * (1 - requests / FIRST_REQUESTS), ASSUMED_RAM, 1, 0, 0))
                requests = FIRST_REQUESTS
            for shape, count in self._shapes.get(name, ()):
                ram, cpus, asked, cells, _ = shape
                if units := reach_of(asked).get(name):
                    servers = units / sum(amount for other, amount in asked if other == name)
                    worth = units / size * count / requests
                    if by_node and shape.needs_one_node:
                        node_uses.append((worth, cells[0], servers))
                    else:
                        uses.append((worth, ram, cpus, ram * servers, cpus * servers))
        return free_devices, uses, node_uses


def stranded(host: Host, shapes: Iterable[Shape]) -> int:
    """How many devices have something free that none of these shapes can use."""
    usable: set[Device] = set()
    for shape in shapes:
        if shape.ram > host.free_ram or shape.cpus > host.free_cpus:
            continue
        parts: Iterable[Sequence[Device]] = [host.accelerators]
        if shape.needs_one_node and host.nodes:
            on_nodes = _by_node(host.nodes, host.accelerators)
            parts = (own for node, own in on_nodes if node.room_for(shape.cells[0]) >= 1)
        for devices in parts:
            if _within_reach(_free_by_class(_tally(devices)), shape.devices):
                usable.update(
                    device
                    for name, amount in set(shape.devices)
                    for device in devices
                    if device.resource_class == name and device.free >= amount
                )
    return sum(device.free > 0 and device not in usable for device in host.accelerators)


def _by_node(nodes: Sequence[Node], devices: Sequence[Device]) -> list[tuple[Node, list[Device]]]:
    """A device of no node could serve any, and is counted with the roomiest."""
    roomiest = max(nodes, key=lambda node: node.free_ram)
    return [
        (node, [d for d in devices if d.node == node.id or (d.node is None and node is roomiest)])
        for node in nodes
    ]


def _within(node: Node, ram: int, cpus: int) -> Node:
    return node._replace(
        free_ram=min(node.free_ram, ram),
        free_pinned_cpus=min(node.free_pinned_cpus, cpus),
        free_shared_cpus=min(node.free_shared_cpus, cpus),
    )


def _after_taking(devices: Sequence[Device], taken: Iterable[tuple[Device, int]]) -> list[Device]:
    left = {device.key: device for device in devices}
    for device, amount in taken:
        # A device that another tree shares with this host is not among them.
        if found := left.get(device.key):
            left[device.key] = found._replace(free=found.free - amount)
    return list(left.values())


def _tally(devices: Iterable[Device]) -> _Tally:
    states = [(d.resource_class, d.free, d.total) for d in devices]
    return frozenset([(state, states.count(state)) for state in set(states)])


def _free_by_class(tally: _Tally) -> dict[str, list[tuple[int, int]]]:
    """By class that has anything free: free units, and how many devices have just that."""
    by_class: dict[str, list[tuple[int, int]]] = {}
    for (name, free, _), devices in tally:
        if free > 0:
            by_class.setdefault(name, []).append((free, devices))
    return by_class


def _within_reach(free: Mapping[str, list[tuple[int, int]]], asked: _Asked) -> dict[str, int]:
    """By class, the units on devices that could serve this request; empty if it does not fit."""
    reach = {}
    for name, amount in sorted(set(asked), reverse=True):
        devices = [(left, count) for left, count in free.get(name, ()) if left >= amount]
        needed = sum(other == name and size >= amount for other, size in asked)
        if sum(left // amount * count for left, count in devices) < needed:
            return {}
        reach[name] = sum(left * count for left, count in devices)
    return reach


def _looseness(before: Sequence[Device], after: Sequence[Device]) -> float:
    """What a placement costs for the free devices beside those that it takes."""
    taken = [(old, new) for old, new in zip(before, after) if old.free != new.free]
    classes = {new.resource_class for _, new in taken}
    whole_devices = sum(old.free - new.free == old.total for old, new in taken)
    rivals = [new for new in after if new.resource_class in classes]
    nodes = {new.node for _, new in taken}
    on_host = _free_devices(rivals)
    on_nodes = _free_devices(new for new in rivals if new.node in nodes)
    cost = LOOSE_FIT * whole_devices * (on_host + on_nodes) / 2 + LEFT_ON_HOST * on_host
    # Each further NUMA node costs as much as one more free device on the host.
    cost += LOOSE_FIT * max(len(nodes) - 1, 0)
    cost += LEFT_IN_PART * _free_devices(new for _, new in taken)
    cost += BROKEN * sum(old.free == old.total and new.free > 0 for old, new in taken)
    for part in {part for _, new in taken for part in _parts_of(new)}:
        left = _free_devices(new for new in after if part in _parts_of(new))
        cost += LEFT_IN_PART * left
        if left and all(old.free == old.total for old in before if part in _parts_of(old)):
            cost += BROKEN
    return cost


def _parts_of(device: Device) -> Collection[Hashable]:
    """Return the device's link groups, which may nest, and its card."""
    return device.links if device.card is None else (*device.links, device.card)


def _free_devices(devices: Iterable[Device]) -> float:
    return sum(device.free / device.total for device in devices if device.free > 0)
