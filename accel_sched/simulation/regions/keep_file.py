"""Reading a real cloud's keep file for a replay, which has neither its catalog nor its images."""

from __future__ import annotations

from collections.abc import Sequence

from accel_sched.errors import BadInput
from accel_sched.keeper import file
from accel_sched.keeper.file import KeepFile, KeptFunction
from accel_sched.model.identifiers import canonical_name
from accel_sched.model.text import printable
from accel_sched.simulation.regions.workload import Server


def read(path: str, servers: Sequence[Server], regions: int) -> KeepFile:
    """Its functions are spelled as the servers spell them, and none is pinned to an image."""
    keep = file.read(path)
    if (stated := sum(function.idle for function in keep.functions)) > regions:
        cause = f"it keeps {stated} regions idle, but --regions is {regions}"
        raise BadInput(printable(f"{path}: {cause}"))
    spellings = {canonical_name(server.function): server.function for server in servers}
    functions = (KeptFunction(spellings.get(f.name, f.name), f.idle) for f in keep.functions)
    return keep._replace(functions=tuple(functions))
