"""Booting and deleting a workload's servers on FPGA regions in the sandbox."""

from __future__ import annotations

import functools
import json
import pathlib
import uuid
from collections.abc import Iterable, Sequence

import fixtures

from accel_sched import sandbox
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.fleet import read_fleet, regions_in
from accel_sched.fpga.keeper import planner
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.demand import ObservedDemand
from accel_sched.fpga.keeper.file import KeepFile
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.sandbox import cyborg, hardware
from accel_sched.simulation import local_cloud
from accel_sched.simulation.local_cloud import Scheduler, Timeline
from accel_sched.simulation.regions.computes import Computes, image_of
from accel_sched.simulation.regions.run import BackgroundLoad, Comparison, Run
from accel_sched.simulation.regions.workload import REGIONS_PER_HOST, FpgaServer, Regions

STOCK = Scheduler("Stock Nova", sandbox.STOCK)
PLUGIN = Scheduler("accel-sched", sandbox.WEIGHERS)
KEPT = Scheduler("With keeper", sandbox.WEIGHERS)


def compare(
    cloud: sandbox.Sandbox,
    regions: Regions,
    servers: Sequence[FpgaServer],
    keep: KeepFile | None = None,
) -> Comparison:
    stock, plugin = (run(cloud, scheduler, regions, servers) for scheduler in (STOCK, PLUGIN))
    return Comparison(stock, plugin, run(cloud, KEPT, regions, servers, keep) if keep else None)


def run(
    cloud: sandbox.Sandbox,
    scheduler: Scheduler,
    regions: Regions,
    servers: Sequence[FpgaServer],
    keep: KeepFile | None = None,
) -> Run:
    """``servers`` are in order of start. One that is refused does not come back."""
    kept = [function.name for function in keep.functions] if keep else []
    names = sorted({*kept, *(server.function for server in servers), *filter(None, regions.loaded)})
    hosts = _fleet(regions)
    result = Run(scheduler.name, [r.name for host in hosts for r in host.children[0].children])
    timeline = Timeline()
    computes = Computes(cloud, timeline, regions, result)
    keeper = keep and Keeper(computes, keep, _library(names))
    with fixtures.TempDir() as folder, cyborg.Cyborg(list(map(image_of, names))) as api:
        catalog = pathlib.Path(folder.path, "catalog.yaml")
        catalog.write_text(_catalog_file(names))
        nova_conf = f"{scheduler.nova_conf}{api.nova_conf}[accel_sched]\ncatalog_file = {catalog}\n"
        local_cloud.begin_run(cloud, scheduler._replace(nova_conf=nova_conf), hosts)
        for server in local_cloud.with_progress(servers, scheduler.name):
            timeline.advance(server.start, keeper.look if keeper else lambda: None)
            computes.boot(server)
        # The last loads may yet disturb a server.
        timeline.advance(timeline.now + regions.load_seconds)
    return result


def _fleet(regions: Regions) -> list[sandbox.Provider]:
    hosts = []
    for number, first in enumerate(range(0, len(regions.loaded), REGIONS_PER_HOST), 1):
        name, card = f"host{number}", sandbox.Provider(f"host{number}.card")
        for n, function in enumerate(regions.loaded[first : first + REGIONS_PER_HOST]):
            traits = [sandbox.function_trait(function)] if function else []
            card.children.append(
                sandbox.Provider(f"{name}.r{n}", {CYBORG_FPGA: regions.slots}, traits)
            )
        # Nova takes equal hosts in the order of a set, so each has a MiB less than the last.
        hosts.append(sandbox.host(name, card, ram=hardware.RAM - number))
    return hosts


def _library(functions: Iterable[str]) -> Library:
    """Each function's bitstream fits every region."""
    meaning = Vocabulary().meaning
    idents = {name: meaning(sandbox.function_trait(name)).function for name in functions}
    return Library(
        Bitstream(ident, image_of(name), name) for name, ident in idents.items() if ident
    )


def _catalog_file(functions: Iterable[str]) -> str:
    """From it the scheduler learns which function each image carries."""
    entries = [{"function": sandbox.function_trait(f), "image": image_of(f)} for f in functions]
    return json.dumps({"version": 1, "bitstreams": entries})


class Keeper:
    """It knows nothing of the trace, only what placement shows."""

    def __init__(self, computes: Computes, keep: KeepFile, library: Library) -> None:
        self._computes = computes
        self._placement = RegionPlacement(computes.cloud.placement.api)
        self._keep = keep
        self._bitstreams = Bitstreams(library, keep.functions)
        self._vocabulary = Vocabulary()
        self._demand = ObservedDemand()
        self._held: set[str] = set()

    def look(self) -> None:
        function_of = self._bitstreams.library.function_of
        fleet = read_fleet(self._placement.host_summaries(), self._vocabulary, function_of)
        regions = regions_in(fleet.hosts.values())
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
