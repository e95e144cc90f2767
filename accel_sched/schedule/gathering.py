"""Keeping a server group on one host or in one rack, before any of its members is built.

Nova lists a member's host only once nova-compute has claimed it, which is too late in a burst. So
until then the members are looked up in placement, before the server's claim and again after it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from accel_sched.fleet.locations import domain_at
from accel_sched.rules.affinity_room import AFFINITY
from accel_sched.rules.one_rack import required_levels
from accel_sched.rules.soft_policy import SOFT_AFFINITY
from accel_sched.schedule.overlap import Overlap
from accel_sched.schedule.services import Peer, Racers
from accel_sched.schedule.state import RequestState

# This many members are looked up, except where missing one could split a group that must not be.
MAX_LOOKUPS = 8


class Gathering:
    """Where one request's server group is heading."""

    def __init__(
        self, state: RequestState, racers: Racers, overlap: Overlap, is_repeat: bool
    ) -> None:
        # The group is to be together, and had no place when the request was made.
        self.is_open = False
        # The request has chosen to join this member.
        self.followed: Peer | None = None
        self._state = state
        self._racers = racers
        self._overlap = overlap
        self._is_repeat = is_repeat

    @property
    def is_required(self) -> bool:
        return self._state.server_group.policy == AFFINITY or bool(required_levels(self._state))

    def find(self, built_on: Sequence[str]) -> Peer | None:
        """Return a member to join, unless the hosts that Nova lists give the group a place."""
        group = self._state.server_group
        gathers = bool(self._state.topology) or group.policy in (AFFINITY, SOFT_AFFINITY)
        is_placed = any(map(self._place_of, built_on))
        self.is_open = group.exists and gathers and self._racers.may_choose and not is_placed
        if self.is_open:
            # Of members that are apart and undecided, every request follows the same one.
            peers = self._peers(all_of_them=self.is_required and self._is_repeat)
            self.followed = min(peers, default=None)
        return self.followed

    def is_apart(self, host: str) -> bool:
        """Say whether another member has claimed another place than this host's."""
        if not (self.is_open and (self.is_required or self._state.topology)):
            return False
        peers = self._peers(all_of_them=self.is_required)
        followed = self.followed
        if followed and not self.is_required and followed.host in (peer.host for peer in peers):
            return False  # The rules saw that member, and still preferred this host.
        return any(self._place_of(peer.host) != self._place_of(host) for peer in peers)

    def _peers(self, all_of_them: bool) -> list[Peer]:
        """Return one member that is sure of its place, or else all that have claimed one."""
        found: list[Peer] = []
        if self._overlap.has_failed:
            return found
        with self._overlap.unless_unreadable():
            for peer in self._racers.peers(None if all_of_them else MAX_LOOKUPS):
                if self._place_of(peer.host):
                    if peer.is_decided:
                        return [peer]
                    found.append(peer)
        return found

    def _place_of(self, host: str) -> Hashable:
        """Return what the members are to share. A host in no rack has nothing to share."""
        state = self._state
        if state.server_group.policy == AFFINITY or not state.topology:
            return host
        return domain_at(state.topology.locate(host), min(required_levels(state), default=0))
