"""GPU hosts, the servers that come to them, and a made-up workload of those."""

from __future__ import annotations

import collections
import random
from collections.abc import Sequence
from typing import NamedTuple

from accel_sched.simulation.regions.workload import MAX_SERVERS

MAX_HOSTS = 1000
# These limits hold for a host and for a server.
MAX_GPUS = 16
MAX_VCPUS = 100_000
# The largest amount that placement stores.
MAX_RAM = 2**31 - 1

_SERVERS_PER_GPU = 4
_MEAN_LIFETIME = 8 * 3600.0
# The share of the GPUs that would be busy, on average, if no server were refused.
_LOAD = 0.8
# How often a server asks for each number of GPUs.
_SIZES = {0: 12, 1: 60, 2: 14, 4: 8, 8: 6}
# A server's CPUs and RAM, as a part of what its GPUs' host has beside that many.
_PARTS = (0.25, 0.5, 1, 1.5)


class Host(NamedTuple):
    name: str
    vcpus: int
    # MiB.
    ram: int
    gpus: int

    def can_hold(self, server: Server) -> bool:
        """When it is empty."""
        return server.vcpus <= self.vcpus and server.ram <= self.ram and server.gpus <= self.gpus


class Server(NamedTuple):
    """Times are in seconds, and the end of a server that is never deleted is infinite."""

    start: float
    end: float
    vcpus: int
    ram: int
    gpus: int


def generate(hosts: Sequence[Host], seed: int = 0) -> list[Server]:
    """Poisson arrivals and exponential lifetimes, each server sized after a host that holds it."""
    chance, total = random.Random(seed), sum(host.gpus for host in hosts)
    fitting = {size: [host for host in hosts if host.gpus >= max(size, 1)] for size in _SIZES}
    weights = {size: weight for size, weight in _SIZES.items() if fitting[size]}
    mean_size = sum(size * weight for size, weight in weights.items()) / sum(weights.values())
    count = min(total * _SERVERS_PER_GPU, MAX_SERVERS)
    servers, now = [], 0.0
    for size in chance.choices(list(weights), list(weights.values()), k=count):
        host = chance.choice(fitting[size])
        part = min(chance.choice(_PARTS) * max(size, 1) / host.gpus, 1)
        vcpus, ram = (max(int(whole * part), 1) for whole in (host.vcpus, host.ram))
        servers.append(Server(now, now + chance.expovariate(1 / _MEAN_LIFETIME), vcpus, ram, size))
        now += chance.expovariate(total * _LOAD / mean_size / _MEAN_LIFETIME)
    return servers


def too_large(hosts: Sequence[Host], servers: Sequence[Server]) -> int:
    """How many of the servers no host could hold, even an empty one."""
    kinds = {host._replace(name="") for host in hosts}
    sizes = collections.Counter(server._replace(start=0, end=0) for server in servers)
    return sum(n for size, n in sizes.items() if not any(k.can_hold(size) for k in kinds))
