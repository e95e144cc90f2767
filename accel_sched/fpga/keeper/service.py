"""The keeper's loop: look, end the loads that are over, and start those that the planner names."""

from __future__ import annotations

import collections
import logging
import random
import time
from collections.abc import Callable, Container

from accel_sched.drains import drain
from accel_sched.errors import Error, ServiceError
from accel_sched.fpga import failures, regions
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.keeper import feasibility, file, planner, progress, snapshot
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.demand import ObservedDemand, OthersLoads
from accel_sched.fpga.keeper.holds import Hold
from accel_sched.fpga.keeper.hosts import DeadHosts
from accel_sched.fpga.keeper.loader import Loader, Outcome, Overtaken, UnfitImage, UnfitRegion
from accel_sched.fpga.keeper.planner import Load, RegionState
from accel_sched.fpga.keeper.snapshot import Site, Snapshot
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.regions import Fault, Region
from accel_sched.text import printable

# Seconds between looks while a load is in progress, and between readings of the file and catalog.
BUSY_INTERVAL = 2.0
REREAD_INTERVAL = 60
# When more regions than one in this many fail, the fault is more likely Cyborg's or an image's.
MAX_DRAINED_ONE_IN = 4
# Tries in a row at one region.
MAX_OVERTAKEN = 5
# A region looks unsettled between a scheduler's mark and its claim, and while Cyborg finishes the
# load of a server that was deleted. So it is repaired only after this many seconds without change.
UNSETTLED_FOR = 60
# A region is drained after this many failed loads in a row.
DRAIN_AFTER = 3
# A region or an image is left alone for this many seconds after a failed load, and each further
# failure doubles the wait. An image waits less, so that it gets past a few broken regions.
FIRST_WAIT = 60
LONGEST_REGION_WAIT = 3600
LONGEST_IMAGE_WAIT = 600


