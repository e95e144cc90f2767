"""Keeping a server group on one host or in one rack, before any of its members is built.

Nova lists a member's host only once nova-compute has claimed it, which is too late in a burst. So
until then the members are looked up in placement, before the server's claim and again after it.
"""

from __future__ import annotations

from collections.abc import Hashable

from accel_sched.engine.ports import Peer, Racers
from accel_sched.model.locations import Topology, domain_at
from accel_sched.model.request import AFFINITY, SOFT_AFFINITY, Request

# This many members are looked up, except where missing one could split a group that must not be.
MAX_LOOKUPS = 8


class Gathering:
    """Where one request's server group is heading."""

    def __init__(self, request: Request, topology: Topology | None, racers: Racers) -> None:
        """``topology`` is None for a server that racks do not concern."""
        # The request has chosen to join this member.
        self.followed: Peer | None = None
        self._group = request.server_group
        self._topology = topology
        self._levels = topology.levels_of(request.accelerators.required_units) if topology else []
        self._racers = racers
        self.is_required = self._group.policy == AFFINITY or bool(self._levels)

    def is_open(self) -> bool:
        """Say whether the group is to be together, and the hosts that Nova lists give no place."""
        gathers = bool(self._topology) or self._group.policy in (AFFINITY, SOFT_AFFINITY)
        return gathers and self._racers.may_read and not any(map(self._place_of, self._group.hosts))

    def follow(self, is_repeat: bool) -> Peer | None:
        """Of members that are apart and undecided, every request follows the same one."""
        self.followed = min(self._peers(all_of_them=self.is_required and is_repeat), default=None)
        return self.followed

    def is_apart(self, host: str) -> bool:
        """Say whether another member has claimed another place than this host's."""
        if not (self.is_required or self._topology):
            return False
        peers, followed = self._peers(all_of_them=self.is_required), self.followed
        if followed and not self.is_required and followed.host in (peer.host for peer in peers):
            return False  # The rules saw that member, and still preferred this host.
        return any(self._place_of(peer.host) != self._place_of(host) for peer in peers)

    def _peers(self, all_of_them: bool) -> list[Peer]:
        """Return one member that is sure of its place, or else all that have claimed one."""
        found: list[Peer] = []
        if not self._racers.may_read:
            return found
        with self._racers.unless_unreadable():
            for peer in self._racers.peers(None if all_of_them else MAX_LOOKUPS):
                if self._place_of(peer.host):
                    if peer.is_decided:
                        return [peer]
                    found.append(peer)
        return found

    def _place_of(self, host: str) -> Hashable:
        """Return what the members are to share. A host in no rack has nothing to share."""
        if self._group.policy == AFFINITY or not self._topology:
            return host
        return domain_at(self._topology.locate(host), min(self._levels, default=0))
