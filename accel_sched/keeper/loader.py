"""Loading one region through Cyborg, with no server.

To start: hold every slot, mark the region, make a profile and a request, and bind. To end: write
down the result, delete the request and the profile, and let go. The hold comes first and goes
last, and each step of the end may be repeated, so whoever finds a hold that is over can end it.
"""

from __future__ import annotations

import re
import time
from typing import NamedTuple

from accel_sched.clients.cyborg import BIND_FAILED, BOUND, Deployable
from accel_sched.clients.placement import retrying
from accel_sched.clients.rest import HttpError
from accel_sched.errors import Error, ServiceError
from accel_sched.fleet import marks, regions
from accel_sched.fleet.classes import CYBORG_FPGA
from accel_sched.fleet.identifiers import canonical_id, overlap
from accel_sched.fleet.marks import Mark
from accel_sched.fleet.providers import Provider
from accel_sched.fleet.regions import Region
from accel_sched.keeper import failures, holds
from accel_sched.keeper.bitstreams import Bitstreams
from accel_sched.keeper.holds import Hold
from accel_sched.keeper.snapshot import Site, Snapshot, agent_disagrees
from accel_sched.request import profiles
from accel_sched.request.bitstreams import Bitstream, Library

# Cyborg puts the id into a trait, and fails only after programming if it cannot.
_PUBLISHABLE = re.compile("[A-Za-z0-9_]+")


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
        region, deployable = seen.regions[uuid], self._cyborg.deployables().get(uuid)
        if deployable is None:
            raise UnfitRegion("Cyborg has no deployable for it; see accel-sched audit")
        is_there = (
            overlap(region.functions, [bitstream.function])
            and len({function.id for function in region.published}) == 1
            and not agent_disagrees(deployable, bitstream.function, self._site.vocabulary)
        )
        if deployable.image != bitstream.image or is_there:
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
        self.check_image(image)
        provider = seen.providers[uuid]
        deadline = time.monotonic() + holds.BIND_WITHIN
        hold = self._hold(provider, seen.regions[uuid].slots)
        try:
            self._check_alone(hold, max_loading)
            self._mark(provider, Mark(image=image))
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
            hold = self.refresh(hold)
            if not hold.state:
                if error.status < 500:  # Otherwise the call may yet take effect.
                    self.end(hold)
                raise
        return hold

    def refresh(self, hold: Hold) -> Hold:
        return hold._replace(request=hold.request and self._cyborg.request(hold.request.uuid))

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
        function = str(record.get(profiles.FUNCTION_ID, ""))
        if not _PUBLISHABLE.fullmatch(function):
            raise UnfitImage(
                f"image {image} needs the property {profiles.FUNCTION_ID}, without hyphens, "
                "or Cyborg's bind never ends"
            )
        # Cyborg would publish Glance's, and the load would count as the region's failure.
        expected = self._library.by_image[image].function.id
        if canonical_id(function) != expected:
            raise UnfitImage(
                f"image {image} has {profiles.FUNCTION_ID} {function} in Glance, "
                f"but the catalog gives it function {expected}"
            )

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

    def _mark(self, seen: Provider, mark: Mark) -> None:
        def attempt(_: int) -> None:
            provider = self._placement.read_traits(seen)
            if provider.traits != seen.traits:
                raise Overtaken("it has changed since it was chosen")
            traits = marks.replacing(provider.traits, [mark])
            self._placement.change_traits(seen.uuid, provider.generation, provider.traits, traits)

        retrying(attempt, f"provider {seen.uuid}")

    def _write_result(self, hold: Hold) -> Outcome | None:
        # The generation is from before the check, so no server can have come by the write.
        provider = self._placement.read_traits(self._placement.provider(hold.region))
        if hold.consumer not in self._placement.consumers_of(hold.region):
            return None
        region = regions.from_traits(
            provider.traits, self._site.vocabulary, False, self._library.function_of
        )
        record = self._cyborg.deployables().get(hold.region, Deployable()).image
        failure = _failure(hold, region, record)
        count = failures.count_in(provider.traits)
        if hold.state:
            count = hold.earlier_failures + 1 if failure else 0
        traits = failures.counted(provider.traits, count)
        # After a failure, a mark that contradicts the function trait keeps boots away.
        if not (count and region.contradictory):
            traits = frozenset(marks.replacing(traits, [Mark(image=record)] if record else []))
        self._placement.change_traits(hold.region, provider.generation, provider.traits, traits)
        loaded = bool(hold.state) and not failure
        return Outcome(min(region.images, default=None), loaded, failure, count)

    def _release(self, hold: Hold) -> None:
        try:
            self._placement.delete_allocations(hold.consumer)
        except HttpError as error:
            if error.status != 404:  # Another keeper was ending it too.
                raise


def _failure(hold: Hold, region: Region, record: str | None) -> str | None:
    if hold.state == BIND_FAILED:
        return "the bind failed; see the logs of cyborg-conductor and the host's cyborg-agent"
    if hold.state == BOUND:
        confirmed = record in region.images and region.published and not region.contradictory
        return None if confirmed else "Cyborg bound it, but did not publish the function"
    return hold.state and f"the bind had not ended after {holds.STUCK_AFTER // 60} minutes"
