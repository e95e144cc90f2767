"""Reading a CSV of servers with their functions, and a real cloud's keep file."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from accel_sched import files
from accel_sched.errors import BadInput
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.keeper import file
from accel_sched.fpga.keeper.file import KeepFile, KeptFunction
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.identifiers import canonical_name, image_id
from accel_sched.simulation.clock import Clock
from accel_sched.simulation.regions.workload import MAX_SERVERS, FpgaServer
from accel_sched.simulation.table import Form, Table
from accel_sched.text import printable

# A flavor's key has the same limit.
MAX_NAME_LENGTH = 255

_FORM = Form(("start", "end", "function"), "servers", MAX_SERVERS, "; a GPU trace needs --fleet")


def read_trace(path: str) -> list[FpgaServer]:
    """The servers in order of start, whatever the order of the rows."""
    table = Table(path, _FORM)
    return _with_one_spelling(table.parse(functools.partial(_server, table.clock())))


def _server(clock: Clock, start: str, end: str, function: str) -> FpgaServer:
    if not function:
        raise BadInput("no function")
    if len(function) > MAX_NAME_LENGTH:
        raise BadInput(f"the function is longer than the limit of {MAX_NAME_LENGTH} characters")
    return FpgaServer(*clock.lifetime(start, end), function)


def _with_one_spelling(servers: list[FpgaServer]) -> list[FpgaServer]:
    """Where the scheduler would take several spellings for one function, use the earliest."""
    vocabulary = Vocabulary()

    def meaning(text: str) -> str:
        function = vocabulary.typed_function(text)
        return function.id if function else canonical_name(text)

    spellings: dict[str, str] = {}
    return [
        FpgaServer(start, end, spellings.setdefault(meaning(function), function))
        for start, end, function in sorted(servers)
    ]


def read_keep_file(path: str, servers: Sequence[FpgaServer], regions: int) -> KeepFile:
    """A replay has neither the cloud's catalog nor its images, so no function is pinned.

    The functions are spelled as the servers spell them.
    """
    keep = file.read(path, Library(_presumed_bitstreams(path)))
    if (stated := sum(function.idle for function in keep.functions)) > regions:
        cause = f"it keeps {stated} regions idle, but --regions is {regions}"
        raise BadInput(printable(f"{path}: {cause}"))
    spellings = {canonical_name(server.function): server.function for server in servers}
    functions = (KeptFunction(spellings.get(f.name, f.name), f.idle) for f in keep.functions)
    return keep._replace(functions=tuple(functions))


def _presumed_bitstreams(path: str) -> Iterator[Bitstream]:
    """A catalog that has every name and image of the file."""
    document = files.read_yaml(path, file.MAX_MEBIBYTES)
    document.check(file.SCHEMA)
    for entry in document["functions"]:
        name = canonical_name(str(entry["name"].value))
        pinned = (image_id(str(item.value)) for item in entry["image"].one_or_many())
        for image in (f"image of {name}", *pinned):
            yield Bitstream(Ident(name), image, name)
