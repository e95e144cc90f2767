"""What the engine asks of the world around it: placement, Nova, pci/ and fpga/.

A port that a request can do without is a class whose methods do nothing.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Optional, Protocol

from accel_sched.model.candidates import Allocations, Candidate, Reply, Summaries, Summary
from accel_sched.model.decision import DeviceChoice
from accel_sched.model.hosts import Device, Host, HostFacts, Report
from accel_sched.model.keys import Problem
from accel_sched.model.options import Build, Option, Picks, Share
from accel_sched.model.query import CandidateQuery, Params
from accel_sched.model.request import GroupRequest
from accel_sched.model.rule import Context

# This makes Nova's own query. It gives None where placement did not answer, and has logged why.
AskNova = Callable[[], Optional[Reply]]
# For each of our weighers, the weight of each host by its uuid.
Weights = Mapping[str, Mapping[str, float]]
# Hosts in the order in which Nova would try them, with their whole weights if any weigher ran.
Weighed = dict[str, Optional[float]]


class PlacementReads(Protocol):
    """Each call raises ServiceError if it gets no usable answer."""

    def find(self, query: CandidateQuery) -> Reply: ...

    def providers_matching(self, params: Params) -> set[str]: ...


class PlacementClaims(Protocol):
    def allocations(self, consumer: str) -> Allocations: ...

    def reduce_allocations(
        self, consumer: str, reduce: Callable[[Allocations], Allocations]
    ) -> None:
        """Leave the consumer with what ``reduce`` makes of all that it holds."""


class NovaHosts(Protocol):
    """Nova's records of the hosts, its filters and its weighers. Hosts go by their uuids."""

    # Nova picks among at least this many hosts, and tries at most this many.
    subset_size: int
    max_attempts: int
    # Each of Nova's filters, in Nova's order, has the hosts that it was the one to remove.
    removed_by: dict[str, set[str]]

    def read(self, hosts: Collection[str]) -> Mapping[str, HostFacts]:
        """Leave out a host that Nova does not know, or that is in a cell that it may not use."""

    def filter(
        self, candidates: Mapping[str, list[Candidate]]
    ) -> Mapping[str, Sequence[Candidate]]:
        """Return what the filters leave. Leave out a host that fails whatever its candidates."""

    def weigh(self, hosts: Collection[Host], ours: Weights) -> Weighed: ...


class Tracker(Protocol):
    """Nova's PCI tracker and NUMA nodes, as one request meets them."""

    # Each PCI request that placement is not asked about has the classes that could serve it.
    serving: dict[str, set[str]]

    def learn(self, reports: Iterable[Report], summaries: Summaries) -> None:
        """Learn from new reports which classes of device are accelerators."""

    def site_class(self, name: str) -> str:
        """Return the class that the site gives to the devices that have this one by default."""

    def merge(self, host: Host, report: Report, summaries: Summaries) -> Host: ...

    def foresee(self, context: Context, host: Host, candidate: Candidate) -> Build: ...

    def count_room(self, context: Context, host: Host, most: int) -> int: ...

    def count_devices(self, pci_request: str, report: Report) -> int:
        """Count the report's devices that match the PCI request with this id."""

    def could_build(self, context: Context, report: Report) -> bool:
        """Say whether the report's devices and NUMA nodes would hold the server, ports aside."""

    def picks_of_move(self, context: Context, host: Host) -> Sequence[Picks]: ...

    def after_build(self, context: Context, report: Report, option: Option) -> Report: ...


