"""A trace for ``simulate``: servers' starts from the records, and their ends from Nova."""

from __future__ import annotations

import collections
import csv
import dataclasses
import datetime
import io
import itertools
import math
import re
import statistics
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Optional

from accel_sched.model import decision
from accel_sched.model.classes import ResourceClasses
from accel_sched.records.record import Accelerators, Record
from accel_sched.simulation.gpus.files import OR
from accel_sched.simulation.gpus.workload import MAX_GPUS
from accel_sched.text import as_cell, printable

# Nova is asked for the servers that changed since this long before the first record.
_CLOCK_SKEW = datetime.timedelta(hours=1)
# Requests that come closer together than this are a burst of different servers, as from Heat.
_SOONEST_RETRY = datetime.timedelta(seconds=10)
_LATEST_RETRY = datetime.timedelta(hours=1)
# No choice of hosts would have avoided these refusals.
_FAULTS = (decision.MALFORMED, decision.NO_REPLY, decision.ERROR)
# This is an item of a record's ``asked``, such as "group 1: 1 FPGA with gzip".
_ASKED = re.compile(r"[^:]*: (\d{1,9} \w+(?: (?:and|or) \d{1,9} \w+)*)(?: with (.+))?", re.DOTALL)
_USUAL_CLASSES = ResourceClasses()

# Each remark is followed by the number of servers that it is about.
_OLD = "Servers whose accelerators were read from the wording of an earlier release's records"
_UNTOLD = "Refused servers left out, as an earlier release's records do not say what they asked for"
_FAULTY = "Refused servers left out, as the cause was an error and not a lack of room"
_FORGOTTEN = "Servers left out, as Nova no longer knows them"
_TOO_LARGE = f"Servers left out, as they have more than simulate's limit of {MAX_GPUS} GPUs"
_BARE_METAL = "Servers left out, as they are bare metal"
_UNCONFIRMED = "Servers written without their {}, as no record shows that to be an accelerator"
_MIXED = "Servers with GPUs of several models, which in the trace may take any of them"
_FPGA_AS_PLAIN = "Servers with FPGA regions and no GPU, which are plain servers in the trace"
_RETRIES = (
    "Retries left out, as a request that its project repeats within an hour of a refusal "
    "counts once, at its first try"
)
_NEVER_RAN = (
    "Refused servers, which never ran and are given the median lifetime of placed servers "
    "like them, or no end if most of those still run"
)

_Rows = tuple[tuple[str, ...], ...]
# Each server that Nova knows has the time of its end, if it has ended.
_Ends = Mapping[str, Optional[datetime.datetime]]
_Remark = Callable[[str], None]


class Form(NamedTuple):
    """The columns after start and end, and the rows that a server has in them."""

    columns: tuple[str, ...]
    rows_of: Callable[[Record, Sequence[Accelerators], _Remark], _Rows]
    has_batches: bool = False


@dataclasses.dataclass
class _Request:
    start: datetime.datetime
    project: str | None
    # Each of its servers has these rows.
    rows: _Rows
    has_accelerators: bool
    is_placed: bool
    # Each server has its lifetime in seconds, which is infinite until it is known to have ended.
    lifetimes: dict[str, float] = dataclasses.field(default_factory=dict)


