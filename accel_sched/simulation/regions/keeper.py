"""The keeper's own planner, with the steps of a load that the scheduler can see."""

from __future__ import annotations

import functools
import uuid

from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.fleet.classes import CYBORG_FPGA
from accel_sched.fleet.fleet import Fleet
from accel_sched.fleet.marks import Mark
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.keeper import planner
from accel_sched.keeper.bitstreams import Bitstreams
from accel_sched.keeper.demand import ObservedDemand
from accel_sched.keeper.file import KeepFile
from accel_sched.request.bitstreams import Library
from accel_sched.simulation.regions.computes import Computes
from accel_sched.simulation.regions.run import BackgroundLoad


class Keeper:
    """It knows nothing of the trace, only what placement shows."""

    def __init__(self, computes: Computes, keep: KeepFile, library: Library) -> None:
        self._computes = computes
        self._placement = SchedulingPlacement(computes.cloud.placement.api)
        self._keep = keep
        self._bitstreams = Bitstreams(library, keep.functions)
        self._vocabulary = Vocabulary()
        self._demand = ObservedDemand()
        self._held: set[str] = set()

    def look(self) -> None:
        function_of = self._bitstreams.library.function_of
        fleet = Fleet(self._placement.host_summaries(), self._vocabulary, function_of)
        regions = fleet.regions()
        states = [
            planner.RegionState(provider, fleet.root(provider), region, provider in self._held)
            for provider, region in regions.items()
        ]
        self._demand.observe(states, self._bitstreams)
        for load in planner.plan(self._keep, states, self._bitstreams, self._demand.servers()):
            self._start(load, regions[load.uuid].slots)

    def _start(self, load: planner.Load, slots: int) -> None:
        hold, now = str(uuid.uuid4()), self._computes.timeline.now
        self._placement.allocate(hold, {load.uuid: {CYBORG_FPGA: slots}}, "keeper", "keeper")
        generation, traits = self._placement.traits_of(load.uuid)
        self._placement.set_marks(load.uuid, generation, traits, [Mark(load.bitstream.image)])
        self._held.add(load.uuid)
        region = self._computes.cloud.name_of(load.uuid)
        started = BackgroundLoad(now, region, str(load.bitstream.name))
        self._computes.result.background_loads.append(started)
        finish = functools.partial(self._finish, started, load.uuid, hold)
        self._computes.timeline.at(now + self._computes.load_seconds, finish)

    def _finish(self, load: BackgroundLoad, provider: str, hold: str) -> None:
        self._computes.program(load.region, load.function)
        self._placement.delete_allocations(hold)
        self._held.remove(provider)
