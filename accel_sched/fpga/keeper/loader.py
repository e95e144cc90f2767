"""Loading one region through Cyborg, with no server.

To start: hold every slot, mark the region, make a profile and a request, and bind. To end, once
the card has been read back or the load has failed: write down the result, delete the request and
the profile, and let go. The hold comes first and goes last, and each step of the end may be
repeated, so whoever finds a hold that is over can end it.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from accel_sched.clients.cyborg import BOUND, Deployable
from accel_sched.clients.placement import retrying
from accel_sched.errors import Error, HttpError, ServiceError
from accel_sched.fpga import failures, marks, profiles, regions
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.identifiers import overlap
from accel_sched.fpga.keeper import holds, readback
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.file import UNPUBLISHABLE
from accel_sched.fpga.keeper.holds import Hold
from accel_sched.fpga.keeper.snapshot import Site, Snapshot
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.records import LOAD_ENDS_WITHIN
from accel_sched.fpga.regions import Fault, Region, doubt_about
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.providers import Provider


class Overtaken(Error):
    """A server or another keeper came first. Nothing is wrong."""


class UnfitRegion(Error):
    """The region cannot be loaded until someone has seen to it."""


class UnfitImage(Error):
    """Cyborg could load this image nowhere."""


class Outcome(NamedTuple):
    # The image that the region was marked with.
    image: str | None
    loaded: bool = False
    # If it has not loaded and has no failure, the load was undone before it began.
    failure: str | None = None
    # How many in a row the region has had now.
    failures: int = 0


class Loader:
    def __init__(self, site: Site, library: Library) -> None:
        self._site = site
        self._placement, self._cyborg = site.placement, site.cyborg
        self._library = library

    def first_step(
        self, seen: Snapshot, uuid: str, bitstream: Bitstream, bitstreams: Bitstreams
    ) -> Bitstream:
        """The bitstream itself, or another if Cyborg wrongly believes that it is there.

        Cyborg skips the image of its record, and only loading another changes the record.
        """
        region = seen.regions[uuid]
        _check_region(region, bitstream)
        is_skipped = seen.deployables[uuid].image == bitstream.image
        if not is_skipped or self._is_known_to_hold(region, bitstream):
            return bitstream
        if other := bitstreams.other_than(bitstream, region):
            return other
        raise UnfitRegion(
            f"Cyborg would skip image {bitstream.image}, which it wrongly believes is there; "
            "upload any other image that fits, so that it can be loaded first"
        )

    def start(
        self, seen: Snapshot, uuid: str, bitstream: Bitstream, max_loading: int | None = None
    ) -> Hold:
        """After a ServiceError a hold may be left, which is over within a minute."""
        image = str(bitstream.image)
        _check_region(seen.regions[uuid], bitstream)
        self.check_image(image)
        self._placement.create_function_trait(bitstream.function.id)
        deadline = time.monotonic() + holds.BIND_WITHIN
        hold = self._hold(seen.providers[uuid], seen.regions[uuid].slots)
        try:
            self._check_alone(hold, max_loading)
            self._mark(seen, uuid, Mark(image=image))
        except (Overtaken, UnfitRegion):
            self._release(hold)
            raise
        try:
            profile = holds.profile_name(hold.consumer)
            group = {f"resources:{CYBORG_FPGA}": "1", profiles.BITSTREAM_ID: image}
            self._cyborg.create_profile(profile, [group])
            request = self._cyborg.create_request(profile)
            hold = hold._replace(request=request)
            # Last, because on MySQL placement can grant two claims that race for one slot.
            if self._placement.consumers_of(uuid) != {hold.consumer}:
                self.end(hold)
                raise Overtaken("a server or another load has taken it too")
            if time.monotonic() > deadline:
                self.end(hold)
                raise ServiceError(f"the cloud took over {holds.BIND_WITHIN} s to prepare a load")
            self._cyborg.bind(request, seen.host(uuid).name, uuid, hold.consumer)
        except HttpError as error:
            # Where it skips the image, Cyborg binds, and then fails to tell Nova of the instance.
            hold = self._with_request(hold)
            if not hold.state:
                if error.status < 500:  # Otherwise the call may yet take effect.
                    self.end(hold)
                raise
        return hold

    def refresh(self, hold: Hold, now: float) -> Hold:
        """Read the bind again and, once that has worked, the agent's report."""
        hold = self._with_request(hold)
        if hold.state != BOUND:
            return hold
        provider = self._placement.provider(hold.region)
        deployable = self._cyborg.deployable(provider.name)
        region = self._shown(self._placement.read_traits(provider))
        return readback.watch(hold, region, deployable, self._site.vocabulary, now)

    def end(self, hold: Hold) -> Outcome | None:
        """End a hold that is over. Return None if someone else has ended it."""
        outcome = retrying(lambda _: self._write_result(hold), f"provider {hold.region}")
        if hold.request:
            self._cyborg.delete_request(hold.request)
        self._cyborg.delete_profile(holds.profile_name(hold.consumer))
        self._release(hold)
        return outcome

    def check_image(self, image: str) -> None:
        record = self._site.glance.image(image)
        if not record or record["status"] != "active":
            raise UnfitImage(f"Glance has no active image {image}")
        in_glance = self._site.glance.bitstream_in(record)
        if not (in_glance and in_glance.publishable):
            raise UnfitImage(f"image {image} {UNPUBLISHABLE}")
        # Cyborg would publish Glance's, and the load would count as the region's failure.
        function, expected = in_glance.function.id, self._library.by_image[image].function.id
        if function != expected:
            raise UnfitImage(
                f"image {image} has {profiles.FUNCTION_ID} {function} in Glance, "
                f"but the catalog gives it function {expected}"
            )

    def _is_known_to_hold(self, region: Region, bitstream: Bitstream) -> bool:
        record = region.record
        if region.fault is Fault.FAILED and record and region.marks == record.marks:
            # The load was bound, and the agent's report may merely have come late.
            sound = region._replace(fault=None)
            region = regions.with_record(sound, record, self._library.function_of)
        is_alone = len({function.id for function in region.published}) == 1
        return is_alone and not region.skipped and overlap(region.functions, [bitstream.function])

    def _with_request(self, hold: Hold) -> Hold:
        return hold._replace(request=hold.request and self._cyborg.request(hold.request.uuid))

    def _shown(self, provider: Provider) -> Region:
        vocabulary, function_of = self._site.vocabulary, self._library.function_of
        return regions.from_traits(provider.traits, vocabulary, False, function_of)

    def _hold(self, provider: Provider, slots: int) -> Hold:
        consumer = holds.new_consumer(failures.count_in(provider.traits))
        shares = {provider.uuid: {CYBORG_FPGA: slots}}
        try:
            self._placement.allocate_typed(consumer, shares, holds.OWNER, holds.CONSUMER_TYPE)
        except HttpError as error:
            if error.status != 409:
                raise
            raise Overtaken("a server or another load has taken it") from None
        return Hold(consumer, provider.uuid)

    def _check_alone(self, hold: Hold, max_loading: int | None) -> None:
        # Each keeper counts after it holds, so of two that overstep together at least one sees it.
        if max_loading and self._placement.count_consumers(holds.OWNER) > max_loading:
            raise Overtaken("other loads have begun")
        if self._placement.consumers_of(hold.region) != {hold.consumer}:
            raise Overtaken("a server or another load has taken it too")
        for request in self._cyborg.requests():
            if request.provider == hold.region and request.occupies:
                raise UnfitRegion(
                    f"Cyborg has it bound to {request.instance}, which has no allocation there; "
                    "see accel-sched audit"
                )

    def _mark(self, seen: Snapshot, uuid: str, mark: Mark) -> None:
        chosen, record = seen.providers[uuid], seen.deployables[uuid].image
        traits = frozenset(marks.replacing(chosen.traits, [mark]))
        old_marks = seen.shown[uuid].marks - {Mark(image=record)}
        if old_marks and doubt_about(seen.regions[uuid]):
            # Only the old mark shows the doubt, which must outlast a load that is abandoned.
            traits = failures.counted(traits, failures.count_in(traits) or 1)

        def attempt(_: int) -> None:
            provider = self._placement.read_traits(chosen)
            if provider.traits != chosen.traits:
                raise Overtaken("it has changed since it was chosen")
            self._placement.change_traits(uuid, provider.generation, provider.traits, traits)

        if (self._cyborg.deployable(chosen.name) or Deployable()).image != record:
            raise Overtaken("it has been loaded since it was chosen")
        retrying(attempt, f"provider {uuid}")

    def _write_result(self, hold: Hold) -> Outcome | None:
        # The generation is from before the check, so no server can have come by the write.
        provider = self._placement.read_traits(self._placement.provider(hold.region))
        if hold.consumer not in self._placement.consumers_of(hold.region):
            return None
        region, deployable = self._shown(provider), self._cyborg.deployable(provider.name)
        deployable = deployable or Deployable()
        failure = readback.failure(hold, region, deployable, self._site.vocabulary)
        count = failures.count_in(provider.traits)
        if hold.state:
            count = hold.earlier_failures + 1 if failure else 0
        traits = failures.counted(provider.traits, count)
        # After a failure the mark stays, to say which image the agent may still be loading.
        if not count:
            traits = frozenset(marks.replacing(traits, regions.Record(deployable.image).marks))
        self._placement.change_traits(hold.region, provider.generation, provider.traits, traits)
        loaded = bool(hold.state) and not failure
        return Outcome(min(region.images, default=None), loaded, failure, count)

    def _release(self, hold: Hold) -> None:
        try:
            self._placement.delete_allocations(hold.consumer)
        except HttpError as error:
            if error.status != 404:  # Another keeper was ending it too.
                raise


def _check_region(region: Region, bitstream: Bitstream) -> None:
    if region.record is None:
        raise UnfitRegion("Cyborg has no deployable for it; see accel-sched audit")
    if region.may_be_programming and bitstream.image not in region.images:
        only = f"only image {min(region.images)}" if region.images else "no image"
        raise UnfitRegion(
            f"its agent may still be programming it, so {only} may be loaded until it has been "
            f"left alone for {LOAD_ENDS_WITHIN // 60} minutes"
        )
