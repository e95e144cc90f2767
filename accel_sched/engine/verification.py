"""Step 5, Verify: settling the races that placement cannot.

Placement counts neither the PCI tracker's devices, nor NUMA nodes, server groups or racks. So after
its claim a server reads again what could have changed. The last of two racers always sees the
other, and gives way if they cannot both stay. Both may give way, so each then reads once more, and
the last to let go finds the place free.
"""

from __future__ import annotations

import logging
import random
import time
from collections.abc import Collection
from typing import NamedTuple

from accel_sched.engine.gathering import Gathering
from accel_sched.engine.ports import Racers, Reading, Room
from accel_sched.engine.ranking import Ranking
from accel_sched.engine.screening import Screening
from accel_sched.model.options import Option
from accel_sched.model.request import AFFINITY, ANTI_AFFINITY, SOFT_ANTI_AFFINITY

LOG = logging.getLogger(__name__)

# After this many lost claims, a server that gives way no longer waits to try that host again.
MAX_SECOND_LOOKS = 32
# A server gives way this often for what it only prefers.
MAX_COURTESIES = 3
# A request that races starts again this often before a refusal, or twice as often for its group.
MAX_RESTARTS = 4
# The first pause takes about this many seconds, and each further one twice as long, up to the most.
FIRST_PAUSE = 0.2
LONGEST_PAUSE = 2.0


class Rivals(NamedTuple):
    """The other requests that one attempt at a request has to reckon with."""

    racers: Racers = Racers()
    # The request has started again this often because of them.
    restarts: int = 0
    # This is set if the server's group is to be together, and has no place yet.
    gathering: Gathering | None = None


def pause(earlier_pauses: int) -> None:
    """Give racers the time to let go. The length is random, so that they do not meet again."""
    time.sleep(random.uniform(0.5, 1.5) * min(FIRST_PAUSE * 2**earlier_pauses, LONGEST_PAUSE))


