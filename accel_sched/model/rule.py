"""What a rule is, and what it may see: a context, and one option at a time."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from accel_sched.model import causes
from accel_sched.model.classes import ResourceClasses, is_memory
from accel_sched.model.fragmentation import PackingCosts, Shape
from accel_sched.model.groups import Group
from accel_sched.model.hosts import Host
from accel_sched.model.locations import Topology
from accel_sched.model.options import Obstacle, Option, Severity, unmet
from accel_sched.model.pool_use import Room, Wholeness
from accel_sched.model.pools import Pool
from accel_sched.model.request import (
    AFFINITY,
    GroupRequest,
    Request,
)

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# Nova sees the rules through these weighers. Each has an option <name>_weight_multiplier.
FUNCTION, SCARCITY, PACKING = "function", "scarcity", "packing"
# Room for a server group is counted this far, since a project may have a quota of its own.
LARGEST_GROUP = 64


@dataclasses.dataclass(frozen=True)
class Context:
    """The request as the rules see it. It is the same for every host."""

    request: Request
    # The request's groups, without the custom classes that the hosts show to be no accelerators.
    groups: Sequence[GroupRequest]
    shape: Shape
    # The classes that the server asks for, or that its PCI requests match.
    classes: frozenset[str]
    # The classes of the devices that the hosts on offer have.
    accelerator_classes: frozenset[str]
    companion_classes: frozenset[str]
    # The pools that the hosts on offer are in.
    pools: tuple[Pool, ...]
    roles: ResourceClasses
    topology: Topology
    is_first_server: bool
    packing: PackingCosts
    # Counts how many such servers a host could take safely, up to a limit.
    room: Callable[[Host, int], int] = dataclasses.field(compare=False)
    # Yields a provider, and then each one above it up to the compute node.
    lineage: Callable[[str], Iterable[str]] = dataclasses.field(compare=False)
    # What each FleetRule's survey has returned.
    findings: Mapping[Rule, Any] = dataclasses.field(compare=False)

    def group(self, suffix: str) -> GroupRequest | None:
        return next((group for group in self.groups if group.suffix == suffix), None)

    @functools.cached_property
    def amount(self) -> int:
        """Count one server's accelerators. A port's are left out, as no flavor shows those."""
        own = (group for group in self.groups if not Group(group.suffix).port)
        return sum(1 if group.tracked else sum(n for _, n in group.amounts) for group in own)

    @functools.cached_property
    def required_levels(self) -> list[int]:
        """Return the levels of the topology, such as the rack, that the servers must share."""
        return self.topology.levels_of(self.request.accelerators.required_units)

    # The rules and the engine share these questions about the request.

    def asks_for_accelerators(self) -> bool:
        return bool(self.groups)

    def asks_tracker(self) -> bool:
        return any(group.tracked for group in self.groups)

    def asks_for_companions(self) -> bool:
        return not self.classes.isdisjoint(self.companion_classes)

    def asks_for_memory(self) -> bool:
        claims_memory = any(map(is_memory, self.request.accelerators.classes))
        return any(group.memory or claims_memory for group in self.groups)

    def picks_several_devices(self) -> bool:
        """Under the PCI tracker the scheduler picks only the host, and nova-compute the devices."""
        return sum(not group.tracked for group in self.groups) > 1

    def picks_companions(self) -> bool:
        return self.asks_for_companions() and any(not group.tracked for group in self.groups)

    def keeps_devices_together(self) -> bool:
        is_asked = any(asked.is_about_devices for asked in self.request.accelerators.together)
        return is_asked and bool(self.groups) and not self.asks_tracker()

    def has_soft_policy(self) -> bool:
        return self.request.server_group.is_soft and bool(self.accelerator_classes)

    def starts_affinity_group(self) -> bool:
        group = self.request.server_group
        is_first = group.policy == AFFINITY and self.is_first_server and not group.hosts
        return is_first and bool(self.accelerator_classes)

    def has_racks(self) -> bool:
        return bool(self.groups and self.topology)

    def requires_rack(self) -> bool:
        return bool(self.groups and self.required_levels)

    def shares_rack(self) -> bool:
        """Say whether the server has others to stay near: a batch, a group, or its old self."""
        request = self.request
        has_company = len(request.servers) > 1 or request.server_group.exists or request.peer_hosts
        return bool(has_company) and (self.has_racks() or self.requires_rack())


class Score(NamedTuple):
    # The lowest cost is the best.
    cost: float = 0
    # The log, ``explain`` and ``why`` show the reason, after the severity if there is one.
    reason: str = ""
    severity: Severity | None = None


NO_COST = Score()


class Rule:
    """One reason to refuse an option, or to prefer one. A rule keeps no state."""

    # After a lost race, costs this near count as equal, so that the racers spread out.
    slack = 0.0
    # This is the code for a server that the rule leaves no host. By default it is the obstacle's.
    cause = ""

    @property
    def may_refuse(self) -> bool:
        return type(self).refuses is not Rule.refuses

    def applies(self, context: Context, /) -> bool:
        """Say whether the rule has anything to say. If not, it costs the request no time."""
        return context.asks_for_accelerators()

    def refuses(self, context: Context, option: Option) -> Obstacle | None:
        return None

    def score(self, context: Context, option: Option) -> Score:
        return NO_COST

    def key(self, host: Host) -> Hashable | None:
        """Return all that the rule reads of a host beside ``host.hardware``, to save time.

        Hosts with equal hardware and keys are judged once. With None, each is judged by itself.
        """
        return None

    def gap(self, better: float, worse: float) -> float:
        """Return how far ahead the better cost is, in leads of the rule's tier."""
        return 1


