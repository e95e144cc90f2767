"""A trace for ``simulate``: servers' starts from the records, and their ends from Nova."""

from __future__ import annotations

import csv
import datetime
import io
from collections.abc import Iterator
from typing import NamedTuple

from accel_sched.clients.compute import Compute
from accel_sched.model.text import printable
from accel_sched.records.record import Record

# Nova is asked for the servers that changed since this long before the first record.
_CLOCK_SKEW = datetime.timedelta(hours=1)


class _Boot(NamedTuple):
    start: datetime.datetime
    server: str
    functions: tuple[str, ...]


class Trace:
    """A row for each region that a new server asked a function of. It keeps the earliest."""

    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self._boots: dict[str, _Boot] = {}
        self._is_cut = False
        self._unknown = 0

    def add(self, record: Record) -> None:
        made = record.decision
        devices = made.choice.devices if made.choice and not record.request.is_move else ()
        if functions := tuple(device.function for device in devices if device.function):
            boot = _Boot(record.request.time, made.server, functions)
            # A server that is unshelved is scheduled again.
            self._boots[boot.server] = min(boot, self._boots.get(boot.server, boot))
            if len(self._boots) > 2 * self._max_rows:
                earliest = sorted(self._boots.values())[: self._max_rows]
                self._boots, self._is_cut = {one.server: one for one in earliest}, True

    def as_csv(self, nova: Compute) -> tuple[str, list[str]]:
        """The file's text, and remarks on what it leaves out."""
        rows = list(self._rows(nova))
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([("start", "end", "function"), *rows[: self._max_rows]])
        remarks = [] if self._boots else ["No server in these records was placed for a function."]
        if self._is_cut or len(rows) > self._max_rows:
            remarks.append(f"The trace stops at simulate's limit of {self._max_rows:,} rows.")
        if self._unknown:
            remarks.append(f"Servers left out, as Nova no longer knows them: {self._unknown:,}.")
        return text.getvalue(), remarks

    def _rows(self, nova: Compute) -> Iterator[tuple[str, str, str]]:
        boots = sorted(self._boots.values())
        self._is_cut |= len(boots) > self._max_rows
        ends = nova.deletions_since(boots[0].start - _CLOCK_SKEW) if boots else {}
        for start, server, functions in boots[: self._max_rows]:
            if server not in ends:
                self._unknown += 1
                continue
            end = ends[server]
            # Nova's times are cut to the second.
            times = _iso(start), _iso(max(start, end)) if end else ""
            yield from ((*times, _as_text(function)) for function in functions)


def _iso(time: datetime.datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins as a formula does."""
    return printable(f"'{name}" if name.startswith(("=", "+", "-", "@")) else name)
