"""The packing cost of a candidate."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from accel_sched.engine.shortlist import Cost
from accel_sched.model import topology
from accel_sched.model.devices import Device, HostRoom, Shape
from accel_sched.model.providers import Candidate, amounts_in
from accel_sched.policy import together
from accel_sched.policy.packing import Packer
from accel_sched.policy.plan import Plan


class _Room(NamedTuple):
    room: HostRoom
    # By provider and class.
    devices: dict[tuple[str, str], Device]
    # By what a candidate takes. Hosts that are alike share it.
    costs: dict[Hashable, float]


class Costs:
    """A fleet has few kinds of host, and each kind few ways to take a server."""

    def __init__(self, plan: Plan, packer: Packer, shape: Shape) -> None:
        self._plan = plan
        self._packer = packer
        self._shape = shape
        self._rooms: dict[str, _Room] = {}
        self._costs: dict[HostRoom, dict[Hashable, float]] = {}

    def of(self, host: str, direction: int, candidate: Candidate) -> Cost:
        """``direction`` is 1 to pack, -1 to spread, and 0 to mind only the links."""
        fleet, links = self._plan.fleet, 0
        if len(self._shape.devices) > 1:
            links = together.link_groups(fleet, {uuid for uuid, _ in self._plan.fits(candidate)})
        if not (direction and host in fleet.accelerators):
            return links, 0.0
        room, devices, costs = self._rooms.get(host) or self._read(host)
        taken = tuple(
            (devices.get((uuid, name), name), amount)
            for uuid, name, amount in amounts_in(candidate)
        )
        if taken not in costs:
            after = topology.room_after(fleet, host, room, candidate)
            costs[taken] = self._packer.cost(room, after, self._shape)
        return links, direction * costs[taken]

    def forget(self, host: str) -> None:
        """The host's usage has changed."""
        self._rooms.pop(host, None)

    def _read(self, host: str) -> _Room:
        fleet = self._plan.fleet
        room = topology.room_of(fleet, host)
        devices = dict(zip(fleet.accelerators[host], room.devices))
        self._rooms[host] = _Room(room, devices, self._costs.setdefault(room, {}))
        return self._rooms[host]
