"""The engine's result for one server. The log line, ``explain`` and the records are views of it."""

from __future__ import annotations

import dataclasses

from accel_sched.model.causes import Cause
from accel_sched.model.options import Option

# These say at which step a request ended with no host. Its true cause is in ``diagnosis``.
NO_REPLY = "no-reply"
NO_CANDIDATES = "no-candidates"
MALFORMED = "malformed-flavor"
UNSAFE = "unsafe"
FILTERED = "filtered"
CLAIMS_LOST = "claims-lost"
TOO_FEW = "too-few"
ERROR = "error"

# This filter of Nova's removes the hosts that are down.
COMPUTE_FILTER = "ComputeFilter"

CAUSES = {
    NO_REPLY: "placement gave no reply, or Nova refused the request before asking it",
    NO_CANDIDATES: "placement had no candidates",
    MALFORMED: "the flavor has an error",
    UNSAFE: "every candidate that was left was refused",
    FILTERED: "Nova's other filters removed every host",
    CLAIMS_LOST: "every claim failed",
    TOO_FEW: "not all of the request's servers fit",
    ERROR: "Nova ended the request with an error, as when placement does not answer a claim",
}


@dataclasses.dataclass(frozen=True)
class DeviceChoice:
    """What one request group gets."""

    group: str
    provider: str
    # This is warm, blank or overwrite, or free for a device that is only taken.
    state: str
    description: str
    # The names of the function asked for, and of the one that a load would replace.
    function: str | None = None
    overwrites: str | None = None
    # Whether Cyborg will call the driver's program().
    programs: bool = False


@dataclasses.dataclass(frozen=True)
class Choice:
    """One candidate on one host."""

    host: str
    # The worst that can be said of it: a device's state, or unmet, suspect, risky or unsafe.
    verdict: str
    devices: tuple[DeviceChoice, ...] = ()
    # Its obstacles, and what else counts against it.
    remarks: tuple[str, ...] = ()
    # The host's weight is None where no weigher ran, as for a lone host or a refused one.
    weight: float | None = None


@dataclasses.dataclass(frozen=True)
class Refusal:
    code: str
    reason: str
    hosts: int


@dataclasses.dataclass(frozen=True)
class Removal:
    """One of Nova's filters, by the name of its class, and how many hosts it removed."""

    filter: str
    hosts: int


@dataclasses.dataclass(frozen=True)
class Decision:
    """Where one server goes, or why it has no host."""

    server: str
    # If there is no valid host, the choice is None and there is a cause.
    choice: Choice | None
    cause: str | None = None
    runners_up: tuple[Choice, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    # Only a server without a host has these. They are in Nova's order, so the last filter removed
    # the last hosts.
    filters: tuple[Removal, ...] = ()
    # What the request asks of each accelerator, in words, and what is wrong with its keys.
    asked: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    lost_claims: int = 0
    # In shadow mode the choice is Nova's. Then this is ours, or None if we would have refused.
    shadow: bool = False
    would_choose: Choice | None = None
    # Whether the rules put ours strictly before Nova's.
    would_do_better: bool = False
    # A refused server with accelerators has this, unless it could not be worked out.
    diagnosis: Cause | None = None
    # The best option of each host, in the order in which to claim them. It is not recorded.
    ranking: tuple[Option, ...] = dataclasses.field(default=(), compare=False, repr=False)

    @property
    def last_filter(self) -> str | None:
        """Name the filter that removed the last hosts. A host that lost a claim passed them all."""
        ran_out = self.cause in (FILTERED, TOO_FEW) and not self.lost_claims
        return self.filters[-1].filter if ran_out and self.filters else None
