"""What the engine asks of placement and of Nova. It imports neither."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Optional, Protocol

from accel_sched.fleet.candidates import Allocations, Candidate, Reply, Summaries
from accel_sched.fleet.identifiers import Ident
from accel_sched.fleet.marks import Mark
from accel_sched.fleet.regions import Record, Region
from accel_sched.request.accelerators import FunctionRequest
from accel_sched.request.query import CandidateQuery, Params
from accel_sched.schedule.state import HostFacts

# This is Nova's own query. It gives None where placement did not answer, and has logged why.
AskNova = Callable[[], Optional[Reply]]
# This asks Cyborg about a region, and may raise ServiceError. It gives None for another's region.
ReadRecord = Callable[[str, Region], Optional[Record]]
# These are the weights of hosts by uuid, for each of our weighers.
Weights = Mapping[str, Mapping[str, float]]


class PlacementReads(Protocol):
    """Each call raises ServiceError if it gets no usable answer."""

    def find(self, query: CandidateQuery) -> Reply: ...

    def providers_matching(self, params: Params) -> set[str]: ...


class PlacementCalls(PlacementReads, Protocol):
    """These are for claims and marks."""

    def allocations(self, consumer: str) -> Allocations: ...

    def reduce_allocations(
        self, consumer: str, reduce: Callable[[Allocations], Allocations]
    ) -> None:
        """Leave the consumer with what ``reduce`` makes of all that it holds."""

    def usages(self, uuid: str) -> Mapping[str, int]: ...

    def traits_of(self, uuid: str) -> tuple[int, frozenset[str]]:
        """Return the provider's generation and its traits."""

    def set_marks(
        self, uuid: str, generation: int, traits: Collection[str], marks: Collection[Mark]
    ) -> bool:
        """Replace the marks among these traits. Return False if the generation is out of date."""


class TraitIndex(Protocol):
    def of_warm_regions(self, function: FunctionRequest) -> list[str]:
        """Return the stored traits of which a warm region has at least one."""

    def some_region_holds(self, functions: frozenset[Ident]) -> bool: ...


class NovaFilters(Protocol):
    """Nova's host states, with its filters. Hosts go by their uuids."""

    # This is the least number of hosts that Nova picks among.
    subset_size: int

    def load(self, hosts: Collection[str]) -> Mapping[str, HostFacts]:
        """Leave out a host that Nova does not know, or that is in a cell that it may not use."""

    def filter(
        self, candidates: Mapping[str, list[Candidate]]
    ) -> Mapping[str, Sequence[Candidate]]:
        """Return what the filters leave. Leave out a host that fails whatever its candidates."""


class NovaHosts(NovaFilters, Protocol):
    # This is the most hosts that Nova tries.
    max_attempts: int

    def weigh(self, hosts: Collection[str], ours: Weights) -> dict[str, float | None]:
        """Return the hosts in Nova's order, with their whole weights if any weigher ran."""


class Room(enum.Enum):
    """Whether a host can build a server as well as those that are on their way there."""

    SURE = enum.auto()
    # If the server were built before the others, it would take what one of them needs.
    IF_BUILT_LAST = enum.auto()
    NONE = enum.auto()


class Reading(NamedTuple):
    """One host, with every claim that it has but for the current server's."""

    # These are the amounts that are allocated of the compute node itself, by class.
    used: Mapping[str, int]
    # This many of the server's group are there or on their way, and Nova had missed some.
    members: int = 0
    has_new_members: bool = False
    # Nova's host state has other free devices, NUMA nodes or members, until ``show`` is called.
    differs: bool = False
    show: Callable[[], None] = lambda: None
    room_for: Callable[[Candidate], Room] = lambda _: Room.SURE
    # These servers are on their way there, and may still give their claims back.
    undecided: frozenset[str] = frozenset()
    # More servers are on their way than the host can build.
    is_overfull: bool = False
    # The list of claims is one that an earlier request read.
    is_recalled: bool = False


class Peer(NamedTuple):
    """A member of the server's group that holds an allocation, with the name of its host."""

    server: str
    host: str
    is_decided: bool


class Racers(Protocol):
    """The servers of other requests. Each call raises ServiceError if it gets no answer."""

    # An operator has not forced the host.
    may_choose: bool
    # The group is to be together, and had no host when the request was made.
    seeks_group: bool

    def read(self, host: str, counts_hardware: bool) -> Reading:
        """Without ``counts_hardware``, only the members of the server's group are looked into."""

    def read_ahead(
        self, hosts: Collection[str], summaries: Summaries, recalls: bool
    ) -> Iterator[tuple[str, Reading]]:
        """Read those of the hosts that have more allocated than built, if they could serve.

        With ``recalls``, a list of claims that the worker has kept may spare a call.
        """

    def show_expected(self, hosts: Collection[str]) -> list[str]:
        """Show the member that the request has found, and return its host if it is one of these."""

    def peers(self, most: int | None) -> list[Peer]:
        """Return one member that is sure of its host, or else all that hold a claim."""

    def are_others_booting(self) -> bool: ...


class Services(NamedTuple):
    placement: PlacementCalls
    traits: TraitIndex
    nova: NovaHosts
    racers: Racers
    read_record: ReadRecord
    # This gives a function that logs the template with a cause, unless that was done lately.
    warner: Callable[[str], Callable[[str], None]]
