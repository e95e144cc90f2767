"""Loading the regions that an operator names."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from accel_sched.errors import BadInput, Error
from accel_sched.fleet.identifiers import canonical_name, image_id
from accel_sched.fleet.regions import Region
from accel_sched.keeper import snapshot
from accel_sched.keeper.bitstreams import Bitstreams, fit_of
from accel_sched.keeper.file import unknown_image, unknown_name
from accel_sched.keeper.loader import Loader, Outcome, UnfitRegion
from accel_sched.keeper.snapshot import Site, Snapshot
from accel_sched.request.bitstreams import Bitstream, Library
from accel_sched.text import nearest, printable

# Seconds between looks at a bind.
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

    def __init__(self, site: Site, library: Library, function: str | None, image: str) -> None:
        self._site = site
        self._library = library
        self._loader = Loader(site, library)
        self._bitstreams = Bitstreams(library)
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
        seen = self._look(uuid)
        region = seen.regions[uuid]
        if any(hold.region == uuid for hold in seen.holds):
            raise UnfitRegion("another load holds it")
        if region.busy:
            raise UnfitRegion("a server is using it")
        if not region.slots:
            raise UnfitRegion("it is drained, and so cannot be held; undrain it first")
        bitstream = self._fitting(region)
        self._loader.check_image(str(bitstream.image))
        return self._loader.first_step(seen, uuid, bitstream, self._bitstreams), bitstream

    def load(self, uuid: str, bitstream: Bitstream, tick: Callable[[], object]) -> None:
        """Returns once the region has the bitstream, and is free again."""
        hold = self._loader.start(self._look(uuid), uuid, bitstream)
        while True:
            now, hold = time.time(), self._loader.refresh(hold)
            if hold.request is None or hold.is_over(now):
                break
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

    def _as_a_keeper_left_it(self, uuid: str, bitstream: Bitstream) -> Outcome:
        """A running keeper ends any load that is over, ours too."""
        region = self._look(uuid).regions[uuid]
        if region.images == {bitstream.image} and not region.contradictory:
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
        if obstacles := fit_of(bitstream, region).obstacles:
            raise UnfitRegion(obstacles[0].reason)
        return bitstream
