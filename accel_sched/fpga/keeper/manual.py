"""Loading the regions that an operator names."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable

from accel_sched.errors import BadInput, Error
from accel_sched.fpga import fit
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.keeper import snapshot
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.file import unknown_image, unknown_name
from accel_sched.fpga.keeper.hosts import DeadHosts
from accel_sched.fpga.keeper.loader import Loader, Outcome, UnfitRegion
from accel_sched.fpga.keeper.snapshot import Site, Snapshot
from accel_sched.fpga.regions import Region, doubt_about
from accel_sched.fpga.request import FunctionRequest, Loading, RegionGroup
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.identifiers import canonical_name, image_id
from accel_sched.model.options import Obstacle
from accel_sched.text import nearest, printable

# Seconds between looks at a bind, and then at the agent's report.
POLL_INTERVAL = 1.0


def select(seen: Snapshot, names: Iterable[str]) -> list[str]:
    """The uuids of the regions with these names or uuids, each once."""
    known = {key: uuid for uuid in seen.regions for key in (seen.name(uuid), uuid)}
    found = []
    for name in names:
        if name not in known:
            hosts = [seen.name(uuid) for uuid in seen.regions if seen.host(uuid).name == name]
            fix = "".join(
                f"; did you mean {close}?" for close in hosts[:1] or nearest(name, known, 1)
            )
            raise BadInput(printable(f"Cyborg has no FPGA region named {name}{fix}"))
        found.append(known[name])
    return list(dict.fromkeys(found))


class ManualLoad:
    """A load of a function if one is named, and otherwise of one image."""

    def __init__(
        self, site: Site, library: Library, function: str | None, image: str, log: logging.Logger
    ) -> None:
        self._site = site
        self._log = log
        self._dead = DeadHosts(site.nova, log)
        self._library = library
        self._loader = Loader(site, library)
        self._bitstreams = Bitstreams(library, pinned=site.placement.pinned_images())
        self._name = None if function is None else canonical_name(function)
        self._image = image_id(image) or image
        if self._name is None:
            cause = unknown_image(self._image, library)
        else:
            cause = unknown_name(self._name, library)
        if cause:
            raise BadInput(printable(cause))

    def choose(self, uuid: str) -> tuple[Bitstream, Bitstream]:
        """What to load first, and what last. An Error says why nothing can be loaded now."""
        seen = self._look_at_idle(uuid)
        region = seen.regions[uuid]
        bitstream = self._fitting(region)
        self._loader.check_image(str(bitstream.image))
        return self._loader.first_step(seen, uuid, bitstream, self._bitstreams), bitstream

    def load(self, uuid: str, bitstream: Bitstream, tick: Callable[[], object]) -> None:
        """Returns once the region has the bitstream, and is free again."""
        seen = self._look_at_idle(uuid)
        name = printable(seen.name(uuid))
        self._log.info("%s: loading image %s", name, bitstream.image)
        hold = self._loader.start(seen, uuid, bitstream)
        while True:
            now, was_waiting = time.time(), hold.awaits_report
            hold = self._loader.refresh(hold, now)
            if hold.request is None or hold.is_over(now):
                break
            if hold.awaits_report and not was_waiting:
                self._log.info("%s: waiting for Cyborg's agent to read the card back", name)
            time.sleep(POLL_INTERVAL)
            tick()
        outcome = self._loader.end(hold)
        if outcome is None or hold.request is None:
            outcome = self._as_a_keeper_left_it(uuid, bitstream)
        if not outcome.loaded:
            raise Error(outcome.failure or "the load was undone before it began")

    def _look(self, uuid: str) -> Snapshot:
        seen = snapshot.take(self._site, self._library)
        if uuid not in seen.regions:
            raise UnfitRegion("Cyborg has removed it")
        return seen

    def _look_at_idle(self, uuid: str) -> Snapshot:
        seen = self._look(uuid)
        if seen.host(uuid).uuid in self._dead.nodes():
            raise UnfitRegion("its host is down")
        if any(hold.region == uuid for hold in seen.holds):
            raise UnfitRegion("another load holds it")
        if seen.regions[uuid].busy:
            raise UnfitRegion("a server is using it")
        if not seen.regions[uuid].slots:
            raise UnfitRegion("it is drained, and so cannot be held; undrain it first")
        return seen

    def _as_a_keeper_left_it(self, uuid: str, bitstream: Bitstream) -> Outcome:
        """A running keeper ends any load that is over, ours too."""
        seen = self._look(uuid)
        shown, in_doubt = seen.shown[uuid], doubt_about(seen.regions[uuid])
        if shown.images == {bitstream.image} and shown.shows_mark and not (shown.fault or in_doubt):
            return Outcome(bitstream.image, loaded=True)
        return Outcome(bitstream.image, failure="a keeper ended the load; see its log")

    def _fitting(self, region: Region) -> Bitstream:
        if self._name is not None:
            if found := self._bitstreams.for_region(self._name, region):
                return found
            types = ", ".join(sorted(kind.id for kind in region.types)) or "not reported"
            raise UnfitRegion(f"no image of {self._name} is known to fit it (its type is {types})")
        # The operator named this very image, so only a known misfit is refused.
        bitstream = self._library.by_image[self._image]
        if obstacles := _obstacles(bitstream, region):
            raise UnfitRegion(obstacles[0].reason)
        return bitstream


def _obstacles(bitstream: Bitstream, region: Region) -> tuple[Obstacle, ...]:
    """Return what the scheduler would have against the image there, were the region blank."""
    function = FunctionRequest(
        bitstream.name or bitstream.function.id,
        frozenset({bitstream.function}),
        True,
        bitstream.region_types,
        bitstream.vendors,
        Loading.BY_IMAGE,
        bitstream.image,
    )
    group = RegionGroup("", ((CYBORG_FPGA, 1),), function, cyborg_binds=True)
    return fit.of_region(group, Region(types=region.types, vendors=region.vendors)).obstacles
