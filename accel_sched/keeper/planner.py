"""Which loads to start. It is a pure function, so ``simulate`` runs the very same one."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from accel_sched.keeper.bitstreams import Bitstreams
from accel_sched.keeper.file import KeepFile
from accel_sched.model.bitstreams import Bitstream
from accel_sched.model.regions import Region


class RegionState(NamedTuple):
    """A region that Cyborg can load. Drained ones, and those of disabled hosts, are left out."""

    uuid: str
    host: str
    # With its marks read.
    region: Region
    # Some keeper holds it. All its slots are then used, and its mark is the coming image.
    loading: bool = False
    # Its last load failed, and it is too soon to try again.
    backed_off: bool = False


class Load(NamedTuple):
    # The region's.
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
    """The most needed first. ``demand`` is by function name.

    The same input gives the same loads, so two keepers reach for the same region and one loses.
    """
    free = sorted((s for s in regions if not s.region.busy), key=lambda state: state.uuid)
    room = min(keep.max_loading - sum(state.loading for state in regions), max(len(free) - 1, 0))
    idle = [state for state in free if not state.backed_off]
    copies = collections.Counter(
        name
        for state in regions
        if state.loading or not state.region.busy
        for name in bitstreams.names_in(state.region)
    )
    stated = {function.name: function.idle for function in keep.functions}
    loads: dict[str, Load] = {}
    for name, count in stated.items():
        for state in sorted(idle, key=lambda state: bool(state.region.functions)):
            held = bitstreams.names_in(state.region)
            spare = all(copies[other] > stated.get(other, 0) for other in held)
            bitstream = bitstreams.for_region(name, state.region)
            if copies[name] < count and spare and bitstream and state.uuid not in loads:
                reason = f"{name} has {copies[name]} of {count} idle copies"
                loads[state.uuid] = Load(state.uuid, bitstream, reason)
                copies.subtract(held)
                copies[name] += 1
    for state in idle:
        if pinned := bitstreams.replacement(state.region):
            loads.setdefault(state.uuid, Load(state.uuid, pinned, "another image is pinned"))
    return list(loads.values())[: max(room, 0)]