class Backoff:
    """Which regions, or which images, to leave alone for now. Times are monotonic."""

    def __init__(self, longest: float) -> None:
        self._longest = longest
        self._until: dict[str, float] = {}

    def wait(self, key: str, failed: int, now: float) -> None:
        doublings = min(failed, failures.MAX_COUNTED) - 1
        self._until[key] = now + min(FIRST_WAIT * 2**doublings, self._longest)

    def waiting(self, now: float) -> frozenset[str]:
        self._until = {key: until for key, until in self._until.items() if until > now}
        return frozenset(self._until)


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
        self._dead = DeadHosts(site.nova, log)
        self._news = progress.RolloutNews()
        # By region, the consumer of the last hold that this keeper took there.
        self._own_holds: dict[str, str] = {}
        # By region, the image that a repair loaded first, and the one that is to follow.
        self._owed: dict[str, tuple[str, str]] = {}
        self._regions = Backoff(LONGEST_REGION_WAIT)
        self._images = Backoff(LONGEST_IMAGE_WAIT)
        self._image_failures: collections.Counter[str] = collections.Counter()
        self._overtaken: collections.Counter[str] = collections.Counter()
        self._pins_are_published = False
        self._stopping = False
        self.failed = False
        self.progress = progress.Progress()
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
        is_busy = self._step()
        self.progress.heartbeat = time.time()
        return is_busy

    def preview(self) -> list[tuple[str, Load]]:
        """What ``run_once`` would load if every load worked, each with its region's name."""
        seen, bitstreams = snapshot.take(self._site, self._library), self._bitstreams()
        states = {state.uuid: state for state in self._states(seen, self._dead.nodes())}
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
                region = self._loaded(state.region, load.bitstream)
                states[load.uuid] = state._replace(region=region)
        return [(seen.name(uuid), load) for uuid, load in found.items()]

    def _step(self) -> bool:
        self._reread_if_due()
        if not self._pins_are_published:
            self._site.placement.pin_images(self._bitstreams().pinned)
            self._pins_are_published = True
        seen = snapshot.take(self._site, self._library)
        if over := [hold for hold in seen.holds if hold.is_over(seen.time)]:
            for hold in over:
                self._end(seen, hold)
            seen = snapshot.take(self._site, self._library)
        self._restore_drains(seen)
        dead = self._dead.nodes()
        live = [hold for hold in seen.holds if seen.host(hold.region).uuid not in dead]
        if self._stopping:
            return any(hold.consumer in self._own_holds.values() for hold in live)
        if not seen.steady:
            return True
        states, bitstreams = self._states(seen, dead), self._bitstreams()
        self._report(seen, states, bitstreams)
        self._demand.observe(states, bitstreams)
        loads = planner.plan(self._keep, states, bitstreams, self._demand.servers())
        most_holds = self._keep.max_loading + len(seen.holds) - len(live)
        for load in loads:
            if not self._start(seen, load, bitstreams, most_holds):
                break  # The rest of the plan counted on it.
        return bool(loads or live)

    def _loaded(self, region: Region, bitstream: Bitstream) -> Region:
        region = region._replace(
            published=frozenset({bitstream.function}), fault=None, record=None, skipped=None
        )
        mark = frozenset({Mark(image=bitstream.image)})
        return regions.with_marks(region, mark, self._library.function_of)

    def _read(self) -> Snapshot:
        self._read_at = time.monotonic()
        library = self._read_library()
        keep = file.read(self._path, library)
        seen = snapshot.take(self._site, library)
        feasibility.check(self._path, keep, Bitstreams(library, keep.functions), seen.shown)
        self._library, self._keep, self._loader = library, keep, Loader(self._site, library)
        self._pins_are_published = False
        return seen

    def _reread_if_due(self) -> None:
        if time.monotonic() - self._read_at >= REREAD_INTERVAL:
            try:
                self._read()
            except Error as error:
                self._log.warning("going on with the file and the catalog as they were: %s", error)

    def _bitstreams(self) -> Bitstreams:
        paused = self._images.waiting(time.monotonic())
        failing = {image for image, count in self._image_failures.items() if count > 1}
        return Bitstreams(self._library, self._keep.functions, paused, failing)

    def _states(self, seen: Snapshot, dead: Container[str]) -> list[RegionState]:
        now, held = time.monotonic(), {hold.region for hold in seen.holds}
        for uuid, region in seen.shown.items():
            self._others.observe(uuid, region, uuid in held, now)
            if uuid not in held:
                self._note_changes(seen, uuid, now)
        waiting = self._regions.waiting(now)
        # Cyborg is still busy for a server that has gone, or has a request that audit reports.
        bound = {request.provider for request in seen.requests if request.occupies}
        return [
            RegionState(
                uuid,
                seen.providers[uuid].root,
                region,
                loading=uuid in held,
                backed_off=uuid in waiting or self._may_settle(uuid, region),
                loaded_by_others=self._others.is_recent(uuid, now),
                owed=self._owed[uuid][1] if uuid in self._owed else None,
            )
            for uuid, region in seen.regions.items()
            if seen.providers[uuid].root not in dead and (region.busy or uuid not in bound)
            # A load goes on, and counts toward max_loading, though its region be drained under it.
            if seen.in_service(uuid) or uuid in held
        ]

    def _note_changes(self, seen: Snapshot, uuid: str, now: float) -> None:
        count, region = failures.count_in(seen.providers[uuid].traits), seen.shown[uuid]
        if count > self._failures.get(uuid, 0):  # Perhaps under another keeper.
            self._regions.wait(uuid, count, now)
        self._failures[uuid] = count
        if uuid in self._owed and (region.busy or self._owed[uuid][0] not in region.images):
            del self._owed[uuid]  # The region has found another use.

    def _may_settle(self, uuid: str, region: Region) -> bool:
        if region.busy or region.fault is not Fault.UNSETTLED:
            return False
        return time.time() - self._site.placement.last_change(uuid)[1] < UNSETTLED_FOR

    def _report(self, seen: Snapshot, states: list[RegionState], bitstreams: Bitstreams) -> None:
        self.progress.shortfall = progress.shortfall(self._keep, states, bitstreams)
        self.progress.rollouts = progress.rollouts(self._keep, states, bitstreams)
        self.progress.faults = progress.faults(list(seen.regions.values()))
        for line in self._news.lines(self.progress.rollouts):
            self._log.info("%s", printable(line))

    def _start(self, seen: Snapshot, load: Load, bitstreams: Bitstreams, most_holds: int) -> bool:
        name, bitstream, reason = printable(seen.name(load.uuid)), load.bitstream, load.reason
        try:
            bitstream = self._loader.first_step(seen, load.uuid, load.bitstream, bitstreams)
            self._begin(seen, load.uuid, bitstream, most_holds)
        except Overtaken as error:
            self._log.debug("%s: not loaded, as %s", name, error)
            # Placement gives the same 409 for an inventory whose max_unit forbids a hold.
            self._overtaken[load.uuid] += 1
            if self._overtaken[load.uuid] >= MAX_OVERTAKEN:
                self._log.warning("%s: passed over for now, as it could not be held", name)
                self._regions.wait(load.uuid, DRAIN_AFTER, time.monotonic())
        except UnfitRegion as error:
            self._fail("%s: not loaded: %s", name, error)
            self._regions.wait(load.uuid, DRAIN_AFTER, time.monotonic())
        except UnfitImage as error:
            self._fail("%s: not loaded: %s", name, error)
            self._images.wait(str(bitstream.image), 1, time.monotonic())
        else:
            if bitstream != load.bitstream:
                reason = f"Cyborg would skip image {load.bitstream.image}, which is not there"
                self._owed[load.uuid] = str(bitstream.image), str(load.bitstream.image)
            self._log.info("%s: loading %s", name, describe(Load(load.uuid, bitstream, reason)))
            del self._overtaken[load.uuid]
            return True
        return False

    def _begin(self, seen: Snapshot, uuid: str, bitstream: Bitstream, most_holds: int) -> None:
        image = str(bitstream.image)
        try:
            hold = self._loader.start(seen, uuid, bitstream, most_holds)
        except ServiceError:
            # Each try takes a region from boots, for a minute if its hold is left.
            self._count_against(image)
            self.progress.loads[progress.FAILED] += 1
            raise
        self._own_holds[uuid] = hold.consumer
        self._others.note_own(uuid, image)

    def _end(self, seen: Snapshot, hold: Hold) -> None:
        name, outcome = printable(seen.name(hold.region)), self._loader.end(hold)
        if outcome is None:
            return
        if outcome.failure:
            self.progress.loads[progress.FAILED] += 1
            self._fail("%s: load %d in a row failed: %s", name, outcome.failures, outcome.failure)
            self._back_off(seen, hold.region, outcome)
        elif outcome.loaded:
            self.progress.loads[progress.LOADED] += 1
            self._log.info("%s: loaded image %s", name, outcome.image)
            del self._image_failures[str(outcome.image)]
        else:
            self.progress.loads[progress.ABANDONED] += 1
            self._log.warning("%s: let go of a hold that its keeper had abandoned", name)

    def _back_off(self, seen: Snapshot, uuid: str, outcome: Outcome) -> None:
        self._regions.wait(uuid, outcome.failures, time.monotonic())
        if seen.host(uuid).uuid in self._dead.nodes(fresh=True):
            return  # Neither the image nor the card is to blame.
        self._count_against(str(outcome.image))
        if outcome.failures < DRAIN_AFTER:
            return
        traits = (seen.providers[other].traits for other in seen.regions)
        drained = sum(drain.DRAINED in some and failures.count_in(some) > 0 for some in traits)
        name = printable(seen.name(uuid))
        if drained < max(len(seen.regions) // MAX_DRAINED_ONE_IN, 1):
            if done := drain.drain_by_itself(self._site.placement, seen.providers[uuid]):
                seen.providers[uuid] = done.provider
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
