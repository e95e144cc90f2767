"""Which placement leaves the most devices usable. The lowest cost wins.

A cost is counted in devices. It is the rise in the devices that a recent request could not use,
after Fragmentation Gradient Descent (Weng et al., USENIX ATC 2023). That method assumes that no
server leaves, so it would as soon take one of seven free GPUs as one of two, and no large host
would drain. Here usable devices are therefore worth more together on one host than apart.
Sliced devices keep the paper's measure.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from accel_sched.fleet import looseness, numa
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.numa import Cell, Node, Seating

# A host is worth this much more, times the square of its usable devices of one class. The number of
# refusals depends little on the exact value.
TOGETHER = 0.1

# Of each class, only this many of the commonest shapes are judged.
MAX_SHAPES = 32
# Until a class has had this many requests, the missing ones are taken to need this much RAM.
FIRST_REQUESTS = 4
ASSUMED_RAM = 8192
MAX_MEMO = 8192

# How many devices a host has of each (class, free, capacity). It is small even for hundreds.
_Tally = frozenset[tuple[tuple[str, int, int], int]]
_NodeTallies = tuple[tuple[Node, _Tally], ...]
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


class _Stock(NamedTuple):
    """A host's free devices of one class, and what each recent shape could make of them."""

    resource_class: str
    free: float
    is_sliced: bool
    uses: list[_Use]
    node_uses: list[_NodeUse]

    def usable(self, ram: int, cpus: int) -> float:
        """Count the devices that a host full of one recent shape would use, on average."""
        usable = 0.0
        # This runs for every host of every boot, hence plain tuples and no calls to min().
        for worth, ram_for_one, cpus_for_one, ram_for_all, cpus_for_all in self.uses:
            if ram >= ram_for_one and cpus >= cpus_for_one:
                share = ram / ram_for_all if ram < ram_for_all else 1.0
                if cpus < share * cpus_for_all:
                    share = cpus / cpus_for_all
                usable += worth * share
        return usable

    def usable_on(self, node: Node) -> float:
        """Count likewise for the shapes that need one node, if these devices are that node's."""
        rooms = ((worth, node.room_for(cell), servers) for worth, cell, servers in self.node_uses)
        return sum(worth * min(room / servers, 1) for worth, room, servers in rooms if room >= 1)

    def waste(self, usable: float, together: float) -> float:
        return self.free - usable - (0 if self.is_sliced else together * usable * usable)


class Packer:
    """Judges placements by fixed counts of requests. Threads may share one."""

    def __init__(self, counts: Mapping[Shape, float]) -> None:
        self._shapes: dict[str, list[tuple[Shape, float]]] = {}
        for shape, count in sorted(counts.items(), key=lambda item: -item[1]):
            for resource_class in dict(shape.devices):
                commonest = self._shapes.setdefault(resource_class, [])
                if len(commonest) < MAX_SHAPES:
                    commonest.append((shape, count))
        self.counts_nodes = any(shape.needs_one_node for shape in counts)
        self._stocks = functools.lru_cache(MAX_MEMO // 8)(self._find_stocks)
        self._waste = functools.lru_cache(MAX_MEMO)(self._count_waste)
        self._waste_by_node = functools.lru_cache(MAX_MEMO)(self._count_waste_by_node)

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
        tally = left = _tally(before)
        # A server that takes no devices costs just those that it strands.
        cost = together = 0.0
        if shape.devices:
            after = _after_taking(before, taken)
            cost, together, left = looseness.cost(before, after), TOGETHER, _tally(after)
        ram, cpus = host.free_ram, host.free_cpus
        ram_left, cpus_left = ram - shape.ram, cpus - shape.cpus
        if self.counts_nodes and host.nodes:
            nodes = _node_tallies(host.nodes, before)
            nodes_left = _node_tallies(numa.after_seating(host.nodes, seating, shape.cells), after)
            cost += self._waste_by_node(ram_left, cpus_left, left, nodes_left, together)
            cost -= self._waste_by_node(ram, cpus, tally, nodes, together)
        else:
            cost += self._waste(ram_left, cpus_left, left, together)
            cost -= self._waste(ram, cpus, tally, together)
        # Rounding errors must not decide between placements that are as good.
        return round(cost, 9)

    def requests(self, resource_class: str) -> float:
        """How many requests for this class the judgement rests on."""
        return sum(count for _, count in self._shapes.get(resource_class, ()))

    def _count_waste(self, ram: int, cpus: int, tally: _Tally, together: float) -> float:
        waste = 0.0
        for stock in self._stocks(tally, False):
            waste += stock.waste(stock.usable(ram, cpus), together)
        return waste

    def _count_waste_by_node(
        self, ram: int, cpus: int, tally: _Tally, nodes: _NodeTallies, together: float
    ) -> float:
        stocks = self._stocks(tally, True)
        usable = {stock.resource_class: stock.usable(ram, cpus) for stock in stocks}
        for node, own in nodes:
            for stock in self._stocks(own, True):
                # A server without a NUMA topology takes from the host, and no node shows it.
                usable[stock.resource_class] += stock.usable_on(_within(node, ram, cpus))
        return sum(stock.waste(usable[stock.resource_class], together) for stock in stocks)

    def _find_stocks(self, tally: _Tally, by_node: bool) -> list[_Stock]:
        """With ``by_node``, the shapes that need one node are listed apart from the others."""
        free = _free_by_class(tally)
        reach_of = functools.cache(functools.partial(_within_reach, free))
        stocks = []
        for name in sorted(free):
            size = max(capacity for (other, _, capacity), _ in tally if other == name)
            devices = sum(left * count for left, count in free[name]) / size
            uses: list[_Use] = []
            node_uses: list[_NodeUse] = []
            requests = self.requests(name)
            if requests < FIRST_REQUESTS:
                uses.append((devices * (1 - requests / FIRST_REQUESTS), ASSUMED_RAM, 1, 0, 0))
                requests = FIRST_REQUESTS
            for shape, count in self._shapes.get(name, ()):
                ram, cpus, asked, cells, _ = shape
                if units := reach_of(asked).get(name):
                    amount = sum(amount for other, amount in asked if other == name)
                    if size == 1:  # Of seven free GPUs, servers of four can use only four.
                        units -= units % amount
                    servers, worth = units / amount, units / size * count / requests
                    if by_node and shape.needs_one_node:
                        node_uses.append((worth, cells[0], servers))
                    else:
                        uses.append((worth, ram, cpus, ram * servers, cpus * servers))
            stocks.append(_Stock(name, devices, size > 1, uses, node_uses))
        return stocks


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


def _node_tallies(nodes: Sequence[Node], devices: Sequence[Device]) -> _NodeTallies:
    return tuple([(node, _tally(own)) for node, own in _by_node(nodes, devices)])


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
