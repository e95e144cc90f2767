"""Claim, and then verify: settling the races that placement cannot.

Placement counts neither the PCI tracker's devices, nor NUMA nodes, server groups or racks. So after
its claim a server reads again what could have changed. The last of two racers always sees the
other, and gives way if they cannot both stay. Both may give way, so each then reads once more, and
the last to let go finds the place free.
"""

from __future__ import annotations

import random
import time
from typing import NamedTuple

from accel_sched.rules.affinity_room import AFFINITY
from accel_sched.rules.base import Option
from accel_sched.rules.one_rack import ANTI_AFFINITY
from accel_sched.rules.soft_policy import SOFT_ANTI_AFFINITY
from accel_sched.schedule.search import Search
from accel_sched.schedule.services import Reading, Room, Services
from accel_sched.schedule.state import RequestState

# A server reads this many hosts at most before it claims. Each claim is verified in any case.
MAX_READS = 64
# A server gives way this often for what it only prefers.
MAX_COURTESIES = 3
# A request that races starts again this often before a refusal, or twice as often for its group.
MAX_RESTARTS = 4
# The first pause takes about this many seconds, and each further one twice as long, up to the most.
FIRST_PAUSE = 0.2
LONGEST_PAUSE = 2.0


class Race(NamedTuple):
    """What earlier attempts at the request have seen of other requests."""

    restarts: int = 0
    # These servers were in the way, and might still have given their claims back.
    obstacles: frozenset[str] = frozenset()


def pause(earlier_pauses: int) -> None:
    """Give racers the time to let go. The length is random, so that they do not meet again."""
    time.sleep(random.uniform(0.5, 1.5) * min(FIRST_PAUSE * 2**earlier_pauses, LONGEST_PAUSE))


