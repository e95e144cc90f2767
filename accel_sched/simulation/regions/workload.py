"""FPGA regions, the servers that come to them, and a made-up workload of those."""

from __future__ import annotations

import heapq
import random
from collections.abc import Sequence
from typing import NamedTuple

# Each server is scheduled several times, at some tens of milliseconds a time.
MAX_SERVERS = 10_000
# What Nova asks placement for by default. Past it, both schedulers would miss regions.
MAX_REGIONS = 1000
MAX_SLOTS = 64

REGIONS_PER_HOST = 4

_SERVERS_PER_SLOT = 10
_REGIONS_PER_FUNCTION = 2
_MEAN_LIFETIME = 3600.0
# The share of the slots that are busy, on average.
_LOAD = 0.5


class Regions(NamedTuple):
    # Each one's function before the first server; None for a blank one.
    loaded: Sequence[str | None]
    slots: int = 1
    load_seconds: float = 0.0


class FpgaServer(NamedTuple):
    """Times are in seconds, and the end of a server that is never deleted is infinite."""

    start: float
    end: float
    function: str


def generate(regions: int, slots: int = 1) -> list[FpgaServer]:
    """Poisson arrivals, exponential lifetimes and Zipf demand; the same ones each time."""
    chance = random.Random(0)
    ranks = range(1, max(regions // _REGIONS_PER_FUNCTION, 2) + 1)
    count = min(regions * slots * _SERVERS_PER_SLOT, MAX_SERVERS)
    servers, now = [], 0.0
    for rank in chance.choices(ranks, [1 / rank for rank in ranks], k=count):
        end = now + chance.expovariate(1 / _MEAN_LIFETIME)
        servers.append(FpgaServer(now, end, f"f{rank}"))
        now += chance.expovariate(regions * slots * _LOAD / _MEAN_LIFETIME)
    return servers


def peak(servers: Sequence[FpgaServer]) -> int:
    """The regions that these servers need, given in order of start."""
    ends: list[float] = []
    for server in servers:
        if ends and ends[0] <= server.start:
            heapq.heappop(ends)
        heapq.heappush(ends, server.end)
    return len(ends)
