"""Reading a CSV of GPU hosts, and one of the servers that come to them."""

import decimal
import functools
import re

from accel_sched.errors import BadInput
from accel_sched.fleet import amounts
from accel_sched.simulation.clock import Clock
from accel_sched.simulation.gpus import workload
from accel_sched.simulation.gpus.workload import Host, Server
from accel_sched.simulation.regions.workload import MAX_SERVERS
from accel_sched.simulation.table import Form, Table
from accel_sched.text import printable

_SIZES = ("vcpus", "ram", "gpus")
_FLEET = Form(_SIZES, "hosts", workload.MAX_HOSTS)
_TRACE = Form(("start", "end", *_SIZES), "servers", MAX_SERVERS)

_NUMBER = re.compile(r"\+?\d{1,20}([.,]\d{0,20})?(e\+?\d{1,2})?", re.ASCII | re.IGNORECASE)
_IN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,'\u2019\s])\d{3}(\1\d{3})*")
_TWO_READINGS = re.compile(r"[1-9]\d{0,2}[.,]000")


def read_fleet(path: str) -> list[Host]:
    """The hosts are named by their order."""
    sizes = Table(path, _FLEET).parse(_sizes)
    if not any(gpus for *_, gpus in sizes):
        raise BadInput(printable(f"{path}: no host has a GPU"))
    return [Host(f"host{number}", *size) for number, size in enumerate(sizes, 1)]


def read_trace(path: str) -> list[Server]:
    """The servers in order of start, whatever the order of the rows."""
    table = Table(path, _TRACE)
    return sorted(table.parse(functools.partial(_server, table.clock())))


def _server(clock: Clock, start: str, end: str, **sizes: str) -> Server:
    return Server(*clock.lifetime(start, end), *_sizes(**sizes))


def _sizes(vcpus: str, ram: str, gpus: str) -> tuple[int, int, int]:
    return (
        _whole("vcpus", vcpus, 1, workload.MAX_VCPUS),
        _whole("ram", _in_mebibytes(ram), 1, workload.MAX_RAM),
        _whole("gpus", gpus, 0, workload.MAX_GPUS),
    )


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
