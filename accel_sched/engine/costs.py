"""The packing cost of a candidate."""

from __future__ import annotations

from accel_sched.engine.shortlist import Cost
from accel_sched.model import topology
from accel_sched.model.devices import HostRoom, Shape
from accel_sched.model.providers import Candidate
from accel_sched.policy import together
from accel_sched.policy.packing import Packer
from accel_sched.policy.plan import Plan


class Costs:
    def __init__(self, plan: Plan, packer: Packer, shape: Shape) -> None:
        self._plan = plan
        self._packer = packer
        self._shape = shape
        self._rooms: dict[str, HostRoom] = {}
        # A fleet has few kinds of host, and each kind few ways to take a server.
        self._known: dict[tuple[HostRoom, HostRoom], float] = {}

    def of(self, host: str, direction: int, candidate: Candidate) -> Cost:
        """``direction`` is 1 to pack, -1 to spread, and 0 to mind only the links."""
        fleet, links = self._plan.fleet, 0
        if len(self._shape.devices) > 1:
            links = together.link_groups(fleet, {uuid for uuid, _ in self._plan.fits(candidate)})
        if not (direction and host in fleet.accelerators):
            return links, 0.0
        before = self._rooms.get(host)
        if before is None:
            before = self._rooms[host] = topology.room_of(fleet, host)
        change = before, topology.room_after(fleet, host, before, candidate)
        cost = self._known.get(change)
        if cost is None:
            cost = self._known[change] = self._packer.cost(*change, self._shape)
        return links, direction * cost

    def forget(self, host: str) -> None:
        """The host's usage has changed."""
        self._rooms.pop(host, None)
