"""Each host as Nova and placement would show it after some moves."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from accel_sched.commands.plan.states import Server, Spot
from accel_sched.commands.shared.view import SchedulerView
from accel_sched.model.candidates import Candidate, Summary, by_root, with_use
from accel_sched.model.hosts import PciPool
from accel_sched.model.pci_roles import address_in
from accel_sched.nova import residents
from accel_sched.nova.residents import Resident


class Picture(NamedTuple):
    # This is Nova's HostState.
    state: Any
    # This is the host's own tree. A move leaves the use of shared storage as it was.
    providers: Mapping[str, Summary]


class Hosts:
    """A picture is made when it is first needed, from the one before the host's last move."""

    def __init__(self, view: SchedulerView, servers: Mapping[str, Resident]) -> None:
        self._view, self._servers = view, servers
        self._trees = collections.defaultdict(dict, by_root(view.whole_summaries()))
        # These trees are no hosts, as with shared storage.
        self.storage = [tree for root, tree in self._trees.items() if root not in view.states]
        self._devices = collections.defaultdict(list)
        for device in view.pci_devices:
            if device.server and not device.lost_at:
                self._devices[device.server, device.node].append((device.card, device.device_type))
        self._providers = {(own.root, address_in(own.name)): own.uuid for own in view.providers}
        self._allocations = functools.cache(view.apis.placement.allocations)
        self._pictures: dict[Spot, Picture] = {}

    def __getitem__(self, spot: Spot) -> Picture:
        if spot not in self._pictures:
            # The picture after an arrival was noted when the scheduler accepted that server.
            left_since = spot.gone - (spot.came[-1][1] if spot.came else frozenset())
            if left_since:
                last = max(left_since, key=lambda server: server.id)
                before = self[spot._replace(gone=spot.gone - {last})]
                self._pictures[spot] = self._without(before, last, spot.host)
            else:
                self._pictures[spot] = Picture(self._view.states[spot.host], self._trees[spot.host])
        return self._pictures[spot]

    def has_devices(self, server: Server) -> bool:
        return (server.id, server.host) in self._devices

    def note_arrival(self, spot: Spot, server: Server, state: Any, candidate: Candidate) -> None:
        held = {uuid: share["resources"] for uuid, share in candidate["allocations"].items()}
        picture = Picture(state, with_use(self[spot].providers, held))
        self._pictures.setdefault(spot.with_server(server), picture)

    def _without(self, before: Picture, server: Server, host: str) -> Picture:
        idle = self._view.cloud.nodes[host].idle
        pools = {(p.address, dict(p.tags)["dev_type"]): p for p in (idle.pools if idle else ())}
        freed: list[PciPool] = [
            pools[place]._replace(name=self._providers.get((host, place[0]), ""), free=1)
            for place in self._devices.get((server.id, host), ())
            if place in pools
        ]
        state = residents.without(before.state, self._servers[server.id], freed)
        return Picture(state, with_use(before.providers, self._allocations(server.id), -1))
