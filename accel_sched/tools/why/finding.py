"""The records of one server or request."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from accel_sched.fleet.identifiers import image_id
from accel_sched.records import reading
from accel_sched.records.record import Record

_REQUEST_PREFIX = "req-"


def as_id(typed: str) -> str | None:
    """The UUID in a server's or a request's id. None for anything else, which may be a name."""
    return image_id(typed.strip().lower().removeprefix(_REQUEST_PREFIX))


def records_of(uuid: str, paths: Iterable[str], warn: Callable[[str], None]) -> list[Record]:
    """The oldest first. One that is in two files, as a rotation can leave it, comes once."""
    ids = {uuid, _REQUEST_PREFIX + uuid}
    found = dict.fromkeys(
        record
        for record in reading.read(paths, warn, containing=uuid.encode())
        if ids & {record.decision.server, record.request.id, record.request.global_id}
    )
    return sorted(found, key=lambda record: record.request.time)
