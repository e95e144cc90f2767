"""A server's PCI requests, and what nova-compute would make of them on a host.

It seats the server on the first NUMA nodes that will do. Where placement has not chosen the
devices, it takes the first that fit. The scheduler cannot change that, but it can foresee it.
"""

from __future__ import annotations

import collections
import enum
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accel_sched.fleet import numa
from accel_sched.fleet.fragmentation import Shape
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.numa import Node, Seating


class PciRequest(NamedTuple):
    """The devices of one alias or one SR-IOV port."""

    id: str
    devices: int
    numa_policy: str = numa.LEGACY
    # Placement is not asked for these devices, so they come from Nova's PCI tracker alone.
    is_tracked: bool = True
    is_port: bool = False

    def owns(self, suffix: str) -> bool:
        """Nova makes the request groups <id>-0, <id>-1 and so on."""
        return suffix.rpartition("-")[0] == self.id


class Outlook(enum.IntEnum):
    FITS = 0
    # Servers that are on their way to the host may take the last devices first.
    CONTESTED = 1
    NO_ROOM = 2
    # The chosen devices are on more NUMA nodes than their policy allows, whatever is free.
    SCATTERED = 3


class Build(NamedTuple):
    outlook: Outlook = Outlook.FITS
    seating: Seating = ()
    # These are the devices that the tracker would pick, each with the id of its request.
    picked: tuple[tuple[str, Device], ...] = ()


def foresee(
    host: Host,
    shape: Shape,
    requests: Sequence[PciRequest],
    chosen: Sequence[tuple[PciRequest, Device]] = (),
) -> Build:
    """``chosen`` has the PCI devices that placement's candidate names."""
    if shape.cells and _count_seats_needed(host, chosen) > len(shape.cells):
        return Build(Outlook.SCATTERED)
    builds = _builds_in_turn(host, shape, requests, chosen)
    first = next(builds, None)
    if not first:
        return Build(Outlook.NO_ROOM)
    earlier = _count_on_their_way(host, shape)
    if earlier and not next(itertools.islice(builds, earlier - 1, None), None):
        return first._replace(outlook=Outlook.CONTESTED)
    return first


def count_room(host: Host, shape: Shape, requests: Sequence[PciRequest], most: int) -> int:
    """Count how many such servers the host's tracker and NUMA nodes allow, up to ``most``."""
    earlier = _count_on_their_way(host, shape)
    builds = _builds_in_turn(host, shape, requests, ())
    return sum(1 for _ in itertools.islice(builds, earlier, earlier + most))


def picks_of_move(
    host: Host, shape: Shape, requests: Sequence[PciRequest]
) -> dict[str, collections.Counter[str]]:
    """Count, for each request, the devices that a resized or evacuated server gets by provider.

    On such a move nova-compute forgets what placement chose, and takes the first devices that fit.
    It then adds those to the allocation, so a server given any others would hold both for good.
    """
    tracked = [request._replace(is_tracked=True) for request in requests]
    picks: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for request, device in foresee(host, shape, tracked).picked:
        picks[request][device.provider] += 1
    return picks


def _count_seats_needed(host: Host, chosen: Sequence[tuple[PciRequest, Device]]) -> int:
    socket_of: dict[int | None, int | None] = {node.id: node.socket for node in host.nodes}
    placed = [(request.numa_policy, one.node) for request, one in chosen if one.node in socket_of]
    nodes = {node for policy, node in placed if policy in (numa.REQUIRED, numa.LEGACY)}
    sockets = {socket_of[node] for policy, node in placed if policy == numa.SOCKET}
    return len(nodes) + len(sockets - {socket_of[node] for node in nodes})


def _count_on_their_way(host: Host, shape: Shape) -> int:
    """Only their RAM is known. A burst is usually of one flavor, so they are taken to be alike."""
    return math.ceil(host.unreported_ram / max(shape.ram, 1))


def _builds_in_turn(
    host: Host,
    shape: Shape,
    requests: Sequence[PciRequest],
    chosen: Sequence[tuple[PciRequest, Device]],
) -> Iterator[Build]:
    """Yield the build of one such server after another, until the host has no room."""
    devices, nodes = (*host.accelerators, *host.companions), host.nodes
    free = {device.key: device.free for device in devices}
    while True:
        seatings: Iterator[Seating] = iter([()])
        if shape.cells and nodes:
            in_order = _in_novas_order(nodes, devices if requests else (), free)
            seatings = numa.seatings(in_order, shape.cells)
        for seating in seatings:
            if seating and any(
                d.node not in numa.reach(r.numa_policy, seating, nodes) for r, d in chosen
            ):
                continue
            if (picked := _pick(devices, free, requests, seating, nodes)) is not None:
                break
        else:
            return
        yield Build(Outlook.FITS, seating, picked)
        nodes, chosen = numa.after_seating(nodes, seating, shape.cells), ()
        for _, device in picked:
            free[device.key] -= 1


def _in_novas_order(
    nodes: Sequence[Node], devices: Sequence[Device], free: dict[tuple[str, str], int]
) -> list[Node]:
    """By default Nova tries the node with most free devices first, and then the emptiest."""
    on_node: collections.Counter[int | None] = collections.Counter()
    for device in devices:
        on_node[device.node] += free[device.key]
    return sorted(
        nodes, key=lambda n: (-on_node[n.id], -n.free_pinned_cpus - n.free_shared_cpus, -n.free_ram)
    )


def _pick(
    devices: Sequence[Device],
    free: dict[tuple[str, str], int],
    requests: Sequence[PciRequest],
    seating: Seating,
    nodes: Sequence[Node],
) -> tuple[tuple[str, Device], ...] | None:
    picked: list[tuple[str, Device]] = []
    own: collections.Counter[tuple[str, str]] = collections.Counter()
    for request in (request for request in requests if request.is_tracked):
        units = [
            d for d in devices if request.id in d.serves for _ in range(free[d.key] - own[d.key])
        ]
        # Nova looks beyond the server's own nodes only if they have too few.
        for policy in (numa.REQUIRED, request.numa_policy) if seating else ():
            reach = numa.reach(policy, seating, nodes)
            near = [device for device in units if device.node in reach]
            if len(near) >= request.devices or policy == request.numa_policy:
                units = sorted(near, key=lambda d: all(d.node != node.id for node in seating))
                break
        if len(units) < request.devices:
            return None
        picked += [(request.id, device) for device in units[: request.devices]]
        own.update(device.key for device in units[: request.devices])
    return tuple(picked)
