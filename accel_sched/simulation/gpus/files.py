"""Reading a CSV of GPU hosts, and one of the servers that come to them."""

from __future__ import annotations

import decimal
import functools
import re

from accel_sched import amounts
from accel_sched.errors import BadInput
from accel_sched.model.identifiers import canonical_name
from accel_sched.simulation.clock import Clock
from accel_sched.simulation.gpus import workload
from accel_sched.simulation.gpus.workload import GpuServer, Host
from accel_sched.simulation.regions.workload import MAX_SERVERS
from accel_sched.simulation.table import Form, Table
from accel_sched.text import printable

_SIZES = ("vcpus", "ram", "gpus")
# Beside one of the other names, "model" may well be the make of the machine.
_MODEL = {"model": ("gpu_model", "gpu_type", "gpu_spec", "model")}
_LOCATION = {key: (key,) for key in workload.LEVELS}
_COUNT = {"count": ("count",)}
_BATCH = {**_COUNT, "batch": ("batch",)}
_FLEET = Form(
    _SIZES,
    "hosts",
    workload.MAX_HOSTS,
    optional={**_MODEL, **_LOCATION, **_COUNT},
    skips_totals=True,
)
_TRACE = Form(("start", "end", *_SIZES), "servers", MAX_SERVERS, optional={**_MODEL, **_BATCH})

# A host with two models has "4+2" GPUs of "A100+T4". A server may ask for "A100|H100".
AND, OR = "+", "|"
# An aggregate's metadata has the same limit.
_MAX_NAME_LENGTH = 255

_NUMBER = re.compile(r"\+?\d{1,20}([.,]\d{0,20})?(e\+?\d{1,2})?", re.ASCII | re.IGNORECASE)
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,'\u2019\s])\d{3}(\1\d{3})*")
_TWO_READINGS = re.compile(r"[1-9]\d{0,2}[.,]000")


def read_fleet(path: str) -> list[Host]:
    """The hosts are named by their order."""
    rows = [host for alike in Table(path, _FLEET).parse(_hosts) for host in alike]
    if len(rows) > workload.MAX_HOSTS:
        raise BadInput(printable(f"{path}: more than the limit of {workload.MAX_HOSTS} hosts"))
    if not any(host.gpus for host in rows):
        raise BadInput(printable(f"{path}: no host has a GPU"))
    models = workload.models_in(rows)
    if len(models) > workload.MAX_MODELS:
        raise BadInput(printable(f"{path}: more than the limit of {workload.MAX_MODELS} models"))
    return [
        host._replace(name=f"host{number}", models=host.models if models else ())
        for number, host in enumerate(rows, 1)
    ]


def read_trace(path: str) -> list[GpuServer]:
    """The servers in order of start, whatever the order of the rows. A batch stays together."""
    table = Table(path, _TRACE)
    requests = _Requests()
    table.parse(functools.partial(requests.add, table.clock()))
    return requests.servers()


class _Requests:
    """A row with a count is one request, and so are the rows that name the same batch."""

    def __init__(self) -> None:
        self._members: dict[str | int, list[GpuServer]] = {}
        self._total = 0

    def add(self, clock: Clock, count: str, batch: str, **cells: str) -> None:
        server, copies = _server(clock, **cells), _whole("count", count or "1", 1, MAX_SERVERS)
        self._total += copies
        if self._total > MAX_SERVERS:
            raise BadInput(f"more than the limit of {MAX_SERVERS} servers")
        members = self._members.setdefault(canonical_name(batch) or self._total, [])
        if members and members[0]._replace(end=server.end) != server:
            raise BadInput(
                f"the servers of batch {batch[:60]!r} are one request, "
                "so they must have the same start, size and model"
            )
        members += [server] * copies

    def servers(self) -> list[GpuServer]:
        in_order = sorted(map(sorted, self._members.values()))
        return [
            server._replace(batch=number if len(members) > 1 else 0)
            for number, members in enumerate(in_order, 1)
            for server in members
        ]


def _hosts(count: str, **cells: str) -> list[Host]:
    return [_host(**cells)] * _whole("count", count or "1", 0, workload.MAX_HOSTS)


def _host(vcpus: str, ram: str, gpus: str, model: str, rack: str, spine: str) -> Host:
    sizes = _vcpus_and_ram(vcpus, ram)
    counts = [gpus] if _NUMBER.fullmatch(gpus) else gpus.split(AND)
    names = model.split(AND) if counts[1:] else [model]
    if len(names) != len(counts) or OR in model:
        raise BadInput(
            f"gpus {gpus[:60]!r} does not suit model {model[:60]!r}; "
            f"write a host with two models as 4{AND}2 and A100{AND}T4"
        )
    models = [
        _name("model", name)
        for count, name in zip(counts, names)
        for _ in range(_gpus(count.strip()))
    ]
    total = _gpus(str(len(models)))
    return Host("", *sizes, total, tuple(models), _name("rack", rack), _name("spine", spine))


def _server(
    clock: Clock, start: str, end: str, vcpus: str, ram: str, gpus: str, model: str
) -> GpuServer:
    server = GpuServer(*clock.lifetime(start, end), *_vcpus_and_ram(vcpus, ram), _gpus(gpus))
    models = {_name("model", name) for name in model.split(OR)} - {""}
    return server._replace(models=tuple(sorted(models))) if server.gpus else server


def _name(column: str, text: str) -> str:
    """Case and spacing do not tell two names apart."""
    if len(text) > _MAX_NAME_LENGTH:
        raise BadInput(f"the {column} is longer than the limit of {_MAX_NAME_LENGTH} characters")
    return printable(" ".join(text.split()).upper())


def _vcpus_and_ram(vcpus: str, ram: str) -> tuple[int, int]:
    return (
        _whole("vcpus", vcpus, 1, workload.MAX_VCPUS),
        _whole("ram", _in_mebibytes(ram), 1, workload.MAX_RAM),
    )


def _gpus(text: str) -> int:
    return _whole("gpus", text, 0, workload.MAX_GPUS)


def _in_mebibytes(ram: str) -> str:
    if _TWO_READINGS.fullmatch(ram):
        raise BadInput(f"ram {ram} may be in thousands or have decimals; write digits alone")
    if _IN_THOUSANDS.fullmatch(ram):
        return re.sub(r"\D", "", ram)
    try:
        return str(amounts.parse_mebibytes(ram[:60])) if ram[-1:].isalpha() else ram
    except BadInput as error:
        raise BadInput(f"ram: {error}") from None


def _whole(column: str, text: str, least: int, most: int) -> int:
    if not text:
        raise BadInput(f"no {column}")
    if _NUMBER.fullmatch(text):
        number = decimal.Decimal(text.replace(",", "."))
        if least <= number <= most and number == int(number):
            return int(number)
    raise BadInput(f"{column} is {text[:60]!r}, and must be a whole number from {least} to {most}")
