"""Reading a real cloud's keep file for a replay, which has neither its catalog nor its images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from accel_sched import files
from accel_sched.errors import BadInput
from accel_sched.fleet.identifiers import Ident, canonical_name, image_id
from accel_sched.keeper import file
from accel_sched.keeper.file import KeepFile, KeptFunction
from accel_sched.request.bitstreams import Bitstream, Library
from accel_sched.simulation.regions.workload import Server
from accel_sched.text import printable


def read(path: str, servers: Sequence[Server], regions: int) -> KeepFile:
    """Its functions are spelled as the servers spell them, and none is pinned to an image."""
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
