"""Which placement leaves the most devices usable. The lowest cost wins.

A cost is counted in devices. It is the rise in the devices that a recent request could not use,
after Fragmentation Gradient Descent (Weng et al., USENIX ATC 2023). That method assumes that no
server leaves, so it would as soon take one of seven free GPUs as one of two, and no large host
would drain. Here usable devices are therefore worth more together on one host than apart.
Sliced devices keep the paper's measure.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Optional

from accel_sched.model import looseness, numa
from accel_sched.model.hosts import Device, Host
from accel_sched.model.models import Ask, Model, Models, Traits
from accel_sched.model.numa import Cell, Node, Seating

# A host is worth this much more, times the square of its usable devices of one model. The number of
# refusals depends little on the exact value.
TOGETHER = 0.1

# Of each model, only this many of the commonest shapes are judged.
MAX_SHAPES = 32
# Until a model has had this many requests, the missing ones are taken to need this much RAM, and
# one CPU of either kind.
FIRST_REQUESTS = 4
ASSUMED_RAM = 8192
MAX_MEMO = 8192

# How many devices a host has of each (class, traits, free, size). It is small even for hundreds.
_Tally = frozenset[tuple[tuple[str, frozenset[str], int, int], int]]
_NodeTallies = tuple[tuple[Node, _Tally], ...]
# For each model, this has the free units of a device, and how many devices have just that.
_FreeDevices = Mapping[Model, Sequence[tuple[int, int]]]
# A host's free RAM, shared CPUs and dedicated CPUs, as the Host has them.
_Free = tuple[int, int, Optional[int]]
# What one shape could make of a host's free devices: those it could use times its share of the
# requests, the number of servers that would use them all, and each one's RAM, shared CPUs and
# dedicated CPUs.
_Use = tuple[float, float, int, int, int]


class Shape(NamedTuple):
    """What a server asks for. RAM is in MiB, ``cpus`` are shared, and ``devices`` are sorted."""

    ram: int
    cpus: int
    devices: tuple[Ask, ...] = ()
    # A server with a NUMA topology has these. Unless it is bound, its devices may be on any node.
    cells: tuple[Cell, ...] = ()
    is_bound: bool = False
    pinned_cpus: int = 0
    # On a host that reports no PCPU, Nova may pin the server to this many of its VCPU instead.
    fallback_cpus: int = 0

    @property
    def needs_one_node(self) -> bool:
        return self.is_bound and len(self.cells) == 1

    def cpus_on(self, reports_pinned_cpus: bool) -> tuple[int, int]:
        """Return the shared and the dedicated CPUs that placement would count on such a host."""
        if self.fallback_cpus and not reports_pinned_cpus:
            return self.fallback_cpus, 0
        return self.cpus, self.pinned_cpus


class _Stock(NamedTuple):
    """A host's free devices of one model, and what each recent shape could make of them."""

    model: Model
    free: float
    is_sliced: bool
    # This many of the devices are put down to the requests that have not come yet.
    assumed: float
    uses: list[_Use]
    # The shapes that are bound to one NUMA node have their cell too.
    node_uses: list[tuple[_Use, Cell]]

    def usable(self, ram: int, cpus: int, pinned: int) -> float:
        """Count the devices that a host full of one recent shape would use, on average."""
        usable = self.assumed if ram >= ASSUMED_RAM and (cpus > 0 or pinned > 0) else 0.0
        # This runs for every host of every boot, hence plain tuples and no calls to min().
        for worth, servers, own_ram, own_cpus, own_pinned in self.uses:
            if ram >= own_ram and cpus >= own_cpus and pinned >= own_pinned:
                share = ram / (own_ram * servers) if ram < own_ram * servers else 1.0
                if cpus < share * own_cpus * servers:
                    share = cpus / (own_cpus * servers)
                if pinned < share * own_pinned * servers:
                    share = pinned / (own_pinned * servers)
                usable += worth * share
        return usable

    def usable_on(self, node: Node, *free_on_host: int) -> float:
        """Count likewise for the shapes that need one node, if these devices are that node's.

        The host's own amounts count too, because no node shows the servers that have no topology.
        """
        usable = 0.0
        for (worth, servers, *needs), cell in self.node_uses:
            on_host = (free / need for free, need in zip(free_on_host, needs) if need)
            room = min(node.room_for(cell), min(on_host, default=math.inf))
            if room >= 1:
                usable += worth * min(room / servers, 1)
        return usable

    def waste(self, usable: float, together: float) -> float:
        return self.free - usable - (0 if self.is_sliced else together * usable * usable)