class Verifier:
    """The readings of other servers' claims around the claims of one request."""

    def __init__(self, ranking: Ranking, screening: Screening, rivals: Rivals) -> None:
        # The group has turned out to be elsewhere, so the request must start again.
        self.is_astray = False
        self._ranking = ranking
        self._screening = screening
        self._racers, self._restarts, self._gathering = rivals
        self._group = ranking.context.request.server_group
        self._readings: dict[str, Reading] = {}
        # These hosts have been read since the request's last claim.
        self._fresh: set[str] = set()
        self._has_looked_back = self._has_avoided_risk = False

    def read_ahead(self, hosts: Collection[str]) -> None:
        """Show these new hosts as they will be once the servers that are on their way arrive."""
        fleet, recalls = self._ranking.fleet, not self._restarts
        if self._racers.may_read and self._counts_hardware():
            with self._racers.unless_unreadable():
                for host, reading in self._racers.read_ahead(hosts, fleet.summaries, recalls):
                    self._show(host, reading)

    def looks_again(self, best: Option) -> bool:
        """Read the best host before its claim. Return whether the choice must be made again.

        Placement's reply is a second old by now, and one call here spares the six of a lost race.
        """
        host = best.host.uuid
        if not self._watches_hosts():
            return False
        with self._racers.unless_unreadable():
            if host not in self._fresh and self._read(host):
                return True
            if not self._has_room(self._readings[host], best):
                self._screening.give_up(host)
                return True
            return best.host.is_whole and bool(self._ranking.context.groups) and self._looks_back()
        return False

    def may_stay(self, claimed: Option) -> bool:
        """Verify a claim that placement has granted. If the reading fails, the claim stands."""
        host, self._fresh = claimed.host.uuid, set()
        with self._racers.unless_unreadable():
            if self._watches_hosts():
                reading = self._racers.read(host, self._counts_hardware())
                fits = self._has_room(reading, claimed) and self._suits_group(reading, host)
                LOG.debug("Verified whether the server fits on %s: %s.", claimed.host.name, fits)
                if not fits:
                    return False
        self.is_astray = self._is_apart_from_group(claimed.host.name)
        self._has_looked_back = False
        return not self.is_astray

    def after_giving_way(self, host: str) -> None:
        """The other racer may have given way too, so look at the host once more."""
        if self.is_astray or self._screening.lost_claims > MAX_SECOND_LOOKS:
            return
        pause(self._screening.lost_claims - 1)
        with self._racers.unless_unreadable():
            self._read(host)

    def is_worth_a_restart(self, has_lost_race: bool, has_pools: bool) -> bool:
        """After a refusal, say whether racers may be the cause.

        In a cloud that has pools, any racer may have to give its claim back.
        """
        if self.is_astray:
            return self._restarts < 2 * MAX_RESTARTS
        if self._restarts >= MAX_RESTARTS or not self._can_be_outrun(has_pools):
            return False
        readings, followed = self._readings.values(), self._gathering and self._gathering.followed
        follows_undecided = followed and not followed.is_decided
        if has_lost_race or follows_undecided or any(reading.undecided for reading in readings):
            return True
        is_doubtful = self._has_avoided_risk or any(reading.is_recalled for reading in readings)
        return not self._restarts and (is_doubtful or self._are_others_booting())

    def _counts_hardware(self) -> bool:
        """Say whether the server needs PCI devices or NUMA nodes that placement does not count."""
        request = self._ranking.context.request
        is_tracked = any(pci.is_tracked for pci in request.pci_requests)
        return bool((is_tracked or request.size.cells) and self._ranking.groups())

    def _watches_hosts(self) -> bool:
        if not (self._racers.may_read and self._racers.steers):
            return False
        keeps_apart = self._group.policy in (ANTI_AFFINITY, SOFT_ANTI_AFFINITY)
        return keeps_apart or self._picks_groups_host() or self._counts_hardware()

    def _picks_groups_host(self) -> bool:
        return self._group.policy == AFFINITY and not (self._group.hosts or self._ranking.placed)

    def _can_be_outrun(self, has_pools: bool) -> bool:
        """Say whether a racer's claim can be in the request's way and then be given back."""
        asks_function = any(group.function for group in self._ranking.context.groups)
        can_be = has_pools or self._watches_hosts() or bool(self._gathering) or asks_function
        return can_be and not self._racers.has_failed

    def _are_others_booting(self) -> bool:
        """Placement leaves out a host that passing claims fill, so no reading shows those."""
        with self._racers.unless_unreadable():
            return self._racers.are_others_booting()
        return False

    def _read(self, host: str) -> bool:
        """Bring the host up to date, and return whether it has changed."""
        fleet, reading = self._ranking.fleet, self._racers.read(host, self._counts_hardware())
        self._fresh.add(host)
        classes = fleet.summaries[host]["resources"]
        fleet.set_used(host, {name: reading.used.get(name, 0) for name in classes})
        # A host that is out of the running is judged again even so, as it may have been given up.
        has_changed = self._show(host, reading) or host not in self._screening.passed
        if has_changed:
            self._screening.reopen(host)
        return has_changed

    def _show(self, host: str, reading: Reading) -> bool:
        """Put a reading into the fleet, and return whether that has changed the host."""
        fleet, self._readings[host] = self._ranking.fleet, reading
        facts = reading.show(fleet.facts[host])
        has_changed = reading.differs or facts != fleet.facts[host] or host in fleet.unread
        if has_changed:
            fleet.read({host: facts})
        return has_changed

    def _looks_back(self) -> bool:
        """Before a whole host is broken, see whether a racer has let go of a used one."""
        readings, passed = self._readings.items(), self._screening.passed
        contested = [host for host, read in readings if read.undecided and host not in passed]
        if self._has_looked_back or not contested:
            return False
        self._has_looked_back = True
        pause(0)
        self._fresh.clear()
        for host in contested:
            self._read(host)
        return True

    def _has_room(self, reading: Reading, option: Option) -> bool:
        if self._group.policy == ANTI_AFFINITY and reading.members >= self._group.max_per_host:
            return False
        room = reading.room_for(option.candidate)
        # Rather than be refused, a server takes the risk that stock Nova takes.
        if room is Room.IF_BUILT_LAST and not self._restarts:
            self._has_avoided_risk = True
            return False
        return room is not Room.NONE

    def _suits_group(self, reading: Reading, host: str) -> bool:
        """Say whether the host is still as good for the server's group as when it was chosen."""
        if self._screening.lost_claims >= MAX_COURTESIES:
            return True
        if self._picks_groups_host() and not reading.members:
            # Another group's first server may have chosen the host for the same room.
            fleet = self._ranking.fleet
            return all(used <= fleet.used(host, name) for name, used in reading.used.items())
        return not (self._group.policy == SOFT_ANTI_AFFINITY and reading.has_new_members)

    def _is_apart_from_group(self, host_name: str) -> bool:
        """The request's later servers follow its first, and other requests see that one's claim."""
        gathering = self._gathering
        if not gathering or self._ranking.placed:
            return False
        is_worth_restart = gathering.is_required or self._restarts < MAX_COURTESIES
        return is_worth_restart and gathering.is_apart(host_name)
