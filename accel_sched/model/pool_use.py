"""Who holds a pool's accelerators, and what that leaves for one more server."""

from __future__ import annotations

import collections
import enum
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from accel_sched.model.pools import Pool


class Wholeness(enum.IntEnum):
    # A server holds one of the host's accelerators, or it has none in service.
    BROKEN = 0
    # Its accelerators are all free, though it runs plain servers.
    WHOLE = 1
    EMPTY = 2


class Holding(NamedTuple):
    """The accelerators that one server has on one compute node. A server that moves has two."""

    server: str
    project: str
    # This is the node's uuid. It is None until placement has said where a server is heading.
    host: str | None
    amount: int
    # Its scheduler has answered, so it will not give its claim back.
    is_decided: bool = True


class Room(NamedTuple):
    """A pool as one server meets it. Each figure counts accelerators, or whole hosts."""

    # The server's project holds these.
    held: int = 0
    free: float = 0
    # The project lacks this many of its own guarantee, and the other projects of theirs.
    owed: int = 0
    owed_to_others: int = 0
    # Every empty host is whole too.
    whole_hosts: int = 0
    empty_hosts: int = 0
    # The server holds these already, or None if it is not in the pool.
    own: int | None = None
    # No key may refuse it, as in an evacuation.
    is_excused: bool = False
    # This says why the figures could not be read, if they could not.
    failure: str = ""

    def growth(self, amount: int) -> int:
        """A resize counts as its difference."""
        return max(amount - (self.own or 0), 0)

    def after(self, arrivals: Collection[Holding], project: str | None) -> Room:
        """Return the least that would be left if all of these servers came to the pool."""
        ours = sum(arrival.amount for arrival in arrivals if arrival.project == project)
        return self._replace(
            held=self.held + ours,
            free=self.free - sum(arrival.amount for arrival in arrivals),
            owed=max(self.owed - ours, 0),
            whole_hosts=self.whole_hosts - len(arrivals),
            empty_hosts=self.empty_hosts - len(arrivals),
        )


class Use:
    """The running totals of one pool."""

    def __init__(self, pool: Pool, sizes: Mapping[str, int | None]) -> None:
        """``sizes`` has the accelerators in service on each compute node, or None if unknown."""
        self.pool = pool
        # This is by each project's id, as the pool's keys spell it.
        self.held = collections.Counter[str]()
        self.free = sum(filter(None, sizes.values()))
        self.wholeness = {
            host: Wholeness.BROKEN if size == 0 else Wholeness.EMPTY for host, size in sizes.items()
        }
        self.sizes = sizes
        self._unknown = [host for host, size in sizes.items() if size is None]
        # This counts the hosts of known size by their wholeness.
        self._hosts = collections.Counter(self.wholeness[host] for host in sizes if sizes[host])
        # For each server, this is the most that it has on any host, and on any host in service.
        self._counted: dict[str, int] = {}
        self._taken: dict[str, int] = {}

    def add(self, holding: Holding, breaks_host: bool = True) -> None:
        """A server that is on two of the pool's hosts counts once, with the larger amount."""
        server, project, host, amount, _ = holding
        if host is None or host not in self.sizes:
            return
        self.held[self.pool.id_of(project)] += _raise_to(self._counted, server, amount)
        before = self.wholeness[host]
        if breaks_host and before:
            self.wholeness[host] = Wholeness.BROKEN if amount else Wholeness.WHOLE
        if self.sizes[host]:
            self.free -= _raise_to(self._taken, server, amount)
            if self.wholeness[host] is not before:
                self._hosts[before] -= 1
                self._hosts[self.wholeness[host]] += 1

    def owed(self) -> dict[str, int]:
        """Return what each project lacks of its guarantee."""
        promises = self.pool.guarantees.items()
        return {project: max(promised - self.held[project], 0) for project, promised in promises}

    def room(self, project: str | None, server: str) -> Room:
        """A host whose size is unknown counts for nothing here."""
        project, owed = self.pool.id_of(project), self.owed()
        owed_to_project, empty = owed.pop(project, 0), self._hosts[Wholeness.EMPTY]
        # What the server has on a host that is out of service, it would take from what is free.
        brought = self._counted.get(server, 0) - self._taken.get(server, 0)
        return Room(
            held=self.held[project],
            free=self.free - brought,
            owed=owed_to_project,
            owed_to_others=sum(owed.values()),
            whole_hosts=empty + self._hosts[Wholeness.WHOLE],
            empty_hosts=empty,
            own=self._counted.get(server),
        )

    def at_best(self, room: Room) -> Room:
        """Return the most that the hosts of unknown size could add to a room."""
        states = [self.wholeness[host] for host in self._unknown]
        return room._replace(
            free=math.inf if states else room.free,
            whole_hosts=room.whole_hosts + sum(map(bool, states)),
            empty_hosts=room.empty_hosts + states.count(Wholeness.EMPTY),
        )


def _raise_to(amounts: dict[str, int], server: str, amount: int) -> int:
    """Raise the server's amount to at least this, and return by how much it has grown."""
    before = amounts.get(server, 0)
    amounts[server] = max(before, amount)
    return amounts[server] - before
