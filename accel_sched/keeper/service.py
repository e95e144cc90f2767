"""The keeper's loop: look, end the loads that are over, and start those that the planner names."""

from __future__ import annotations

import collections
import logging
import random
import time
from collections.abc import Callable

from accel_sched.errors import Error, ServiceError
from accel_sched.fleet import regions
from accel_sched.fleet.marks import Mark
from accel_sched.inventory import drain
from accel_sched.keeper import failures, feasibility, file, planner, snapshot
from accel_sched.keeper.bitstreams import Bitstreams
from accel_sched.keeper.demand import ObservedDemand, OthersLoads
from accel_sched.keeper.failures import Backoff
from accel_sched.keeper.holds import Hold
from accel_sched.keeper.loader import Loader, Outcome, Overtaken, UnfitImage, UnfitRegion
from accel_sched.keeper.planner import Load, RegionState
from accel_sched.keeper.snapshot import Site, Snapshot
from accel_sched.request.bitstreams import Bitstream, Library
from accel_sched.text import printable

# Seconds between looks while a load is in progress, and between readings of the file and catalog.
BUSY_INTERVAL = 2.0
REREAD_INTERVAL = 60
# When more regions than one in this many fail, the fault is more likely Cyborg's or an image's.
MAX_DRAINED_ONE_IN = 4
# Tries in a row at one region.
MAX_OVERTAKEN = 5


def describe(load: Load) -> str:
    function = load.bitstream.name or load.bitstream.function.id
    return printable(f"{function} (image {load.bitstream.image}): {load.reason}")


