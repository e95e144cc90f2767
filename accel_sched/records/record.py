"""One Decision, with the request that it answered."""

from __future__ import annotations

import dataclasses
import datetime

from accel_sched.schedule.decision import Decision


@dataclasses.dataclass(frozen=True)
class RecordedRequest:
    # When it ended, with a time zone.
    time: datetime.datetime
    # How long it took the scheduler, with Nova's part and placement's.
    seconds: float
    id: str
    # The id that the caller, such as Heat, gave its own request.
    global_id: str | None
    project: str | None
    flavor: str | None
    vcpus: int
    # MiB.
    ram: int
    is_move: bool
    # How many it asked for.
    servers: int


@dataclasses.dataclass(frozen=True)
class Record:
    request: RecordedRequest
    decision: Decision
