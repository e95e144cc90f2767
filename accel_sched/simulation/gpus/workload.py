"""GPU hosts, and the servers that come to them."""

from __future__ import annotations

from typing import NamedTuple


class Host(NamedTuple):
    name: str
    vcpus: int
    # MiB.
    ram: int
    gpus: int
    # Each run of this many GPUs is one link group; 0 for none.
    link_size: int = 0


class Server(NamedTuple):
    """Times are in seconds, and the end of a server that is never deleted is infinite."""

    start: float
    end: float
    vcpus: int
    ram: int
    gpus: int