class Regions:
    """FPGA regions, for a request that asks for none. fpga/scheduling.py has the real ones."""

    def read(self, summary: Summary, flat: bool) -> Any:
        """Return what a provider's regions hold, or None."""

    def as_known(self, devices: tuple[Device, ...]) -> tuple[Device, ...]:
        """Return the devices with what has been learned of them since placement's reply."""
        return devices

    def fit(self, group: GroupRequest, region: Any) -> Any:
        """Return how the region suits the group."""

    def narrow(self, context: Context) -> Sequence[str]:
        """Return traits of which a device that is ready for the server has at least one."""
        return ()

    def problems(self, hosts: Iterable[Host]) -> Sequence[Problem]:
        """Return what these hosts show to be wrong with the flavor."""
        return ()

    def confirm(self, hosts: Mapping[str, Host], best: Option | None) -> Collection[str]:
        """Check the best option's regions, or all in doubt. Return the hosts that have changed."""
        return ()

    def reserve(self, option: Option) -> bool:
        """Prepare for the option's claim. Return False if another server has come first."""
        return True

    def verify(self, option: Option) -> bool:
        """After the claim, say whether the server may stay."""
        return True

    def unreserve(self) -> None:
        """Undo the latest ``reserve``, because its claim is gone."""

    def take(self, option: Option) -> None:
        """Count the regions as holding what the server will load."""

    def describe(self, context: Context, share: Share) -> DeviceChoice:
        """Describe a share that has a fit."""
        raise NotImplementedError


class Result(enum.Enum):
    """How a claim has ended."""

    WON = enum.auto()
    # Placement's 409 does not say which provider was full, or whether any was.
    REFUSED = enum.auto()
    # Another server has reserved the device for something else.
    OUTRUN = enum.auto()
    # The server has let go, because it could not stay beside a racer that placement had admitted.
    GAVE_WAY = enum.auto()
    # Placement cannot be asked what the server holds.
    UNKNOWN = enum.auto()
    # The caller wants to know the choice, and claims nothing.
    WITHHELD = enum.auto()


class Claimant:
    """How a server is claimed, which is all that tells the cycle's users apart."""

    def claim(self, server: str, host: str, candidate: Candidate) -> Result:
        return Result.WITHHELD

    def settle(self, server: str, host: str, candidate: Candidate, result: Result) -> None:
        """Leave the server with its claim if that is won, and with no other."""


class Room(enum.Enum):
    """Whether a host can build a server as well as those that are on their way there."""

    SURE = enum.auto()
    # If the server were built before the others, it would take what one of them needs.
    IF_BUILT_LAST = enum.auto()
    NONE = enum.auto()


class Reading(NamedTuple):
    """One host, with every claim that it has but for the current server's."""

    # The amounts that are allocated of the compute node itself, by class.
    used: Mapping[str, int]
    # This many of the server's group are there or on their way, and Nova had missed some.
    members: int = 0
    has_new_members: bool = False
    # Nova's host state has other free devices, NUMA nodes or members, until ``show`` is called.
    differs: bool = False
    # This brings Nova's host state up to date, and returns our own facts likewise.
    show: Callable[[HostFacts], HostFacts] = lambda facts: facts
    room_for: Callable[[Candidate], Room] = lambda _: Room.SURE
    # These servers are on their way there, and may still give their claims back.
    undecided: frozenset[str] = frozenset()
    # The list of claims is one that an earlier request read.
    is_recalled: bool = False


class Peer(NamedTuple):
    """A member of the server's group that holds an allocation, with the name of its host."""

    server: str
    host: str
    is_decided: bool


class Racers:
    """The servers of other requests, of which a command sees none. nova/racers.py reads them.

    Each reading raises ServiceError if it gets no answer.
    """

    # The request makes real claims.
    steers = False
    # No operator has forced the host, and no reading has failed.
    may_read = False
    has_failed = False

    def unless_unreadable(self) -> contextlib.AbstractContextManager[None]:
        """Catch a failed reading, and end all reading, so that the request waits only once."""
        return contextlib.nullcontext()

    def read(self, host: str, counts_hardware: bool) -> Reading:
        """Without ``counts_hardware``, only the members of the server's group are looked into."""
        return Reading({})

    def read_ahead(
        self, hosts: Collection[str], summaries: Summaries, recalls: bool
    ) -> Iterator[tuple[str, Reading]]:
        """Read those of the hosts that have more allocated than built, if they could serve.

        With ``recalls``, a list of claims that the worker has kept may spare a call.
        """
        return iter(())

    def peers(self, most: int | None) -> Iterator[Peer]:
        """Look up the group's other members in turn, first those that are past the scheduler."""
        return iter(())

    def are_others_booting(self) -> bool:
        return False
