"""Which loads to start. It is a pure function, so ``simulate`` runs the very same one."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from accel_sched.fpga.bitstreams import Bitstream
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.file import KeepFile
from accel_sched.fpga.regions import Region, doubt_about

# By how much a new copy must be worth more than the one that it replaces. Below this, chance
# alone would have two functions take a region from each other in turn.
CLEAR_GAIN = 0.25
# A load for demand leaves this many idle regions of each type to boots.
RESERVE = 2

# This is in lifetimes. A later need counts for less, since the region can be loaded then.
HORIZON = 0.5


class RegionState(NamedTuple):
    """A region that Cyborg can load. Drained ones, and those of unusable hosts, are left out."""

    uuid: str
    host: str
    # It has been judged by Cyborg's record.
    region: Region
    # Some keeper holds it. All its slots are then used, and its mark is the coming image.
    loading: bool = False
    # It is too soon to load it, as after a failure.
    backed_off: bool = False
    # Another keeper loaded it recently, so do not overwrite it for demand.
    loaded_by_others: bool = False
    # A repair had to load another image first, and this one is still to follow.
    owed: str | None = None


class Load(NamedTuple):
    # This is the region's uuid.
    uuid: str
    bitstream: Bitstream
    # For the log, such as "gzip has 1 of 2 idle copies".
    reason: str


def plan(
    keep: KeepFile,
    regions: Sequence[RegionState],
    bitstreams: Bitstreams,
    demand: Mapping[str, float],
) -> list[Load]:
    """The most needed first. ``demand`` has the servers that run on average, by function name.

    The same input gives the same loads, so two keepers reach for the same region and one loses.
    """
    planner = _Planner(keep, regions, bitstreams, demand)
    room = keep.max_loading - sum(state.loading for state in regions)
    loads: list[Load] = []
    while len(loads) < room and (load := planner.next_load()):
        planner.start(load)
        loads.append(load)
    return loads


class _Planner:
    """The fleet as it will be once the loads so far have ended."""

    def __init__(
        self,
        keep: KeepFile,
        regions: Sequence[RegionState],
        bitstreams: Bitstreams,
        demand: Mapping[str, float],
    ) -> None:
        self._bitstreams = bitstreams
        self._names_in = functools.cache(bitstreams.names_in)
        self._worth_of_slots = functools.cache(worth_of_slots)
        self._stated = {function.name: function.idle for function in keep.functions}
        self._demand = demand
        self._follows_demand = keep.follow_demand
        # Both have regions that may be loaded, by uuid. Those in doubt count for nothing else.
        self._idle: dict[str, RegionState] = {}
        self._in_doubt: dict[str, RegionState] = {}
        # Each by function name. Copies are whole regions, idle or loading.
        self._copies: collections.Counter[str] = collections.Counter()
        self._loading: collections.Counter[str] = collections.Counter()
        self._free_slots: collections.Counter[str] = collections.Counter()
        self._running: collections.Counter[str] = collections.Counter()
        # By host and function name.
        self._copies_on: collections.Counter[tuple[str, str]] = collections.Counter()
        for state in sorted(regions, key=lambda state: state.uuid):
            is_sound = not doubt_about(state.region)
            if is_sound:
                self._count(state, self._names_in(state.region), 1)
            if state.region.busy and state.region.shared and not state.loading:
                self._make_way_for_rollout(state.region)
            if not (state.region.busy or state.loading or state.backed_off):
                (self._idle if is_sound else self._in_doubt)[state.uuid] = state

    def next_load(self) -> Load | None:
        # The last idle region is left to boots, whatever the file says.
        if len(self._idle) <= 1:
            return self._for_repair()
        # Repairs come first, so that a bad image is tried again where it has already done its harm.
        return (
            self._for_owed_image()
            or self._for_repair()
            or self._for_stated_copy()
            or self._for_pin()
            or self._for_demand()
        )

    def start(self, load: Load) -> None:
        if state := self._idle.pop(load.uuid, None):
            self._count(state, self._names_in(state.region), -1)
        else:
            state = self._in_doubt.pop(load.uuid)
        name = self._bitstreams.name_of(load.bitstream.function)
        self._count(state._replace(loading=True), [name], 1)

    def _for_owed_image(self) -> Load | None:
        for state in self._spare():
            if bitstream := self._bitstreams.again(state.owed, state.region):
                return Load(state.uuid, bitstream, "Cyborg will no longer skip it")
        return None

    def _for_repair(self) -> Load | None:
        short = self._short()
        for state in self._in_doubt.values():
            if bitstream := self._bitstreams.for_repair(state.region, short):
                reason = f"a repair, as {doubt_about(state.region)}"
                return Load(state.uuid, bitstream, reason)
        return None

    def _for_stated_copy(self) -> Load | None:
        for name in self._short():
            reason = f"{name} has {self._copies[name]} of {self._stated[name]} idle copies"
            if load := self._into_cheapest(name, self._spare(), reason):
                return load
        return None

    def _for_pin(self) -> Load | None:
        for state in self._idle.values():
            if not (pinned := self._bitstreams.replacement(state.region)):
                continue
            name = self._bitstreams.name_of(pinned.function)
            # A flavor that names the function finds no host while its only copy is held.
            is_only_copy = self._copies[name] - self._loading[name] == 1
            if is_only_copy and self._loading[name]:
                continue
            if is_only_copy and self._stated.get(name):
                reason = f"{name} needs a copy of its pinned image before its only one is replaced"
                if stand_in := self._into_cheapest(name, self._spare(), reason):
                    return stand_in
            return Load(state.uuid, pinned, f"another image of {name} is pinned")
        return None

    def _for_demand(self) -> Load | None:
        if not self._follows_demand:
            return None
        idle_of_type = collections.Counter(state.region.types for state in self._idle.values())
        spare = [
            state
            for state in self._spare()
            if idle_of_type[state.region.types] > RESERVE and not state.loaded_by_others
        ]
        best, best_gain = None, CLEAR_GAIN
        # Regions that are alike are judged once.
        for region in dict.fromkeys(state.region for state in spare):
            loss = self._loss(region)
            for name in sorted(self._demand.keys() - self._names_in(region)):
                gain = self._worth(name, self._free_slots[name], region.slots) - loss
                if gain > best_gain and self._bitstreams.for_region(name, region):
                    best, best_gain = (name, region), gain
        if not best:
            return None
        name, region = best
        reason = (
            f"{name} has {self._demand[name]:.1f} servers on average, {self._running[name]} now, "
            f"and room for {self._free_slots[name]} more"
        )
        return self._into_cheapest(name, (s for s in spare if s.region == region), reason)

    def _make_way_for_rollout(self, region: Region) -> None:
        """With no copy to go to, new servers would join the old image, and it would never drain."""
        for name in self._names_in(region):
            if self._bitstreams.is_outdated(name, region):
                self._stated[name] = max(self._stated.get(name, 0), 1)

    def _short(self) -> list[str]:
        """The function with the fewest copies leads, so that each gets one before any gets two."""
        short = (name for name, count in self._stated.items() if self._copies[name] < count)
        return sorted(short, key=lambda name: self._copies[name])

    def _spare(self) -> Iterator[RegionState]:
        """The idle regions that hold no stated copy."""
        for state in self._idle.values():
            names = self._names_in(state.region)
            if all(self._copies[name] > self._stated.get(name, 0) for name in names):
                yield state

    def _into_cheapest(self, name: str, states: Iterable[RegionState], reason: str) -> Load | None:
        """Among equals, prefer a host with few copies, since it may be too full to use them."""
        idle_of_type = collections.Counter(state.region.types for state in self._idle.values())

        def cost(state: RegionState) -> tuple[float, ...]:
            names = self._names_in(state.region)
            fewest_copies = min((self._copies[held] for held in names), default=math.inf)
            is_last = idle_of_type[state.region.types] == 1
            here = self._copies_on[state.host, name]
            return is_last, bool(names), self._loss(state.region), -fewest_copies, here

        others = (state for state in states if name not in self._names_in(state.region))
        for state in sorted(others, key=cost):
            if bitstream := self._bitstreams.for_region(name, state.region):
                return Load(state.uuid, bitstream, reason)
        return None

    def _loss(self, region: Region) -> float:
        return sum(
            self._worth(name, self._free_slots[name] - region.slots, region.slots)
            for name in sorted(self._names_in(region))
        )

    def _worth(self, name: str, free: int, slots: int) -> float:
        return self._worth_of_slots(self._demand.get(name, 0.0), self._running[name], free, slots)

    def _count(self, state: RegionState, names: Iterable[str], sign: int) -> None:
        used = 0 if state.loading else state.region.used
        for name in names:
            self._running[name] += sign * used
            self._free_slots[name] += sign * max(state.region.slots - used, 0)
            self._loading[name] += sign * state.loading
            if not used:
                self._copies[name] += sign
                self._copies_on[state.host, name] += sign


def worth_of_slots(average: float, running: int, free: int, slots: int) -> float:
    """Return the chance that a server will soon need one of ``slots`` more free slots.

    ``average`` is the number of the function's servers that run on average. Servers come at random,
    and each that ends leaves a warm slot behind. So the nth free slot is needed only if the servers
    grow by n. Time is counted in a server's mean lifetime, in which as many servers come as run on
    average, so no rate has to be measured.
    """
    chance, total, rise = 1.0, 0.0, 0.0
    for servers in range(running + free + slots):
        # This is the chance of reaching one more server in time, perhaps by way of fewer.
        rise = average / (average + servers * (1 - rise) + 1 / HORIZON)
        if servers >= running:
            chance *= rise
        if servers >= running + free:
            total += chance
    return total / slots
