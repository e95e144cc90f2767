"""accel-sched why"""

from __future__ import annotations

import argparse
import datetime
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from accel_sched.clients.compute import NovaServer
from accel_sched.clients.concurrency import fan_out
from accel_sched.commands.allocation import holdings
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.engine import deciding
from accel_sched.errors import BadInput, Error
from accel_sched.model.decision import Choice
from accel_sched.model.identifiers import image_id
from accel_sched.records import reading
from accel_sched.records.record import Record
from accel_sched.text import printable

if TYPE_CHECKING:
    from accel_sched.commands.shared.deployment import Deployment

LOG = logging.getLogger(__name__)

_REQUEST_PREFIX = "req-"
# Any other server has a host, which Nova's policy or a cell that is down may hide.
_MAY_HAVE_NO_HOST = ("BUILD", "BUILDING", "ERROR", "SHELVED_OFFLOADED")

COLUMNS = ("Time", "Request", "Server", "Role", "Host", "Verdict", "Weight", "Reason", "Code")


class Why(TextListing):
    """Say why a server went where it did, or found no host, from the decision log."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "subject",
            metavar="SERVER|REQUEST_ID",
            help="A server's id or name, or a request's id (req-...), local or global.",
        )
        parser.add_argument("files", metavar="FILE", nargs="+", help="A decision log, or its .gz.")
        parser.add_argument(
            "--offline", action="store_true", help="Ask no cloud, and show providers by uuid."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        self._offline = parsed_args.offline
        uuid = as_id(parsed_args.subject) or self._server_named(parsed_args.subject)
        records = records_of(uuid, parsed_args.files, functools.partial(LOG.warning, "%s"))
        if not records:
            raise BadInput(
                f"these files have no record of {printable(parsed_args.subject)}; "
                "give the logs of every scheduler host, and the rotated ones too"
            )
        now = self._whereabouts(records)
        names = self._names() if any(map(providers, records)) else {}
        self._lines = [line for record in records for line in ("", *lines(record, names, now))][1:]
        return COLUMNS, [row for record in records for row in rows(record, names, now)]

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return self._lines

    @property
    def _online(self) -> Deployment:
        if self._offline:
            raise Error("--offline was given")
        return self.deployment

    def _whereabouts(self, records: Sequence[Record]) -> dict[Record, Entry]:
        """A build can fail after the scheduler's answer, and no record says so."""
        if self._offline or not (self.deployment.names_a_cloud or self.deployment.reads_databases):
            return {}
        latest = {record.decision.server: record for record in records}
        try:
            found = fan_out(self.deployment.servers.server, list(latest), "server")
        except Error as error:
            self.notes.append(f"Nova did not say where the server is now: {error}")
            return {}
        return {record: _now(record, server) for record, server in zip(latest.values(), found)}

    def _server_named(self, name: str) -> str:
        try:
            return holdings.find_server(self._online.servers, name)
        except Error as error:
            raise BadInput(f"{name!r} is no id, and as a name it needs Nova: {error}") from None

    def _names(self) -> dict[str, str]:
        """Records have no names, because placement's reply to the scheduler has none."""
        try:
            return {
                provider.uuid: provider.name for provider in self._online.apis.placement.providers()
            }
        except Error as error:
            self.notes.append(f"Providers are shown by uuid, as no cloud gave their names: {error}")
            return {}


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
    code: str = ""


def _now(record: Record, server: NovaServer | None) -> Entry:
    if not server:
        return Entry("now", reason="Nova has no such server, so it has been deleted")
    chosen = record.decision.choice
    if not server.host:
        lack = "it has no host" if server.status in _MAY_HAVE_NO_HOST else "Nova shows no host"
        reason = f"{server.status}, and {lack}"
    elif not chosen:
        reason = "it has its host from another request, as this one was refused"
    elif server.host != chosen.host:
        reason = f"it is not on {chosen.host}, as after a failed build there or a later move"
    else:
        reason = "it is where the scheduler sent it"
    reason += f"; its fault says: {server.fault}" if server.fault else ""
    return Entry("now", server.host or "", server.status, reason=reason)


def providers(record: Record) -> set[str]:
    made = record.decision
    choices = filter(None, (made.choice, made.would_choose, *made.runners_up))
    return {device.provider for choice in choices for device in choice.devices}


def rows(
    record: Record, names: Mapping[str, str], now: Mapping[Record, Entry]
) -> Iterator[tuple[object, ...]]:
    request = record.request
    for entry in filter(None, (*_entries(record, names), now.get(record))):
        yield request.time.isoformat(), request.id, record.decision.server, *entry


def lines(record: Record, names: Mapping[str, str], now: Mapping[Record, Entry]) -> Iterator[str]:
    request, made = record.request, record.decision
    time = request.time.astimezone(datetime.timezone.utc)
    yield f"Server {made.server}, {time:%Y-%m-%d %H:%M:%S} UTC"
    about = [request.id, request.global_id and f"for {request.global_id}"]
    about += ["a move"] * request.is_move + ["in shadow mode"] * made.shadow
    about += [f"{request.servers} servers"] * (request.servers > 1)
    about += [request.project and f"project {request.project}", f"took {request.seconds:.2f} s"]
    yield _line("request", ", ".join(filter(None, about)))
    yield _line("flavor", f"{request.flavor or '?'} (vCPUs: {request.vcpus}, MiB: {request.ram})")
    for entry in filter(None, (*_entries(record, names), now.get(record))):
        weight = "" if entry.weight is None else f", weight {entry.weight:g}"
        place = f"{entry.host} ({entry.verdict}{weight}): " if entry.host else ""
        yield _line(entry.role, place + entry.reason + f" [{entry.code}]" * bool(entry.code))


def _line(role: str, text: str) -> str:
    return f"  {role:<15}{text}"


def _entries(record: Record, names: Mapping[str, str]) -> Iterator[Entry]:
    made = record.decision

    def of_choice(role: str, choice: Choice) -> Entry:
        reason = deciding.reason_for(choice, lambda uuid: names.get(uuid, uuid))
        return Entry(role, choice.host, choice.verdict, choice.weight, reason)

    yield from (Entry("asked", reason=asked) for asked in made.asked)
    yield from (Entry("problem", reason=problem) for problem in made.problems)
    if made.choice:
        yield of_choice("Nova chose" if made.shadow else "chosen", made.choice)
    elif found := made.diagnosis:
        yield Entry("no valid host", "", made.cause or "", None, found.reason, found.code)
    else:
        cause = made.cause or ""
        yield Entry(
            "no valid host", verdict=cause, reason=deciding.cause_in_words(cause, made.last_filter)
        )
    for removal in made.filters:
        hosts = f"{removal.hosts} {'host' if removal.hosts == 1 else 'hosts'}"
        yield Entry("filtered", verdict=removal.filter, reason=f"{removal.filter} removed {hosts}")
    if places := [f"{place.key} {place.value}" for place in record.location if place.value]:
        yield Entry("location", reason=", ".join(places))
    if made.would_choose:
        yield of_choice("ours, better" if made.would_do_better else "ours", made.would_choose)
    elif made.would_do_better:
        yield Entry("ours, better", reason="no host: the server would have been refused")
    yield from (of_choice("runner-up", choice) for choice in made.runners_up)
    for refused in made.refusals:
        role = "would refuse" if made.shadow else "refused"
        yield Entry(role, verdict=refused.code, reason=deciding.refusal_in_words(refused))
    if made.lost_claims:
        yield Entry("lost claims", reason=str(made.lost_claims))
