"""A fleet after some moves, as a value that the search can compare and remember."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

# These are accelerators, MiB of RAM and CPUs. A host needs them for a server, and may need more.
Size = tuple[int, int, int]


@dataclasses.dataclass(frozen=True, eq=False)
class Server:
    id: str
    # This is the uuid of its compute node, or None for a server that room is to be made for.
    host: str | None
    size: Size
    is_live: bool = False

    @property
    def pain(self) -> tuple[bool, Size]:
        """Return a value that is lower for a server whose move disturbs less."""
        return not self.is_live, self.size


class Spot(NamedTuple):
    """One host after some moves."""

    host: str
    gone: frozenset[Server] = frozenset()
    # Each server that has come has those that had gone by then, as they decide its NUMA nodes.
    came: tuple[tuple[Server, frozenset[Server]], ...] = ()

    def without(self, *servers: Server) -> Spot:
        return self._replace(gone=self.gone.union(servers))

    def with_server(self, server: Server) -> Spot:
        return self._replace(came=(*self.came, (server, self.gone)))


class Move(NamedTuple):
    server: Server
    to: str


class State(NamedTuple):
    moves: tuple[Move, ...] = ()
    # Only the hosts that have changed are here.
    spots: Mapping[str, Spot] = {}

    def spot(self, host: str) -> Spot:
        return self.spots.get(host) or Spot(host)

    def without(self, server: Server) -> State:
        if not server.host:
            return self
        return State(
            self.moves, {**self.spots, server.host: self.spot(server.host).without(server)}
        )

    def after(self, server: Server, to: str) -> State:
        spots = {**self.without(server).spots, to: self.spot(to).with_server(server)}
        return State((*self.moves, Move(server, to)), spots)
