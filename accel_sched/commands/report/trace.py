"""A trace for ``simulate``: servers' starts from the records, and their ends from Nova."""

from __future__ import annotations

import csv
import datetime
import io
from collections.abc import Callable, Sequence
from typing import NamedTuple

from accel_sched.clients.compute import Compute
from accel_sched.records.record import Record, RecordedRequest
from accel_sched.schedule.decision import DeviceChoice
from accel_sched.text import printable

# Nova is asked for the servers that changed since this long before the first record.
_CLOCK_SKEW = datetime.timedelta(hours=1)

_Rows = list[tuple[str, ...]]


class Form(NamedTuple):
    """The columns after start and end, and the rows that a server has in them."""

    columns: tuple[str, ...]
    rows_of: Callable[[RecordedRequest, Sequence[DeviceChoice]], _Rows]


class _Boot(NamedTuple):
    start: datetime.datetime
    server: str
    rows: _Rows


class Trace:
    """If there are more servers than ``simulate`` takes, it keeps the earliest."""

    def __init__(self, form: Form, max_rows: int) -> None:
        self._form = form
        self._max_rows = max_rows
        self._boots: dict[str, _Boot] = {}
        self._is_cut = False

    def add(self, record: Record) -> None:
        request, made = record.request, record.decision
        if made.choice is None or request.is_move:
            return
        if rows := self._form.rows_of(request, made.choice.devices):
            boot = _Boot(request.time, made.server, rows)
            # A server that is unshelved is scheduled again.
            self._boots[boot.server] = min(boot, self._boots.get(boot.server, boot))
            if len(self._boots) > 2 * self._max_rows:
                self._keep_earliest()

    def as_csv(self, nova: Compute) -> tuple[str, list[str]]:
        """The file's text, and remarks on what it leaves out."""
        self._keep_earliest()
        boots = list(self._boots.values())
        ends = nova.deletions_since(boots[0].start - _CLOCK_SKEW) if boots else {}
        known = [boot for boot in boots if boot.server in ends]
        rows = [(*_times(one.start, ends[one.server]), *row) for one in known for row in one.rows]
        text = io.StringIO()
        header = ("start", "end", *self._form.columns)
        csv.writer(text, lineterminator="\n").writerows([header, *rows[: self._max_rows]])
        remarks = [] if boots else ["These records have no server for such a trace."]
        if self._is_cut or len(rows) > self._max_rows:
            remarks.append(f"The trace stops at simulate's limit of {self._max_rows:,} rows.")
        if unknown := len(boots) - len(known):
            remarks.append(f"Servers left out, as Nova no longer knows them: {unknown:,}.")
        return text.getvalue(), remarks

    def _keep_earliest(self) -> None:
        self._is_cut |= len(self._boots) > self._max_rows
        self._boots = {one.server: one for one in sorted(self._boots.values())[: self._max_rows]}


def _times(start: datetime.datetime, end: datetime.datetime | None) -> list[str]:
    # Nova's times are cut to the second, so an end can seem to come first.
    times = start, end and max(start, end)
    return [time.isoformat(timespec="milliseconds") if time else "" for time in times]


def _region_rows(request: RecordedRequest, devices: Sequence[DeviceChoice]) -> _Rows:
    return [(_as_text(device.function),) for device in devices if device.function]


def _gpu_rows(request: RecordedRequest, devices: Sequence[DeviceChoice]) -> _Rows:
    gpus = sum(device.state == "free" and not device.function for device in devices)
    return [(str(request.vcpus), str(request.ram), str(gpus))] if gpus else []


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins as a formula does."""
    return printable(f"'{name}" if name.startswith(("=", "+", "-", "@")) else name)


REGIONS = Form(("function",), _region_rows)
GPUS = Form(("vcpus", "ram", "gpus"), _gpu_rows)