class Trace:
    """If there are more servers than ``simulate`` takes, it keeps the earliest."""

    def __init__(self, form: Form, max_rows: int) -> None:
        self._form = form
        self._max_rows = max_rows
        self._requests: dict[tuple[datetime.datetime, str], _Request] = {}
        self._is_cut = False
        # Some record has shown each of these classes to be an accelerator.
        self._confirmed: set[str] = set()
        # These wait for the end of the logs, as any later record may confirm their classes.
        self._waiting: list[tuple[Record, Sequence[Accelerators]]] = []
        self._remarks: collections.Counter[str] = collections.Counter()

    def add(self, record: Record) -> None:
        request, made = record.request, record.decision
        asked, is_placed = request.accelerators, made.choice is not None
        if asked is None:
            asked = tuple(_from_wording(made.asked, is_placed))
        self._confirmed.update(
            *(wanted.resource_classes for wanted in asked if wanted.is_confirmed)
        )
        if request.is_move:
            return
        if request.accelerators is None and not (asked or is_placed):
            self._remark(_UNTOLD)
        elif all(map(self._is_confirmed, asked)):
            self._add(record, asked)
        else:
            brief = dataclasses.replace(made, runners_up=(), refusals=(), filters=())
            self._waiting.append((Record(request, brief), asked))

    def _is_confirmed(self, asked: Accelerators) -> bool:
        return not self._confirmed.isdisjoint(asked.resource_classes)

    def _add(self, record: Record, asked: Sequence[Accelerators]) -> None:
        request, made = record.request, record.decision
        is_placed = made.choice is not None
        asked = [
            dataclasses.replace(wanted, is_confirmed=self._is_confirmed(wanted)) for wanted in asked
        ]
        if not (rows := self._form.rows_of(record, asked, self._remark)):
            return
        if not is_placed and made.cause in _FAULTS:
            self._remark(_FAULTY)
            return
        if request.accelerators is None and asked:
            self._remark(_OLD)
        key = request.time, request.id if request.servers > 1 else made.server
        has_accelerators = any(wanted.is_confirmed for wanted in asked)
        new = _Request(request.time, request.project, rows, has_accelerators, is_placed)
        self._requests.setdefault(key, new).lifetimes[made.server] = math.inf
        if len(self._requests) > 2 * self._max_rows:
            self._keep_earliest()

    def as_csv(self, ends_since: Callable[[datetime.datetime], _Ends]) -> tuple[str, list[str]]:
        """Return the file's text, and remarks on what it leaves out and what it assumes."""
        while self._waiting:
            self._add(*self._waiting.pop())
        self._keep_earliest()
        recorded = list(self._requests.values())
        ends = ends_since(recorded[0].start - _CLOCK_SKEW) if recorded else {}
        requests = self._without_retries(self._with_lifetimes(recorded, ends))
        _estimate_lifetimes(requests)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(self._table(requests))
        remarks = [] if recorded else ["These records have no server for such a trace."]
        if self._is_cut:
            remarks.append(f"The trace stops at simulate's limit of {self._max_rows:,} rows.")
        remarks += [f"{remark}: {count:,}." for remark, count in self._remarks.items() if count]
        return text.getvalue(), remarks

    def _remark(self, remark: str, servers: int = 1) -> None:
        self._remarks[remark] += servers

    def _keep_earliest(self) -> None:
        self._is_cut |= len(self._requests) > self._max_rows
        earliest = sorted(self._requests)[: self._max_rows]
        self._requests = {key: self._requests[key] for key in earliest}

    def _with_lifetimes(self, requests: Iterable[_Request], ends: _Ends) -> Iterator[_Request]:
        seen: set[str] = set()
        for request in requests:
            # A server that is unshelved is scheduled again.
            servers = sorted(request.lifetimes.keys() - seen)
            seen.update(servers)
            if request.is_placed:
                known = [server for server in servers if server in ends]
                self._remark(_FORGOTTEN, len(servers) - len(known))
                request.lifetimes = {
                    server: _lifetime(request.start, ends[server]) for server in known
                }
            else:
                request.lifetimes = dict.fromkeys(servers, math.inf)
            if request.lifetimes:
                yield request

    def _without_retries(self, requests: Iterable[_Request]) -> list[_Request]:
        """The first try stays, and gets the lifetimes of the try that succeeded, if one did."""
        first_tries = []
        # For each thing asked for, this has the refused requests, with the time of their last try.
        refused: dict[Hashable, collections.deque[tuple[datetime.datetime, _Request]]] = {}
        for request in requests:
            wish = request.project, request.rows, len(request.lifetimes)
            waiting, first = refused.setdefault(wish, collections.deque()), request
            while waiting and request.start - waiting[0][0] > _LATEST_RETRY:
                waiting.popleft()
            if waiting and request.start - waiting[0][0] >= _SOONEST_RETRY:
                _, first = waiting.popleft()
                first.is_placed, first.lifetimes = request.is_placed, request.lifetimes
                self._remark(_RETRIES, len(request.lifetimes))
            else:
                first_tries.append(request)
            if not request.is_placed:
                waiting.append((request.start, first))
        return first_tries

    def _table(self, requests: Iterable[_Request]) -> Iterator[Sequence[str]]:
        form, room, batches = self._form, self._max_rows, itertools.count(1)
        yield "start", "end", *form.columns, *["batch"] * form.has_batches
        for request in requests:
            servers = len(request.lifetimes)
            room -= servers * len(request.rows)
            if room < 0:
                self._is_cut = True
                return
            self._remark(_NEVER_RAN, 0 if request.is_placed else servers)
            batch = [str(next(batches)) if servers > 1 else ""] * form.has_batches
            for lifetime, row in itertools.product(request.lifetimes.values(), request.rows):
                cells = (as_cell(printable(cell)) for cell in row)
                yield *_times(request.start, lifetime), *cells, *batch


