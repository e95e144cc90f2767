"""A replay of whole GPUs without Nova or placement, which is fast enough for thousands of traces.

The plugin's costs and its history are the engine's own. The order of its rules and Nova's weighers
are modelled, and tests/simulation/test_gpu_model.py compares each landing with the real replay.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from accel_sched.engine.history import RecentShapes
from accel_sched.model import hosts as engine
from accel_sched.model.fragmentation import Shape
from accel_sched.model.models import Ask
from accel_sched.simulation.gpus.run import Landing, Run
from accel_sched.simulation.gpus.workload import GpuServer, Host

GPU = "PGPU"


class Room(NamedTuple):
    """What is free on a host. Its GPUs are numbered from 0, and the first half is on node 0."""

    ram: int
    vcpus: int
    gpus: tuple[int, ...]
    all_gpus: int

    def holds(self, server: GpuServer) -> bool:
        return (
            server.gpus <= len(self.gpus) and server.vcpus <= self.vcpus and server.ram <= self.ram
        )

    def node_of(self, gpu: int) -> int:
        return 2 * gpu // self.all_gpus


class Nova:
    """Nova's RAM, CPU and PCI weighers. The others do not tell these hosts apart."""

    def __init__(self, pci_multiplier: float = 1) -> None:
        self._pci_multiplier = pci_multiplier

    def choose(self, server: GpuServer, rooms: dict[int, Room]) -> int | None:
        return self._heaviest(rooms, list(rooms)) if rooms else None

    def _heaviest(self, rooms: dict[int, Room], among: Sequence[int]) -> int:
        """Nova scales each weight by all of the hosts with room. A tie goes to the first host."""
        most_ram = max(room.ram for room in rooms.values())
        most_vcpus = max(room.vcpus for room in rooms.values())
        free_gpus = [len(room.gpus) for room in rooms.values()]
        per_gpu = self._pci_multiplier / (max(free_gpus) - min(free_gpus) or 1)

        def weight(host: int) -> float:
            ram, vcpus, gpus, _ = rooms[host]
            return round(ram / most_ram + vcpus / most_vcpus - per_gpu * len(gpus), 9)

        return max(among, key=weight)


class Plugin(Nova):
    """The rules Packing and Scarcity in turn, and then Nova's weighers."""

    def __init__(self, tracker: bool = False) -> None:
        super().__init__()
        self._tracker = tracker
        self._shapes = RecentShapes()
        self._devices: dict[tuple[tuple[int, ...], int], tuple[engine.Device, ...]] = {}

    def choose(self, server: GpuServer, rooms: dict[int, Room]) -> int | None:
        shape = Shape(server.ram, server.vcpus, (Ask(GPU),) * server.gpus)
        self._shapes.record(shape)
        if not rooms:
            return None
        costs = {room: self._costs(room, shape) for room in set(rooms.values())}
        least = min(costs.values())
        return self._heaviest(rooms, [host for host, room in rooms.items() if costs[room] == least])

    def _costs(self, room: Room, shape: Shape) -> tuple[float, bool]:
        devices = self._devices_of(room)
        taken = [(device, 1) for device in devices[: len(shape.devices)]]
        host = engine.Host("", room.ram, room.vcpus, devices)
        return self._shapes.packer().cost(host, shape, taken), bool(room.gpus and not taken)

    def _devices_of(self, room: Room) -> tuple[engine.Device, ...]:
        """The free ones come first. The tracker shows only those, and placement shows no nodes."""
        key = room.gpus, room.all_gpus
        if key not in self._devices:
            if self._tracker:
                devices = (engine.Device(str(n), GPU, node=room.node_of(n)) for n in room.gpus)
            else:
                free = len(room.gpus)
                devices = (engine.Device(str(n), GPU, int(n < free)) for n in range(room.all_gpus))
            self._devices[key] = tuple(devices)
        return self._devices[key]


def run(scheduler: Nova, hosts: Sequence[Host], servers: Sequence[GpuServer]) -> Run:
    """A server takes its host's first free GPUs, as nova-compute gives them."""
    rooms = [Room(host.ram, host.vcpus, tuple(range(host.gpus)), host.gpus) for host in hosts]
    running: list[tuple[float, int, int, tuple[int, ...]]] = []
    landings = []
    for number, server in enumerate(servers):
        while running and running[0][0] <= server.start:
            _, ended, left, given_back = heapq.heappop(running)
            ram, vcpus, gpus, all_gpus = rooms[left]
            gpus = tuple(sorted(gpus + given_back))
            rooms[left] = Room(
                ram + servers[ended].ram, vcpus + servers[ended].vcpus, gpus, all_gpus
            )
        host = scheduler.choose(
            server, {n: one for n, one in enumerate(rooms) if one.holds(server)}
        )
        if host is not None:
            ram, vcpus, gpus, all_gpus = rooms[host]
            rooms[host] = Room(
                ram - server.ram, vcpus - server.vcpus, gpus[server.gpus :], all_gpus
            )
            heapq.heappush(running, (server.end, number, host, gpus[: server.gpus]))
        landings.append(Landing(server, host))
    return Run(type(scheduler).__name__, hosts, landings)
