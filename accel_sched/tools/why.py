"""Finding the records of one server or request, and showing them as rows and as text."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from accel_sched.fleet.identifiers import image_id
from accel_sched.records import reading
from accel_sched.records.record import Record
from accel_sched.schedule import decision, wording
from accel_sched.schedule.decision import Choice

_REQUEST_PREFIX = "req-"

COLUMNS = ("Time", "Request", "Server", "Role", "Host", "Verdict", "Weight", "Reason")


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


class Entry(NamedTuple):
    """One thing that a record says."""

    role: str
    host: str = ""
    verdict: str = ""
    weight: float | None = None
    reason: str = ""


def providers(record: Record) -> set[str]:
    made = record.decision
    choices = filter(None, (made.choice, made.would_choose, *made.runners_up))
    return {device.provider for choice in choices for device in choice.devices}


def rows(record: Record, names: Mapping[str, str]) -> Iterator[tuple[object, ...]]:
    request = record.request
    for entry in _entries(record, names):
        yield request.time.isoformat(), request.id, record.decision.server, *entry


def lines(record: Record, names: Mapping[str, str]) -> Iterator[str]:
    request, made = record.request, record.decision
    time = request.time.astimezone(datetime.timezone.utc)
    yield f"Server {made.server}, {time:%Y-%m-%d %H:%M:%S} UTC"
    about = [request.id, request.global_id and f"for {request.global_id}"]
    about += ["a move"] * request.is_move + ["in shadow mode"] * made.shadow
    about += [f"{request.servers} servers"] * (request.servers > 1)
    about += [request.project and f"project {request.project}", f"took {request.seconds:.2f} s"]
    yield _line("request", ", ".join(filter(None, about)))
    yield _line("flavor", f"{request.flavor or '?'} (vCPUs: {request.vcpus}, MiB: {request.ram})")
    for entry in _entries(record, names):
        weight = "" if entry.weight is None else f", weight {entry.weight:g}"
        place = f"{entry.host} ({entry.verdict}{weight}): " if entry.host else ""
        yield _line(entry.role, place + entry.reason)


def _line(role: str, text: str) -> str:
    return f"  {role:<15}{text}"


def _entries(record: Record, names: Mapping[str, str]) -> Iterator[Entry]:
    made = record.decision

    def of_choice(role: str, choice: Choice) -> Entry:
        reason = wording.reason(choice, lambda uuid: names.get(uuid, uuid))
        return Entry(role, choice.host, choice.verdict, choice.weight, reason)

    yield from (Entry("asked", reason=asked) for asked in made.asked)
    yield from (Entry("problem", reason=problem) for problem in made.problems)
    if made.choice:
        yield of_choice("Nova chose" if made.shadow else "chosen", made.choice)
    else:
        cause = made.cause or ""
        yield Entry("no valid host", verdict=cause, reason=decision.CAUSES.get(cause, cause))
    if made.would_choose:
        yield of_choice("ours, better" if made.would_do_better else "ours", made.would_choose)
    elif made.would_do_better:
        yield Entry("ours, better", reason="no host: the server would have been refused")
    yield from (of_choice("runner-up", choice) for choice in made.runners_up)
    for refused in made.refusals:
        role = "would refuse" if made.shadow else "refused"
        yield Entry(role, verdict=refused.code, reason=wording.refusal(refused))
    if made.lost_claims:
        yield Entry("lost claims", reason=str(made.lost_claims))