class Packer:
    """Judges placements by fixed counts of requests. Threads may share one."""

    def __init__(self, counts: Mapping[Shape, float]) -> None:
        # Each class has the shapes that ask for it, the commonest first.
        self._shapes: dict[str, list[tuple[Shape, float]]] = collections.defaultdict(list)
        self._counts: dict[tuple[str, Traits], list[float]] = collections.defaultdict(list)
        for shape, count in sorted(counts.items(), key=lambda item: -item[1]):
            for resource_class in {ask.resource_class for ask in shape.devices}:
                self._shapes[resource_class].append((shape, count))
            for kind in {(ask.resource_class, ask.traits) for ask in shape.devices}:
                self._counts[kind].append(count)
        self.models = Models(Ask(name, traits=traits) for name, traits in self._counts)
        self.counts_nodes = any(shape.needs_one_node for shape in counts)
        self._stocks = functools.lru_cache(MAX_MEMO // 8)(self._find_stocks)
        self._waste = functools.lru_cache(MAX_MEMO)(self._count_waste)

    def cost(
        self,
        host: Host,
        shape: Shape,
        taken: Sequence[tuple[Device, int]] = (),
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
            rivals = self.models.like(host, (device for device, _ in taken))
            cost, together, left = looseness.cost(rivals, before, after), TOGETHER, _tally(after)
        nodes: _NodeTallies = ()
        nodes_left: _NodeTallies = ()
        if self.counts_nodes and host.nodes:
            nodes = _node_tallies(host.nodes, before)
            nodes_left = _node_tallies(numa.after_seating(host.nodes, seating, shape.cells), after)
        free = host.free_ram, host.free_cpus, host.free_pinned_cpus
        cost += self._waste(_free_after(host, shape), left, nodes_left, host.traits, together)
        cost -= self._waste(free, tally, nodes, host.traits, together)
        # Rounding errors must not decide between placements that are as good.
        return round(cost, 9)

    def requests(self, ask: Ask) -> float:
        """Count the requests for this class and these traits that the judgement rests on."""
        return sum(self._counts.get((ask.resource_class, ask.traits), [])[:MAX_SHAPES])

    def _count_waste(
        self,
        free: _Free,
        tally: _Tally,
        nodes: _NodeTallies,
        host_traits: frozenset[str],
        together: float,
    ) -> float:
        ram, cpus, pinned = free
        kind_of_host = host_traits, pinned is not None, bool(nodes)
        stocks = self._stocks(tally, *kind_of_host)
        usable = {stock.model: stock.usable(ram, cpus, pinned or 0) for stock in stocks}
        for node, own in nodes:
            for stock in self._stocks(own, *kind_of_host):
                usable[stock.model] += stock.usable_on(node, ram, cpus, pinned or 0)
        return sum(stock.waste(usable[stock.model], together) for stock in stocks)

    def _find_stocks(
        self, tally: _Tally, host_traits: frozenset[str], reports_pinned_cpus: bool, by_node: bool
    ) -> list[_Stock]:
        """With ``by_node``, the shapes that need one node are listed apart from the others."""
        free = _free_by_model(tally, self.models, host_traits)
        reach_of = functools.cache(functools.partial(_within_reach, free))
        sizes: dict[Model, int] = {}
        for (name, traits, _, size), _ in tally:
            model = self.models.of(name, traits, host_traits)
            sizes[model] = max(size, sizes.get(model, 0))
        stocks = []
        for model in free:
            size, shapes = sizes[model], self._commonest(model)
            devices = sum(left * count for left, count in free[model]) / size
            requests = sum(count for _, count in shapes)
            assumed = devices * max(1 - requests / FIRST_REQUESTS, 0)
            stock = _Stock(model, devices, size > 1, assumed, [], [])
            for shape, count in shapes:
                units, servers = _share_of(model, size, shape.devices, reach_of(shape.devices))
                worth = units / size * count / max(requests, FIRST_REQUESTS)
                use = worth, servers, shape.ram, *shape.cpus_on(reports_pinned_cpus)
                if servers and by_node and shape.needs_one_node:
                    stock.node_uses.append((use, shape.cells[0]))
                elif servers:
                    stock.uses.append(use)
            stocks.append(stock)
        return stocks

    def _commonest(self, model: Model) -> list[tuple[Shape, float]]:
        suited = (
            (shape, count)
            for shape, count in self._shapes.get(model.resource_class, ())
            if any(ask.accepts(model) for ask in shape.devices)
        )
        return list(itertools.islice(suited, MAX_SHAPES))


@dataclasses.dataclass
class PackingCosts:
    """A Packer's costs for the servers of one request."""

    packer: Packer
    shape: Shape
    # The latest host that was judged, with its costs, which are the same whatever a region holds.
    _host: Host | None = dataclasses.field(default=None, compare=False)
    _costs: dict[Hashable, float] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def models(self) -> Models:
        return self.packer.models

    def cost(self, host: Host, taken: Sequence[tuple[Device, int]], seating: Seating) -> float:
        if not (taken and all(device.region for device, _ in taken)):
            return self.packer.cost(host, self.shape, taken, seating)
        if host is not self._host:
            self._host, self._costs = host, {}
        # It matters which groups share a region, and not which region that is.
        providers = [device.provider for device, _ in taken]
        alike = [(device._replace(provider="", region=None), amount) for device, amount in taken]
        key = tuple(alike), tuple(map(providers.index, providers)), seating
        if key not in self._costs:
            self._costs[key] = self.packer.cost(host, self.shape, taken, seating)
        return self._costs[key]


def stranded(host: Host, shapes: Iterable[Shape]) -> list[Device]:
    """Return the accelerators that have something free that none of these shapes can use."""
    usable: set[Device] = set()
    for shape in shapes:
        if any(left is not None and left < 0 for left in _free_after(host, shape)):
            continue
        parts: Iterable[Sequence[Device]] = [host.accelerators]
        if shape.needs_one_node and host.nodes:
            on_nodes = _by_node(host.nodes, host.accelerators)
            parts = (own for node, own in on_nodes if node.room_for(shape.cells[0]) >= 1)
        elif shape.cells and host.nodes and not any(numa.seatings(host.nodes, shape.cells)):
            continue
        models = Models(shape.devices)
        for devices in parts:
            if _within_reach(_free_by_model(_tally(devices), models, host.traits), shape.devices):
                usable.update(
                    device
                    for ask in set(shape.devices)
                    for device in devices
                    if device.free >= ask.amount
                    if ask.accepts(Model(device.resource_class, device.traits, host.traits))
                )
    return [device for device in host.accelerators if device.free > 0 and device not in usable]


def _free_after(host: Host, shape: Shape) -> _Free:
    """Return what is free once the host has such a server. What it lacks comes out negative."""
    free_pinned = host.free_pinned_cpus
    cpus, pinned = shape.cpus_on(free_pinned is not None)
    pinned_left = (free_pinned or 0) - pinned if pinned else free_pinned
    return host.free_ram - shape.ram, host.free_cpus - cpus, pinned_left


def _by_node(nodes: Sequence[Node], devices: Sequence[Device]) -> list[tuple[Node, list[Device]]]:
    """A device of no node could serve any, and is counted with the roomiest."""
    roomiest = max(nodes, key=lambda node: node.free_ram)
    return [
        (node, [d for d in devices if d.node == node.id or (d.node is None and node is roomiest)])
        for node in nodes
    ]


def _node_tallies(nodes: Sequence[Node], devices: Sequence[Device]) -> _NodeTallies:
    return tuple([(node, _tally(own)) for node, own in _by_node(nodes, devices)])


def _after_taking(devices: Sequence[Device], taken: Iterable[tuple[Device, int]]) -> list[Device]:
    left = {device.key: device for device in devices}
    for device, amount in taken:
        # A device that another tree shares with this host is not among them.
        if found := left.get(device.key):
            left[device.key] = found._replace(free=found.free - amount)
    return list(left.values())


def _tally(devices: Iterable[Device]) -> _Tally:
    states = [(d.resource_class, d.traits, d.free, 1 if d.is_pool else d.total) for d in devices]
    return frozenset([(state, states.count(state)) for state in set(states)])


def _free_by_model(tally: _Tally, models: Models, host_traits: frozenset[str]) -> _FreeDevices:
    """Leave out the models that have nothing free."""
    by_model: dict[Model, list[tuple[int, int]]] = {}
    for (name, traits, free, _), devices in tally:
        if free > 0:
            by_model.setdefault(models.of(name, traits, host_traits), []).append((free, devices))
    return by_model


def _within_reach(free: _FreeDevices, asks: Sequence[Ask]) -> dict[Model, int]:
    """By model, the units on devices that could serve this request; empty if it does not fit."""
    reach = {}
    for ask in sorted(set(asks), key=lambda ask: -ask.amount):
        name, amount, traits = ask
        needed = sum(size >= amount for other, size, own in asks if (other, own) == (name, traits))
        for model in filter(ask.accepts, free):
            devices = [(left, count) for left, count in free[model] if left >= amount]
            needed -= sum(left // amount * count for left, count in devices)
            reach[model] = sum(left * count for left, count in devices)
        if needed > 0:
            return {}
    return reach


def _share_of(
    model: Model, size: int, asks: Sequence[Ask], reach: Mapping[Model, int]
) -> tuple[float, float]:
    """Return the model's units that a host full of such servers would use, and those servers.

    Servers that accept several models draw on each in proportion.
    """
    if not reach.get(model):
        return 0, 0
    own = [ask for ask in asks if ask.accepts(model)]
    amount = sum(ask.amount for ask in own)
    units = sum(count for other, count in reach.items() if any(ask.accepts(other) for ask in own))
    # Of seven free GPUs, servers of four can use only four.
    used = units - units % amount if size == 1 else units
    return used * reach[model] / units, used / amount
