"""One Decision, with the request that it answered. ``schema.json`` describes each field."""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Iterator

from accel_sched.model.decision import Decision, DeviceChoice

# In the report and in the metrics, a region that was asked for a function is one of these three.
WARM = "warm"
COLD = "cold"
# The region has the function, or soon will, and Cyborg programs it all the same.
RELOADED = "reloaded"

PROGRAMMINGS = "programmings"
OVERWRITES = "overwrites"


@dataclasses.dataclass(frozen=True)
class Accelerators:
    """What a server's identical request groups ask for together."""

    # Any one of these classes will do. Only an alias of Nova's PCI tracker can have several.
    resource_classes: tuple[str, ...]
    count: int
    groups: int
    is_region: bool
    function: str | None
    # Otherwise the request saw no host with the class, which may be a NIC's or a licence's.
    is_confirmed: bool = True


@dataclasses.dataclass(frozen=True)
class WholeHosts:
    """The request's candidates that still have every accelerator of a class free after it."""

    resource_class: str
    hosts: int


@dataclasses.dataclass(frozen=True)
class Place:
    """A host's value for one topology key, such as its rack."""

    key: str
    value: str | None


@dataclasses.dataclass(frozen=True)
class Span:
    """How many racks, or other domains of one topology key, a request's servers went to."""

    key: str
    # This is None if some host is in no such domain.
    count: int | None


@dataclasses.dataclass(frozen=True)
class RecordedRequest:
    # This is when the request ended, with a time zone.
    time: datetime.datetime
    seconds: float
    id: str
    global_id: str | None
    project: str | None
    flavor: str | None
    vcpus: int
    # RAM is in MiB.
    ram: int
    is_move: bool
    servers: int
    # This is empty for a plain server, and None in a record of a release that did not write it.
    accelerators: tuple[Accelerators, ...] | None = None
    whole_hosts: tuple[WholeHosts, ...] = ()
    spans: tuple[Span, ...] = ()
    is_bare_metal: bool = False


@dataclasses.dataclass(frozen=True)
class Record:
    request: RecordedRequest
    decision: Decision
    # The servers of a batch are numbered from 0.
    index: int = 0
    location: tuple[Place, ...] = ()


def counted_as(device: DeviceChoice) -> Iterator[str]:
    if device.function is not None:
        yield COLD if device.state != "warm" else RELOADED if device.programs else WARM
    if device.programs:
        yield PROGRAMMINGS
    if device.state == "overwrite":
        yield OVERWRITES