class Verifier:
    """The readings around the claims of one request."""

    def __init__(self, state: RequestState, services: Services, search: Search, race: Race) -> None:
        # The group has turned out to be elsewhere, so the request must start again.
        self.is_astray = False
        self._state = state
        self._racers = services.racers
        self._overlap = search.overlap
        self._gathering = search.gathering
        self._search = search
        self._race = race
        self._has_avoided_risk = False
        # These hosts have been read since the request's last claim.
        self._fresh: set[str] = set()
        self._reads_left = MAX_READS
        self._has_looked_back = False

    def looks_again(self, best: Option) -> bool:
        """Read the best host before its claim. Return whether the choice must be made again.

        Placement's reply is a second old by now, and one call here spares the six of a lost race.
        """
        host = best.host.uuid
        if not (self._watches_hosts() and self._reads_left > 0):
            return False
        with self._overlap.unless_unreadable():
            if host not in self._fresh and self._read(host):
                return True
            if not self._has_room(self._overlap.readings[host], best):
                self._search.give_up(host)
                return True
            return best.host.is_whole and bool(self._state.groups) and self._looks_back()
        return False

    def may_stay(self, claimed: Option) -> bool:
        """Verify a claim that placement has granted. If the reading fails, the claim stands."""
        host, self._fresh = claimed.host.uuid, set()
        with self._overlap.unless_unreadable():
            if self._watches_hosts():
                reading = self._racers.read(host, self._overlap.counts_hardware)
                if not (self._has_room(reading, claimed) and self._suits_group(reading, host)):
                    return False
        self.is_astray = self._is_apart_from_group(host)
        self._reads_left, self._has_looked_back = MAX_READS, False
        return not self.is_astray

    def after_giving_way(self, host: str) -> None:
        pause(self._state.lost_claims - 1)
        if self._reads_left > 0:  # Otherwise the host stays given up.
            with self._overlap.unless_unreadable():
                self._read(host)

    def next_race(self, has_lost_race: bool) -> Race | None:
        """After a refusal, pause and return how to start again, if racers may be the cause."""
        race, readings = self._race, self._overlap.readings.values()
        obstacles = frozenset().union(*(reading.undecided for reading in readings))
        if (followed := self._gathering.followed) and not followed.is_decided:
            obstacles |= {followed.server}
        is_unsettled = any(reading.is_overfull and reading.undecided for reading in readings)
        if self.is_astray:
            tries_again = race.restarts < 2 * MAX_RESTARTS
        elif race.restarts >= MAX_RESTARTS or self._overlap.has_failed or not self._can_be_outrun():
            tries_again = False
        elif has_lost_race or is_unsettled or not obstacles <= race.obstacles:
            tries_again = True
        else:
            is_doubtful = self._has_avoided_risk or any(reading.is_recalled for reading in readings)
            tries_again = not race.restarts and (is_doubtful or self._are_others_booting())
        if not tries_again:
            return None
        pause(race.restarts)
        return Race(race.restarts + 1, obstacles)

    def _watches_hosts(self) -> bool:
        group = self._state.server_group
        if self._overlap.has_failed or not self._racers.may_choose:
            return False
        keeps_apart = group.policy in (ANTI_AFFINITY, SOFT_ANTI_AFFINITY)
        return self._overlap.counts_hardware or keeps_apart or self._picks_groups_host()

    def _picks_groups_host(self) -> bool:
        state = self._state
        is_first = not (state.server_group.has_hosts or state.placed)
        return is_first and state.server_group.policy == AFFINITY

    def _can_be_outrun(self) -> bool:
        """Say whether a racer's claim can be in the request's way and then be given back."""
        state = self._state
        if state.refuses_flavor or not state.placement_answered:
            return False
        asks_function = any(group.function for group in state.groups)
        return self._watches_hosts() or self._gathering.is_open or asks_function

    def _are_others_booting(self) -> bool:
        """Placement leaves out a host that passing claims fill, so no reading shows those."""
        with self._overlap.unless_unreadable():
            return self._racers.are_others_booting()
        return False

    def _read(self, host: str) -> bool:
        """Bring the host up to date, and return whether it has changed."""
        self._reads_left -= 1
        # A host that is out of the running is judged again even so, as it may have been given up.
        has_changed = self._overlap.read(host) or host not in self._state.passed
        self._fresh.add(host)
        if has_changed:
            self._search.reopen(host)
        return has_changed

    def _looks_back(self) -> bool:
        """Before a whole host is broken, see whether a racer has let go of a used one."""
        readings = self._overlap.readings.items()
        contested = [h for h, read in readings if read.undecided and h not in self._state.passed]
        if self._has_looked_back or not contested:
            return False
        self._has_looked_back = True
        pause(0)
        self._fresh.clear()
        for host in contested:
            self._read(host)
        return True

    def _has_room(self, reading: Reading, option: Option) -> bool:
        group = self._state.server_group
        if group.policy == ANTI_AFFINITY and reading.members >= group.max_per_host:
            return False
        room = reading.room_for(option.candidate)
        # Rather than be refused, a server takes the risk that stock Nova takes.
        if room is Room.IF_BUILT_LAST and not self._race.restarts:
            self._has_avoided_risk = True
            return False
        return room is not Room.NONE

    def _suits_group(self, reading: Reading, host: str) -> bool:
        """Say whether the host is still as good for the server's group as when it was chosen."""
        state, group = self._state, self._state.server_group
        if state.lost_claims >= MAX_COURTESIES:
            return True
        if self._picks_groups_host() and not reading.members:
            # Another group's first server may have chosen the host for the same room.
            resources = state.fleet.summaries[host]["resources"]
            return all(used <= resources[name]["used"] for name, used in reading.used.items())
        return not (group.policy == SOFT_ANTI_AFFINITY and reading.has_new_members)

    def _is_apart_from_group(self, host: str) -> bool:
        """The request's later servers follow its first, and other requests see that one's claim."""
        is_worth_restart = self._gathering.is_required or self._race.restarts < MAX_COURTESIES
        if self._state.placed or not is_worth_restart:
            return False
        return self._gathering.is_apart(self._state.facts(host).name)
