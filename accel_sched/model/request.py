"""What a request asks for: its accelerators, its servers' size, and where they may go."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from accel_sched.model import numa
from accel_sched.model.fragmentation import Shape
from accel_sched.model.groups import Group
from accel_sched.model.keys import Problem, Together
from accel_sched.model.locations import Domain
from accel_sched.model.models import Ask, Traits

AFFINITY, ANTI_AFFINITY = "affinity", "anti-affinity"
SOFT_AFFINITY, SOFT_ANTI_AFFINITY = "soft-affinity", "soft-anti-affinity"
# Placement itself is overwhelmed by a dozen groups on one host.
MAX_ACCELERATOR_GROUPS = 64


@dataclasses.dataclass(frozen=True)
class MemoryRequest:
    mebibytes: int
    required: bool
    # Cyborg's drivers report no memory, and their profiles must keep working.
    unreported_passes: bool


@dataclasses.dataclass(frozen=True)
class GroupRequest:
    """One request group that asks for an accelerator."""

    suffix: str
    # Each accelerator class with its amount, sorted.
    amounts: tuple[tuple[str, int], ...]
    # What an FPGA is to hold. Outside fpga/, only its ``label`` and ``required`` are read.
    function: Any = None
    memory: tuple[MemoryRequest, ...] = ()
    # Only Nova's PCI tracker is asked for the device, under this id, so nova-compute will pick it.
    tracked: str | None = None
    # The traits by which it tells models of one class apart.
    traits: Traits = dataclasses.field(default_factory=Traits)

    @property
    def classes(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.amounts)

    @property
    def asks(self) -> list[Ask]:
        return [Ask(name, amount, self.traits) for name, amount in self.amounts]


@dataclasses.dataclass
class AcceleratorRequest:
    """What a flavor and its device profiles ask of accelerators, with every key resolved."""

    groups: Sequence[GroupRequest] = ()
    # Every resource class of every group.
    classes: frozenset[str] = frozenset()
    problems: list[Problem] = dataclasses.field(default_factory=list)
    # Flavor keys that gave way to the device profile.
    overruled: list[Problem] = dataclasses.field(default_factory=list)
    together: tuple[Together, ...] = ()
    # All of Nova's groups, those without an accelerator too.
    all_groups: Sequence[Group] = ()

    @property
    def required_units(self) -> set[str]:
        """Return what the flavor requires to be shared: a link, a card, a rack or the like."""
        return {asked.unit for asked in self.together if asked.required}


class PciRequest(NamedTuple):
    """The devices of one alias or one SR-IOV port."""

    id: str
    devices: int
    numa_policy: str = numa.LEGACY
    # Placement is not asked for these devices, so they come from Nova's PCI tracker alone.
    is_tracked: bool = True
    is_port: bool = False
    alias: str = ""

    def owns(self, suffix: str) -> bool:
        """Say whether a request group is one of its own, which Nova names <id>-0, <id>-1..."""
        return suffix.rpartition("-")[0] == self.id


class ServerGroup(NamedTuple):
    policy: str | None = None
    # The names of the hosts that have members.
    hosts: tuple[str, ...] = ()
    # The site's quota limits the members. This default is Nova's.
    max_members: int = 10
    # A group exists even where the site has turned its soft policy off.
    exists: bool = False
    # The rule max_server_per_host of an anti-affinity group.
    max_per_host: int = 1

    @property
    def is_soft(self) -> bool:
        return self.policy in (SOFT_AFFINITY, SOFT_ANTI_AFFINITY)


@dataclasses.dataclass(frozen=True)
class Request:
    """One call of Nova's scheduler, for one server or for a batch of identical ones."""

    accelerators: AcceleratorRequest
    # Each server's RAM, CPUs and NUMA cells.
    size: Shape
    servers: Sequence[str] = ("1",)
    pci_requests: Sequence[PciRequest] = ()
    server_group: ServerGroup = dataclasses.field(default_factory=ServerGroup)
    # Each scheduler hint has a list of values, as in Nova.
    hints: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    extra_specs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    image_properties: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    project: str | None = None
    availability_zone: str | None = None
    is_move: bool = False
    # On a resize or an evacuation, nova-compute picks the PCI devices again, whatever was claimed.
    compute_repicks: bool = False
    # The names of the hosts whose rack the servers are to share.
    peer_hosts: Sequence[str] = ()
    # An earlier try at this batch found these domains too small.
    too_small: frozenset[Domain] = frozenset()
    # A sort key for hosts and devices that tie. The scheduler's differs for each request.
    tie_break: Callable[[str], Any] = str

    def pci_request(self, suffix: str) -> PciRequest | None:
        """Return the PCI request that made this request group, if one did."""
        return next((request for request in self.pci_requests if request.owns(suffix)), None)


def shapes_of(size: Shape, groups: Sequence[GroupRequest]) -> list[Shape]:
    """Return a server's shape once for each model that an alias of the tracker accepts.

    A group for the tracker takes any one of its classes, and any other group takes them all.
    """
    shapes = []
    for model in range(max((len(group.amounts) for group in groups if group.tracked), default=1)):
        devices = [
            ask
            for group in groups
            for ask in ([group.asks[model % len(group.amounts)]] if group.tracked else group.asks)
        ]
        shapes.append(size._replace(devices=tuple(sorted(devices))))
    return shapes