class HardwareRule(Rule):
    """A rule that reads nothing of a host but ``host.hardware``."""

    def key(self, host: Host) -> Hashable:
        return ()


class ObstacleRule(Rule):
    """A rule that refuses an option with an unsafe obstacle, and counts the lesser ones."""

    def obstacles(self, context: Context, option: Option) -> Iterable[Obstacle]:
        raise NotImplementedError

    def refuses(self, context: Context, option: Option) -> Obstacle | None:
        obstacles = self.obstacles(context, option)
        return next((found for found in obstacles if found.severity is Severity.UNSAFE), None)

    def score(self, context: Context, option: Option) -> Score:
        obstacles = self.obstacles(context, option)
        lesser = [found for found in obstacles if found.severity < Severity.UNSAFE]
        if not lesser:
            return NO_COST
        reasons = dict.fromkeys(obstacle.reason for obstacle in lesser)
        return Score(len(lesser), ", and ".join(reasons), max(lesser).severity)


class FleetView(Protocol):
    """The hosts that placement would offer for the next server, as they are now."""

    @property
    def hosts(self) -> Collection[Host]: ...

    @property
    def placed(self) -> Sequence[Host]:
        """Return the host of each earlier server of the batch."""

    @property
    def rooms(self) -> Mapping[Pool, Room]:
        """Return what is left in each pool that concerns a rule, on all of its hosts."""

    def is_usable(self, host: Host) -> bool:
        """Return False once Nova's filters or lost claims have ruled the host out."""

    def tally(self, count: Callable[[Context, Host], Iterable[K]]) -> collections.Counter[K]:
        """Count what a function yields for each host. It is asked again only if a host changes."""


class FleetRule(Rule, Generic[T]):
    """A rule whose verdict on one host depends on the others."""

    def survey(self, context: Context, fleet: FleetView) -> T:
        """Sum up the fleet. Whenever the result changes, every option is judged again."""
        raise NotImplementedError

    def findings(self, context: Context) -> T:
        """Return the result of the latest survey."""
        surveyed: T = context.findings[self]
        return surveyed