class Keeper:
    def __init__(
        self, site: Site, path: str, read_library: Callable[[], Library], log: logging.Logger
    ) -> None:
        self._site = site
        self._path = path
        self._read_library = read_library
        self._log = log
        self._demand = ObservedDemand()
        self._others = OthersLoads()
        # By region, the consumer of the last hold that this keeper took there.
        self._own_holds: dict[str, str] = {}
        self._regions = Backoff(failures.LONGEST_REGION_WAIT)
        self._images = Backoff(failures.LONGEST_IMAGE_WAIT)
        self._image_failures: collections.Counter[str] = collections.Counter()
        self._overtaken: collections.Counter[str] = collections.Counter()
        self._stopping = False
        self.failed = False
        seen = self._read()
        # What failed before this start is tried again at once.
        self._failures = {u: failures.count_in(seen.providers[u].traits) for u in seen.regions}

    def run(self, interval: float) -> None:
        """Run until ``stop`` is called. An outage is logged once, and outlasted."""
        last_error = None
        while True:
            try:
                busy, last_error = self.step(), None
            except Error as error:
                if str(error) != last_error:
                    self._log.error("%s", error)
                busy, last_error = False, str(error)
            if self._stopping and not busy:
                return
            self._sleep(min(interval, BUSY_INTERVAL) if busy else interval)

    def run_once(self) -> None:
        """Run until nothing is held, and nothing more can be started now."""
        while self.step():
            self._sleep(BUSY_INTERVAL)

    def stop(self) -> None:
        """Start no more loads, and return when this keeper's own have ended."""
        self._stopping = True

    def step(self) -> bool:
        """True if there is more to do soon."""
        self._reread_if_due()
        seen = snapshot.take(self._site, self._library)
        if over := [hold for hold in seen.holds if hold.is_over(seen.time)]:
            for hold in over:
                self._end(seen, hold)
            seen = snapshot.take(self._site, self._library)
        self._restore_drains(seen)
        if self._stopping:
            return any(hold.consumer in self._own_holds.values() for hold in seen.holds)
        if not seen.steady:
            return True
        states, bitstreams = self._states(seen), self._bitstreams()
        self._demand.observe(states, bitstreams)
        loads = planner.plan(self._keep, states, bitstreams, self._demand.servers())
        for load in loads:
            if not self._start(seen, load, bitstreams):
                break  # The rest of the plan counted on it.
        return bool(loads or seen.holds)

    def preview(self) -> list[tuple[str, Load]]:
        """What ``run_once`` would load if every load worked, each with its region's name."""
        seen = snapshot.take(self._site, self._library)
        states, bitstreams = {s.uuid: s for s in self._states(seen)}, self._bitstreams()
        self._demand.observe(list(states.values()), bitstreams)
        for uuid, state in states.items():
            if state.loading:
                ended = state.region._replace(published=state.region.functions, used=0)
                states[uuid] = state._replace(region=ended, loading=False)
        found: dict[str, Load] = {}
        demand = self._demand.servers()
        while loads := planner.plan(self._keep, list(states.values()), bitstreams, demand):
            for load in loads:
                found[load.uuid], state = load, states[load.uuid]
                region = state.region._replace(published=frozenset({load.bitstream.function}))
                mark = frozenset({Mark(image=load.bitstream.image)})
                region = regions.with_marks(region, mark, self._library.function_of)
                states[load.uuid] = state._replace(region=region)
        return [(seen.name(uuid), load) for uuid, load in found.items()]

    def _read(self) -> Snapshot:
        self._read_at = time.monotonic()
        library = self._read_library()
        keep = file.read(self._path, library)
        seen = snapshot.take(self._site, library)
        feasibility.check(self._path, keep, Bitstreams(library, keep.functions), seen.regions)
        self._library, self._keep, self._loader = library, keep, Loader(self._site, library)
        return seen

    def _reread_if_due(self) -> None:
        if time.monotonic() - self._read_at >= REREAD_INTERVAL:
            try:
                self._read()
            except Error as error:
                self._log.warning("going on with the file and the catalog as they were: %s", error)

    def _bitstreams(self) -> Bitstreams:
        paused = self._images.waiting(time.monotonic())
        return Bitstreams(self._library, self._keep.functions, paused)

    def _states(self, seen: Snapshot) -> list[RegionState]:
        now, held = time.monotonic(), {hold.region for hold in seen.holds}
        for uuid, region in seen.regions.items():
            self._others.observe(uuid, region, uuid in held, now)
            count = failures.count_in(seen.providers[uuid].traits)
            if count > self._failures.get(uuid, 0):  # Perhaps under another keeper.
                self._regions.wait(uuid, count, now)
            self._failures[uuid] = count
        waiting = self._regions.waiting(now)
        return [
            RegionState(
                uuid,
                seen.providers[uuid].root,
                region,
                loading=uuid in held,
                backed_off=uuid in waiting,
                loaded_by_others=self._others.is_recent(uuid, now),
            )
            for uuid, region in seen.regions.items()
            # A load goes on, and counts toward max_loading, though its region be drained under it.
            if seen.in_service(uuid) or uuid in held
        ]

    def _start(self, seen: Snapshot, load: Load, bitstreams: Bitstreams) -> bool:
        name, bitstream, reason = printable(seen.name(load.uuid)), load.bitstream, load.reason
        try:
            bitstream = self._loader.first_step(seen, load.uuid, load.bitstream, bitstreams)
            self._begin(seen, load.uuid, bitstream)
        except Overtaken as error:
            self._log.debug("%s: not loaded, as %s", name, error)
            # Placement gives the same 409 for an inventory whose max_unit forbids a hold.
            self._overtaken[load.uuid] += 1
            if self._overtaken[load.uuid] >= MAX_OVERTAKEN:
                self._log.warning("%s: passed over for now, as it could not be held", name)
                self._regions.wait(load.uuid, failures.DRAIN_AFTER, time.monotonic())
        except UnfitRegion as error:
            self._fail("%s: not loaded: %s", name, error)
            self._regions.wait(load.uuid, failures.DRAIN_AFTER, time.monotonic())
        except UnfitImage as error:
            self._fail("%s: not loaded: %s", name, error)
            self._images.wait(str(bitstream.image), 1, time.monotonic())
        else:
            if bitstream != load.bitstream:
                reason = f"Cyborg would skip image {load.bitstream.image}, which is not there"
            self._log.info("%s: loading %s", name, describe(Load(load.uuid, bitstream, reason)))
            del self._overtaken[load.uuid]
            return True
        return False

    def _begin(self, seen: Snapshot, uuid: str, bitstream: Bitstream) -> None:
        image = str(bitstream.image)
        try:
            hold = self._loader.start(seen, uuid, bitstream, self._keep.max_loading)
        except ServiceError:
            # Each try takes a region from boots, for a minute if its hold is left.
            self._count_against(image)
            raise
        self._own_holds[uuid] = hold.consumer
        self._others.note_own(uuid, image)

    def _end(self, seen: Snapshot, hold: Hold) -> None:
        name, outcome = printable(seen.name(hold.region)), self._loader.end(hold)
        if outcome is None:
            return
        if outcome.failure:
            self._fail("%s: load %d in a row failed: %s", name, outcome.failures, outcome.failure)
            self._back_off(seen, hold.region, outcome)
        elif outcome.loaded:
            self._log.info("%s: loaded image %s", name, outcome.image)
            del self._image_failures[str(outcome.image)]
        else:
            self._log.warning("%s: let go of a hold that its keeper had abandoned", name)

    def _back_off(self, seen: Snapshot, uuid: str, outcome: Outcome) -> None:
        self._regions.wait(uuid, outcome.failures, time.monotonic())
        self._count_against(str(outcome.image))
        if outcome.failures < failures.DRAIN_AFTER:
            return
        traits = (seen.providers[other].traits for other in seen.regions)
        drained = sum(drain.DRAINED in some and failures.count_in(some) > 0 for some in traits)
        name = printable(seen.name(uuid))
        if drained < max(len(seen.regions) // MAX_DRAINED_ONE_IN, 1):
            if provider := drain.set_drained(self._site.placement, seen.providers[uuid], True):
                seen.providers[uuid] = provider
            self._log.error("%s: drained; once it is mended, run inventory undrain", name)
        else:
            self._log.error("%s: not drained, as too many are; is the image or Cyborg bad?", name)

    def _count_against(self, image: str) -> None:
        """One failure is put down to the region. A bad image must not spoil one after another."""
        self._image_failures[image] += 1
        if self._image_failures[image] > 1:
            self._images.wait(image, self._image_failures[image] - 1, time.monotonic())

    def _restore_drains(self, seen: Snapshot) -> None:
        for provider in filter(drain.is_lost, seen.providers.values()):
            drain.restore(self._site.placement, provider)
            name = printable(provider.name)
            self._log.warning("%s: drained again, as its inventory was rewritten", name)

    def _fail(self, message: str, *arguments: object) -> None:
        self.failed = True
        self._log.error(message, *arguments)

    def _sleep(self, seconds: float) -> None:
        """Unevenly, so that two keepers fall out of step; and a stop cuts it short."""
        until = time.monotonic() + seconds * random.uniform(0.75, 1.25)
        was_stopping = self._stopping
        while self._stopping == was_stopping and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.5))
