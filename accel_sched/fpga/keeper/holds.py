"""Holds: the allocations that keep servers and other keepers off a region while it is loaded.

A hold's consumer id says all that it takes to end the load, so any keeper can, and a keeper keeps
no state of its own. The ids are stored in placement, so later releases have to go on reading them.
"""

from __future__ import annotations

import re
import secrets
import time
from typing import NamedTuple

from accel_sched.clients.cyborg import BIND_FAILED, BIND_STARTED, BOUND, CyborgRequest

# Placement takes any text for a project and a user.
OWNER = "accel-sched"
CONSUMER_TYPE = "ACCEL_SCHED_LOAD"

# Seconds from the taking of a hold. Its owner starts no bind after the first, and others leave it
# alone until the second. The gap allows for a slow call, and for clocks that differ.
BIND_WITHIN = 20
ABANDONED_AFTER = 60
# Cyborg's call to its agent has timed out long before this, so the bind will never end.
STUCK_AFTER = 30 * 60

# A UUID of version 8, which no server has: earlier failures, chance, and milliseconds.
_CONSUMER = re.compile("acce15ed-([0-9a-f]{4})-8[0-9a-f]{3}-8[0-9a-f]{3}-([0-9a-f]{12})")


def new_consumer(failures: int) -> str:
    chance = f"8{secrets.randbits(12):03x}-8{secrets.randbits(12):03x}"
    return f"acce15ed-{failures:04x}-{chance}-{int(time.time() * 1000):012x}"


def is_hold(consumer: str) -> bool:
    return _CONSUMER.fullmatch(consumer) is not None


def profile_name(consumer: str) -> str:
    """Each load has a device profile of its own, by which its request is found before the bind."""
    return f"accel-sched-load-{consumer}"


class Hold(NamedTuple):
    consumer: str
    # The provider's uuid.
    region: str
    request: CyborgRequest | None = None
    # It is bound, and the agent still has time to read the function from the card.
    awaits_report: bool = False

    @property
    def earlier_failures(self) -> int:
        """Kept here so that a failure counts once, however many keepers see it."""
        return int(self.consumer.split("-")[1], 16)

    @property
    def state(self) -> str | None:
        """The bind's state is None before it starts, and once the request is deleted."""
        state = self.request.state if self.request else None
        return state if state in (BIND_STARTED, BOUND, BIND_FAILED) else None

    def age(self, now: float) -> float:
        return now - int(self.consumer.split("-")[4], 16) / 1000

    def is_over(self, now: float) -> bool:
        """Whether anyone may end it. ``now`` is a time from before the request was read."""
        if self.state in (BOUND, BIND_FAILED) and not self.awaits_report:
            return True
        return self.age(now) > (STUCK_AFTER if self.state else ABANDONED_AFTER)
