"""How far the fleet is from the keep file, for the log and the metrics."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.file import KeepFile
from accel_sched.fpga.keeper.planner import RegionState
from accel_sched.fpga.regions import Fault, Region, doubt_about

# A load that is abandoned was let go before its bind began.
LOADED, FAILED, ABANDONED = "loaded", "failed", "abandoned"
_FAULTS = (Fault.FAILED, Fault.MISREAD, Fault.LOST, Fault.UNSETTLED)


class Rollout(NamedTuple):
    """The regions of one function that has pinned images."""

    pinned: int = 0
    # These have another image of the function.
    idle: int = 0
    busy: int = 0
    # These are held, and will have a pinned image.
    loading: int = 0


@dataclasses.dataclass
class Progress:
    """Another thread reads it, so no mapping changes its keys once it is here."""

    loads: dict[str, int] = dataclasses.field(
        default_factory=lambda: dict.fromkeys([LOADED, FAILED, ABANDONED], 0)
    )
    # The keys of both are function names.
    shortfall: Mapping[str, int] = dataclasses.field(default_factory=dict)
    rollouts: Mapping[str, Rollout] = dataclasses.field(default_factory=dict)
    faults: Mapping[Fault, int] = dataclasses.field(default_factory=dict)
    # This is when a look last ended without an error, in seconds since the epoch.
    heartbeat: float = 0


def shortfall(
    keep: KeepFile, states: Iterable[RegionState], bitstreams: Bitstreams
) -> dict[str, int]:
    """Count the idle copies that are missing. One that is still loading serves no boot."""
    ready = (s.region for s in states if not (s.region.busy or doubt_about(s.region)))
    copies = collections.Counter(name for region in ready for name in bitstreams.names_in(region))
    return {kept.name: max(kept.idle - copies[kept.name], 0) for kept in keep.functions}


def rollouts(
    keep: KeepFile, states: Iterable[RegionState], bitstreams: Bitstreams
) -> dict[str, Rollout]:
    """A region that no pinned image fits keeps what it has, and so is in no rollout."""
    counts = {kept.name: collections.Counter[str]() for kept in keep.functions if kept.images}
    for state in states:
        for name in bitstreams.names_in(state.region) & counts.keys():
            if bitstreams.is_outdated(name, state.region):
                counts[name]["busy" if state.region.busy else "idle"] += 1
            elif state.region.images & bitstreams.pinned:
                counts[name]["loading" if state.loading else "pinned"] += 1
    return {name: Rollout(**count) for name, count in counts.items()}


def faults(regions: Sequence[Region]) -> dict[Fault, int]:
    """An idle region that has lost its image has no fault for the scheduler, but counts here."""
    found = [region.fault or Fault.LOST for region in regions if doubt_about(region)]
    return {fault: found.count(fault) for fault in _FAULTS}


class RolloutNews:
    def __init__(self) -> None:
        self._under_way: dict[str, Rollout] = {}

    def lines(self, now: Mapping[str, Rollout]) -> Iterator[str]:
        """Yield a line for each rollout that has begun, moved on or finished since last time."""
        before, self._under_way = self._under_way, {}
        for name, rollout in now.items():
            # A new copy is loading too, but that alone begins no rollout.
            if rollout.idle or rollout.busy or (rollout.loading and name in before):
                self._under_way[name] = rollout
                if rollout != before.get(name):
                    yield (
                        f"{name}: rollout: {rollout.pinned} with a pinned image, {rollout.loading} "
                        f"loading; {rollout.idle} idle and {rollout.busy} busy regions remain"
                    )
            elif name in before:
                yield f"{name}: rollout finished: {rollout.pinned} with a pinned image"
