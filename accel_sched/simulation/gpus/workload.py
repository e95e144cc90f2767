"""GPU hosts, the servers that come to them, and a made-up workload of those."""

from __future__ import annotations

import collections
import itertools
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from accel_sched.errors import BadInput
from accel_sched.simulation.regions.workload import MAX_SERVERS

MAX_HOSTS = 1000
# These limits hold for a host and for a server.
MAX_GPUS = 16
MAX_VCPUS = 100_000
# The largest amount that placement stores.
MAX_RAM = 2**31 - 1
MAX_MODELS = 64
# These are the topology keys of a fleet, narrowest first.
LEVELS = ("rack", "spine")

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
    # Each GPU's model, or "" if it is not given. There are none in a fleet that names no model.
    models: tuple[str, ...] = ()
    rack: str = ""
    spine: str = ""

    @property
    def location(self) -> dict[str, str]:
        return {key: value for key, value in zip(LEVELS, (self.rack, self.spine)) if value}

    def describe(self) -> str:
        models = "".join(f" {name}" for name in sorted(set(self.models)) if name)
        return f"{self.gpus}{models} GPUs, {self.vcpus} vCPUs and {self.ram} MiB of RAM"

    def can_hold(self, server: GpuServer) -> bool:
        """Say whether the server would fit if the host were empty."""
        gpus = sum(map(server.accepts, self.models)) if self.models else self.gpus
        return server.vcpus <= self.vcpus and server.ram <= self.ram and server.gpus <= gpus


class GpuServer(NamedTuple):
    """Times are in seconds, and the end of a server that is never deleted is infinite."""

    start: float
    end: float
    vcpus: int
    ram: int
    gpus: int
    # Any of these models will do. A server that names none takes every model.
    models: tuple[str, ...] = ()
    # Servers with the same number are one request, which is placed whole or not at all.
    batch: int = 0

    def accepts(self, model: str) -> bool:
        return not self.models or model in self.models


def requests(servers: Iterable[GpuServer]) -> Iterator[list[GpuServer]]:
    """Yield each batch, and each lone server. The servers of a batch must be neighbours."""
    for batch, group in itertools.groupby(servers, key=lambda server: server.batch):
        members = list(group)
        yield from [members] if batch else [[server] for server in members]


def models_in(items: Iterable[Host | GpuServer]) -> set[str]:
    return {model for item in items for model in item.models if model}


def more_hosts(hosts: Sequence[Host], asked: str) -> list[Host]:
    """``asked`` is like "4" or "4:H100". The new hosts are in the rack of the last such host."""
    count, _, model = (part.strip().upper() for part in asked.partition(":"))
    room = MAX_HOSTS - len(hosts)
    if not (re.fullmatch("[0-9]{1,9}", count) and 0 < int(count) <= room):
        raise BadInput(f"--add-hosts {asked!r}: give a number from 1 to {room}, and perhaps :MODEL")
    suited = [host for host in hosts if host.gpus and (not model or model in host.models)]
    if not suited:
        present = _listed(models_in(hosts)) or "none"
        raise BadInput(f"--add-hosts {asked!r}: no host has that model; the fleet names {present}")
    kinds = [host._replace(name="", rack="", spine="") for host in suited]
    like = dict(zip(kinds, suited))[collections.Counter(kinds).most_common(1)[0][0]]
    return [like._replace(name=f"host{len(hosts) + n}") for n in range(1, int(count) + 1)]


def generate(hosts: Sequence[Host], seed: int = 0) -> list[GpuServer]:
    """Poisson arrivals and exponential lifetimes, each server sized after a host that holds it."""
    chance, total = random.Random(seed), sum(host.gpus for host in hosts)
    alike = [(host, *_commonest_model(host)) for host in hosts if host.gpus]
    fitting = {size: [(host, model) for host, model, n in alike if n >= size] for size in _SIZES}
    weights = {size: weight for size, weight in _SIZES.items() if fitting[size]}
    mean_size = sum(size * weight for size, weight in weights.items()) / sum(weights.values())
    count = min(total * _SERVERS_PER_GPU, MAX_SERVERS)
    servers, now = [], 0.0
    for size in chance.choices(list(weights), list(weights.values()), k=count):
        host, model = chance.choice(fitting[size])
        part = min(chance.choice(_PARTS) * max(size, 1) / host.gpus, 1)
        vcpus, ram = (max(int(whole * part), 1) for whole in (host.vcpus, host.ram))
        end = now + chance.expovariate(1 / _MEAN_LIFETIME)
        servers.append(GpuServer(now, end, vcpus, ram, size, (model,) if size and model else ()))
        now += chance.expovariate(total * _LOAD / mean_size / _MEAN_LIFETIME)
    return servers


def _commonest_model(host: Host) -> tuple[str, int]:
    """Return the model, and how many GPUs are of it."""
    return collections.Counter(host.models or [""] * host.gpus).most_common(1)[0]


def too_large(hosts: Sequence[Host], servers: Sequence[GpuServer]) -> int:
    """How many of the servers no host could hold, even an empty one."""
    kinds = {host._replace(name="", rack="", spine="") for host in hosts}
    sizes = collections.Counter(server._replace(start=0, end=0, batch=0) for server in servers)
    return sum(n for size, n in sizes.items() if not any(k.can_hold(size) for k in kinds))


def describe_models(hosts: Sequence[Host]) -> str:
    """A column may be missed for its heading, or hold the make of the machine, so this is said."""
    if present := models_in(hosts):
        return f"GPU models in the fleet: {_listed(present)}."
    return "The fleet names no GPU model in a column model, so all GPUs are taken as alike."


def caveats(hosts: Sequence[Host], servers: Sequence[GpuServer]) -> Iterator[str]:
    """Say where the models of the fleet and of the servers do not meet."""
    present, asked = models_in(hosts), models_in(servers)
    if not present:
        if len(asked) > 1:
            yield (
                f"The fleet names no model, so the servers' models ({_listed(asked)}) are pooled. "
                "Give the fleet a column model."
            )
        return
    vague = sum(bool(server.gpus and not server.models) for server in servers)
    if vague and len(present) > 1:
        yield f"Servers that name no model, and so take any of {_listed(present)}: {vague}."
    if lost := [
        server for server in servers if server.models and present.isdisjoint(server.models)
    ]:
        yield (
            f"No host has {_listed(models_in(lost))}, so its servers are refused: {len(lost)}. "
            f"The fleet has {_listed(present)}."
        )
    if asked and (unnamed := sum("" in host.models for host in hosts)):
        yield f"Hosts whose GPUs have no model, and so take no server that names one: {unnamed}."


def _listed(models: Iterable[str]) -> str:
    return ", ".join(sorted(models))
