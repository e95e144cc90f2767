"""Foreseeing a build: what nova-compute would make of a server's PCI requests on a host.

It seats the server on the first NUMA nodes that will do. Where placement has not chosen the
devices, it takes the first that fit. The scheduler cannot change that, but it can foresee it.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from accel_sched.model import numa
from accel_sched.model.fragmentation import Shape
from accel_sched.model.hosts import Device, Host
from accel_sched.model.numa import Node, Seating
from accel_sched.model.options import Build, Outlook, Picks
from accel_sched.model.request import PciRequest

# For each request, these are the devices that placement's candidate names, once for each unit.
Chosen = Mapping[PciRequest, Sequence[Device]]
_Free = Mapping[tuple[str, str], int]


def foresee(host: Host, shape: Shape, requests: Sequence[PciRequest], chosen: Chosen) -> Build:
    if _may_fall_short(host, chosen, [()]):
        return Build(Outlook.MISMATCHED)
    seatings = itertools.combinations(host.nodes, len(shape.cells))
    if shape.cells and _may_fall_short(host, chosen, itertools.islice(seatings, numa.MAX_SEATINGS)):
        return Build(Outlook.SHORT)
    builds = _builds(host, shape, requests, chosen, host.nodes, _free_on(host))
    return next(builds, Build(Outlook.NO_ROOM))


def count_room(host: Host, shape: Shape, requests: Sequence[PciRequest], most: int) -> int:
    """Count how many such servers the host's tracker and NUMA nodes allow, up to ``most``."""
    nodes, free, count = host.nodes, _free_on(host), 0
    requests = _as_tracked(requests)
    while count < most and (build := next(_builds(host, shape, requests, {}, nodes, free), None)):
        taken = collections.Counter(device.key for _, device in build.picked)
        # Unless they change nodes, later servers take from the same pools until one runs out.
        repeats = min((free[key] // amount for key, amount in taken.items()), default=most)
        servers = 1 if build.seating else repeats
        nodes = numa.after_seating(nodes, build.seating, shape.cells)
        for key, amount in taken.items():
            free[key] -= servers * amount
        count += servers
    return min(count, most)


def picks_of_move(host: Host, shape: Shape, requests: Sequence[PciRequest]) -> list[Picks]:
    """Return what a resized or evacuated server could get, in the order in which Nova tries them.

    On such a move nova-compute forgets what placement chose, and takes the first devices that fit.
    It then adds those to the allocation, so a server given any others would hold both for good.
    """
    builds = _builds(host, shape, _as_tracked(requests), {}, host.nodes, _free_on(host))
    return list(dict.fromkeys(build.picked for build in builds))


def _as_tracked(requests: Sequence[PciRequest]) -> list[PciRequest]:
    return [request._replace(is_tracked=True) for request in requests]


def _free_on(host: Host) -> dict[tuple[str, str], int]:
    return {device.key: device.free for device in host.devices}


def _builds(
    host: Host,
    shape: Shape,
    requests: Sequence[PciRequest],
    chosen: Chosen,
    nodes: Sequence[Node],
    free: _Free,
) -> Iterator[Build]:
    """Yield each way to build one server. Nova takes the first."""
    seatings: Iterator[Seating] = iter([()])
    if shape.cells and nodes:
        in_order = _in_novas_order(nodes, host.devices if requests else (), free)
        seatings = numa.seatings(in_order, shape.cells)
    for seating in seatings:
        allowed = (_allowed(host, request, own, seating) == own for request, own in chosen.items())
        if all(allowed) and (picked := _pick(host, free, requests, seating)) is not None:
            yield Build(Outlook.FITS, seating, picked)


def _in_novas_order(nodes: Sequence[Node], devices: Sequence[Device], free: _Free) -> list[Node]:
    """By default Nova tries the node with most free devices first, and then the emptiest."""
    on_node: collections.Counter[int | None] = collections.Counter()
    for device in devices:
        on_node[device.node] += free[device.key]
    return sorted(
        nodes, key=lambda n: (-on_node[n.id], -n.free_pinned_cpus - n.free_shared_cpus, -n.free_ram)
    )


def _pick(
    host: Host, free: _Free, requests: Sequence[PciRequest], seating: Seating
) -> Picks | None:
    picked: list[tuple[str, Device]] = []
    left = dict(free)
    for request in (request for request in requests if request.is_tracked):
        missing = request.devices
        for device in _within_reach(host, left, request, seating):
            amount = max(min(left[device.key], missing), 0)
            picked += [(request.id, device)] * amount
            left[device.key] -= amount
            missing -= amount
        if missing:
            return None
    return tuple(picked)


def _within_reach(host: Host, free: _Free, request: PciRequest, seating: Seating) -> list[Device]:
    """Return the devices that Nova would consider for a request, in its order.

    Whatever the policy, it looks beyond the server's own nodes only if they have too few.
    """
    matching = [device for device in host.devices if request.id in device.serves]
    if not seating:
        return matching

    def on_nodes(policy: str) -> list[Device]:
        nodes = numa.reach(policy, seating, host.nodes)
        return [device for device in matching if device.node in nodes]

    def are_enough(devices: Sequence[Device]) -> bool:
        return sum(free[device.key] for device in devices) >= request.devices

    if are_enough(own := on_nodes(numa.REQUIRED)):
        return own
    if request.numa_policy != numa.PREFERRED:
        return on_nodes(request.numa_policy)
    near = on_nodes(numa.LEGACY)
    return near if are_enough(near) else near + [far for far in matching if far not in near]


def _allowed(
    host: Host, request: PciRequest, chosen: Sequence[Device], seating: Seating
) -> list[Device]:
    """Return those of the chosen devices that Nova would attach with this seating."""
    keys = {device.key for device in _within_reach(host, _free_on(host), request, seating)}
    return [
        device for device in chosen if device.key in keys and device.free >= chosen.count(device)
    ]


def _may_fall_short(host: Host, chosen: Chosen, seatings: Iterable[Seating]) -> bool:
    """Say whether Nova could pass the chosen devices, and then attach only some of them.

    It checks only that those that it would attach have enough functions free in all.
    """
    with_spares = [
        (request, own)
        for request, own in chosen.items()
        if any(device.free > own.count(device) for device in own)
    ]
    for (request, own), seating in itertools.product(with_spares, seatings):
        attached = _allowed(host, request, own, seating)
        if len(attached) < len(own) <= sum(device.free for device in set(attached)):
            return True
    return False