def _lifetime(start: datetime.datetime, end: datetime.datetime | None) -> float:
    # Nova's times are cut to the second, so an end can seem to come first.
    return max((end - start).total_seconds(), 0) if end else math.inf


def _estimate_lifetimes(requests: Sequence[_Request]) -> None:
    """A refused server goes by those of its size, or else by all with or without accelerators."""
    known: dict[Hashable, list[float]] = collections.defaultdict(list)
    for request in requests:
        if request.is_placed:
            for kind in (request.rows, request.has_accelerators):
                known[kind] += request.lifetimes.values()
    medians = {kind: statistics.median_low(lifetimes) for kind, lifetimes in known.items()}
    for request in requests:
        if not request.is_placed:
            lifetime = medians.get(request.rows, medians.get(request.has_accelerators, math.inf))
            request.lifetimes = dict.fromkeys(request.lifetimes, lifetime)


def _times(start: datetime.datetime, lifetime: float) -> list[str]:
    end = start + datetime.timedelta(seconds=lifetime) if math.isfinite(lifetime) else None
    return [time.isoformat(timespec="milliseconds") if time else "" for time in (start, end)]


def _from_wording(asked: Iterable[str], is_placed: bool) -> Iterator[Accelerators]:
    """An earlier release recorded the request only in words, one item for each group.

    They leave out the NICs of a placed server. A refused one may have seen no host to tell by.
    """
    for found in filter(None, map(_ASKED.fullmatch, asked)):
        amounts = {
            name: int(amount)
            for amount, name in re.findall(r"(\d+) (\w+)", found[1])
            if is_placed or _USUAL_CLASSES.is_accelerator(name, nested=True)
        }
        choices = [tuple(amounts)] if " or " in found[1] else [(name,) for name in amounts]
        for classes in filter(None, choices):
            is_region = bool(found[2]) or not _USUAL_CLASSES.fpgas.isdisjoint(classes)
            is_known = (
                is_placed or is_region or any(map(_USUAL_CLASSES.is_known_accelerator, classes))
            )
            yield Accelerators(classes, amounts[classes[0]], 1, is_region, found[2], is_known)


def _region_rows(record: Record, asked: Sequence[Accelerators], remark: _Remark) -> _Rows:
    if choice := record.decision.choice:
        functions = [device.function for device in choice.devices]
    else:
        functions = [wanted.function for wanted in asked for _ in range(wanted.groups)]
    return tuple((function,) for function in sorted(filter(None, functions)))


def _gpu_rows(record: Record, asked: Sequence[Accelerators], remark: _Remark) -> _Rows:
    if record.request.is_bare_metal:
        remark(_BARE_METAL)
        return ()
    for wanted in asked:
        if not wanted.is_confirmed:
            remark(_UNCONFIRMED.format(printable(" or ".join(wanted.resource_classes))))
    asked = [wanted for wanted in asked if wanted.is_confirmed]
    gpus = [wanted for wanted in asked if not wanted.is_region]
    count = sum(wanted.count for wanted in gpus)
    if count > MAX_GPUS:
        remark(_TOO_LARGE)
        return ()
    if len({wanted.resource_classes for wanted in gpus}) > 1:
        remark(_MIXED)
    if asked and not gpus:
        remark(_FPGA_AS_PLAIN)
    models = sorted({name for wanted in gpus for name in wanted.resource_classes})
    return ((str(record.request.vcpus), str(record.request.ram), str(count), OR.join(models)),)


REGIONS = Form(("function",), _region_rows)
GPUS = Form(("vcpus", "ram", "gpus", "model"), _gpu_rows, has_batches=True)
