"""An option is one way to place a server: a host, and the devices that it would get there."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from accel_sched.model.candidates import Candidate
from accel_sched.model.hosts import Device, Host
from accel_sched.model.numa import Seating
from accel_sched.model.request import GroupRequest


class Severity(enum.IntEnum):
    # Something preferred will not come true here.
    UNMET = 1
    # The device's last use seems to have failed.
    SUSPECT = 2
    # It may disturb another server, though nothing shows that it will.
    RISKY = 3
    # Something required cannot come true here, or only by disturbing another server.
    UNSAFE = 4


class Obstacle(NamedTuple):
    """Something that counts against an option. An unsafe one refuses it."""

    severity: Severity
    # The code is stable, so that records can be counted by it.
    code: str
    reason: str
    # Several codes may come to one cause of a refusal. The engine fills this in from the rule.
    cause: str = ""
    # The server's owner is told this, if the usual sentence for the cause will not do.
    for_tenant: str = ""


def unmet(required: bool, code: str, reason: str) -> Obstacle:
    return Obstacle(Severity.UNSAFE if required else Severity.UNMET, code, reason)


class Outlook(enum.IntEnum):
    """Whether nova-compute could build a server with its PCI devices and NUMA nodes."""

    FITS = 0
    NO_ROOM = 1
    # Nova might pass the chosen devices, and then build the server with only some of them. It would
    # leave out those on other NUMA nodes, or those that the alias does not match.
    SHORT = 2
    MISMATCHED = 3


# The devices that the tracker would pick, each with the id of its request.
Picks = tuple[tuple[str, Device], ...]


class Build(NamedTuple):
    """What nova-compute is foreseen to do with a server."""

    outlook: Outlook = Outlook.FITS
    seating: Seating = ()
    picked: Picks = ()


class Share(NamedTuple):
    """What one request group gets of one accelerator."""

    group: GroupRequest
    device: Device
    amount: int
    # How an FPGA region suits the group. No other device has a fit.
    fit: Any = None

    @property
    def fitting_memory(self) -> int | None:
        """Return the least of the device's and its card's MiB that meets what can be met."""
        sizes = self.device.memory
        met = [ask.mebibytes for ask in self.group.memory if ask.mebibytes <= max(sizes, default=0)]
        return min(size for size in sizes if size >= max(met)) if met else None


class Option(NamedTuple):
    """A host and the devices that a server would get there."""

    host: Host
    shares: tuple[Share, ...]
    # A companion is listed once for each group that it serves.
    companions: tuple[Device, ...]
    candidate: Candidate
    build: Build = Build()

    @property
    def fits(self) -> list[Any]:
        return [share.fit for share in self.shares if share.fit]
