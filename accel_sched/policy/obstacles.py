"""What can speak against a candidate."""

import enum
from typing import NamedTuple


class Severity(enum.IntEnum):
    # Something preferred will not come true here.
    UNMET = 1
    # The region's last load seems to have failed, or to have been lost.
    SUSPECT = 2
    # It may disturb another server, though nothing shows that it will.
    RISKY = 3
    # Something required cannot come true here, or only by disturbing another server.
    UNSAFE = 4


class Obstacle(NamedTuple):
    severity: Severity
    # Stable, so that records can be counted by it.
    code: str
    reason: str


def unmet(required: bool, code: str, reason: str) -> Obstacle:
    return Obstacle(Severity.UNSAFE if required else Severity.UNMET, code, reason)
