"""Which placement leaves the most devices usable. The lowest cost wins.

A cost is counted in devices. Its main part is the rise in the devices that a recent request could
not use, after Fragmentation Gradient Descent (Weng et al., USENIX ATC 2023). The rest prefers a
tight fit, which lets large hosts drain and is all there is to go by on a cold start.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from accel_sched.fleet.hosts import Device, Host

# This is charged for each whole device taken, times each device that stays free on the host.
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


class Shape(NamedTuple):
    """What a server asks for. ``devices`` has a class and an amount for each one, sorted."""

    ram: int
    cpus: int
    devices: tuple[tuple[str, int], ...] = ()


class Packer:
    """Judges placements by fixed counts of requests. Threads may share one."""

    def __init__(self, counts: Mapping[Shape, float]) -> None:
        self._shapes: dict[str, list[tuple[Shape, float]]] = {}
        for shape, count in sorted(counts.items(), key=lambda item: -item[1]):
            for resource_class in dict(shape.devices):
                commonest = self._shapes.setdefault(resource_class, [])
                if len(commonest) < MAX_SHAPES:
                    commonest.append((shape, count))
        self._uses = functools.lru_cache(MAX_MEMO // 8)(self._find_uses)
        self._unusable = functools.lru_cache(MAX_MEMO)(self._count_unusable)

    def cost(self, host: Host, shape: Shape, taken: Iterable[tuple[Device, int]] = ()) -> float:
        """Return the cost of placing a server that takes these amounts of the host's devices.

        A server without accelerators costs exactly 0 unless it strands some.
        """
        before = host.accelerators
        if not before:
            return 0.0
        cost, tally = 0.0, _tally(before)
        was_unusable = self._unusable(host.free_ram, host.free_cpus, tally)
        if shape.devices:
            after = _after_taking(before, taken)
            cost, tally = _looseness(before, after), _tally(after)
        ram, cpus = host.free_ram - shape.ram, host.free_cpus - shape.cpus
        cost += self._unusable(ram, cpus, tally) - was_unusable
        # Rounding errors must not decide between placements that are as good.
        return round(cost, 9)

    def requests(self, resource_class: str) -> float:
        """How many requests for this class the judgement rests on."""
        return sum(count for _, count in self._shapes.get(resource_class, ()))

    def _count_unusable(self, ram: int, cpus: int, tally: _Tally) -> float:
        """Free devices that a host full of one recent shape would leave idle, on average."""
        unusable, uses = self._uses(tally)
        # This runs for every host of every boot, hence plain tuples and no calls to min().
        for worth, ram_for_one, cpus_for_one, ram_for_all, cpus_for_all in uses:
            if ram >= ram_for_one and cpus >= cpus_for_one:
                share = ram / ram_for_all if ram < ram_for_all else 1.0
                if cpus < share * cpus_for_all:
                    share = cpus / cpus_for_all
                unusable -= worth * share
        return unusable

    def _find_uses(self, tally: _Tally) -> tuple[float, list[_Use]]:
        """The free devices, and what each shape could make of them given RAM and CPUs."""
        free = _free_by_class(tally)
        reach_of = functools.cache(functools.partial(_within_reach, free))
        free_devices = 0.0
        uses: list[_Use] = []
        for name in sorted(free):
            size = max(capacity for (other, _, capacity), _ in tally if other == name)
            devices = sum(left * count for left, count in free[name]) / size
            free_devices += devices
            requests = self.requests(name)
            if requests < FIRST_REQUESTS:
                uses.append((devices * (1 - requests / FIRST_REQUESTS), ASSUMED_RAM, 1, 0, 0))
                requests = FIRST_REQUESTS
            for (ram, cpus, asked), count in self._shapes.get(name, ()):
                if units := reach_of(asked).get(name):
                    servers = units / sum(amount for other, amount in asked if other == name)
                    worth = units / size * count / requests
                    uses.append((worth, ram, cpus, ram * servers, cpus * servers))
        return free_devices, uses


def stranded(host: Host, shapes: Iterable[Shape]) -> int:
    """How many devices have something free that none of these shapes can use."""
    free = _free_by_class(_tally(host.accelerators))
    least: dict[str, float] = collections.defaultdict(lambda: math.inf)
    for shape in shapes:
        has_room = shape.ram <= host.free_ram and shape.cpus <= host.free_cpus
        if has_room and _within_reach(free, shape.devices):
            for name, amount in shape.devices:
                least[name] = min(least[name], amount)
    return sum(0 < device.free < least[device.resource_class] for device in host.accelerators)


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
    on_host = _free_devices(new for new in after if new.resource_class in classes)
    cost = (LOOSE_FIT * whole_devices + LEFT_ON_HOST) * on_host
    cost += LEFT_IN_PART * _free_devices(new for _, new in taken)
    cost += BROKEN * sum(old.free == old.total and new.free > 0 for old, new in taken)
    for part_of in _link_group, _card:
        for part in {part_of(new) for _, new in taken} - {None}:
            left = _free_devices(new for new in after if part_of(new) == part)
            cost += LEFT_IN_PART * left
            if left and all(old.free == old.total for old in before if part_of(old) == part):
                cost += BROKEN
    return cost


def _link_group(device: Device) -> Hashable:
    return min(device.links) if device.links else None


def _card(device: Device) -> Hashable:
    return device.card


def _free_devices(devices: Iterable[Device]) -> float:
    return sum(device.free / device.total for device in devices if device.free > 0)