class Bar(NamedTuple):
    """Why a pool takes no such server now."""

    cause: str
    reason: str
    for_tenant: str = ""
    # It holds only for the hosts that are at least this whole.
    wholeness: Wholeness = Wholeness.BROKEN


_Bars = Mapping[Pool, tuple[Obstacle, Wholeness]]


class PoolRule(ObstacleRule, FleetRule[_Bars]):
    """One of a pool's keys. The engine verifies it after the claim, and for the alternates.

    A server that no key may refuse still goes elsewhere if it can.
    """

    def concerns(self, context: Context, pool: Pool) -> bool:
        """Say whether the key could ever stop the server. If none could, the pool is not read."""
        raise NotImplementedError

    def bar(self, context: Context, pool: Pool, room: Room) -> Bar | None:
        """Return why the pool refuses the server, or None.

        Less room must never lift a bar, because the engine tests only the best and the worst case.
        """
        raise NotImplementedError

    def spares(self, context: Context, host: Host) -> bool:
        """Say whether the server may have this host in spite of any bar."""
        return False

    def applies(self, context: Context) -> bool:
        return any(self.concerns(context, pool) for pool in context.pools)

    def key(self, host: Host) -> Hashable | None:
        """A rule that spares some hosts may go by anything, so it must give a key of its own."""
        return (host.pools, host.wholeness) if type(self).spares is PoolRule.spares else None

    def verdict(self, context: Context, pool: Pool, room: Room) -> Bar | None:
        if not self.concerns(context, pool):
            return None
        if room.failure:
            reason = f"the use of the pool {pool.name} could not be read: {room.failure}"
            return Bar(causes.POOL_UNREAD, reason)
        return self.bar(context, pool, room)

    def survey(self, context: Context, fleet: FleetView) -> _Bars:
        return self._bars(context, fleet.rooms)

    def obstacles(self, context: Context, option: Option) -> Iterable[Obstacle]:
        return self._against(context, option.host, self.findings(context))

    def refusal_in(
        self, context: Context, host: Host, rooms: Mapping[Pool, Room]
    ) -> Obstacle | None:
        obstacles = self._against(context, host, self._bars(context, rooms))
        return next((found for found in obstacles if found.severity is Severity.UNSAFE), None)

    def _bars(self, context: Context, rooms: Mapping[Pool, Room]) -> _Bars:
        bars = {}
        for pool, room in rooms.items():
            if bar := self.verdict(context, pool, room):
                obstacle = unmet(not room.is_excused, bar.cause, bar.reason)
                bars[pool] = obstacle._replace(for_tenant=bar.for_tenant), bar.wholeness
        return bars

    def _against(self, context: Context, host: Host, bars: _Bars) -> list[Obstacle]:
        own = (bars[pool] for pool in host.pools if pool in bars)
        found = [obstacle for obstacle, least in own if host.wholeness >= least]
        return [] if found and self.spares(context, host) else found


class Tier(enum.Enum):
    """A band of the order. It says through which weigher Nova sees its rules, and how strongly."""

    # No weigher of Nova's may outweigh these rules.
    SAFETY = 1, "function", 1.0
    SERVER_GROUP = 2, "function", 1.0
    READINESS = 3, "function", 1.0
    FIT = 4, "function", 0.5
    LOSS = 5, "function", 0.2
    LOCALITY = 6, "packing", 0.5
    PACKING = 7, "packing", 0.5
    # At the default multiplier this beats Nova's six weighers together.
    SCARCITY = 8, "scarcity", 0.7
    # These rules only pick among the devices of one host.
    WITHIN_HOST = 9, None, 0.0

    def __init__(self, _place: int, weigher: str | None, lead: float) -> None:
        self.weigher = weigher
        # The least that the best host leads the next by, in units of the weigher's multiplier.
        self.lead = lead


Order = Mapping[Tier, Sequence[Rule]]
