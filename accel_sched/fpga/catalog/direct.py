"""A command's catalog, which waits for each answer and lets a failure show."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from accel_sched.clients import cyborg
from accel_sched.errors import NoSuchService
from accel_sched.fpga.bitstreams import Bitstream, Knowledge, Library
from accel_sched.fpga.catalog.catalog import Catalog
from accel_sched.fpga.catalog.glance import Glance
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Profile
from accel_sched.model.keys import Keyword, RequestedKey

if TYPE_CHECKING:
    from accel_sched.clients.rest import Service


class DirectCatalog(Catalog):
    def __init__(
        self,
        vocabulary: Vocabulary,
        from_file: Sequence[Bitstream],
        glance: Glance | None = None,
        cyborg_api: Service | None = None,
        complete: bool = True,
        placement: RegionPlacement | None = None,
    ) -> None:
        """``complete`` is false offline, where the scheduler may know names that we do not."""
        super().__init__(vocabulary)
        self.glance = glance
        self._from_file = from_file
        self._cyborg = cyborg_api
        self._complete = complete
        self._placement = placement
        self._profiles: dict[str, Profile | None] = {}

    @functools.cached_property
    def library(self) -> Library:
        with contextlib.suppress(NoSuchService):
            if self.glance:
                return Library([*self._from_file, *self.glance.trusted_bitstreams()])
        self.glance = None
        return Library(self._from_file)

    def profile(self, name: str, deadline: float = 0, fresh: bool = False) -> Profile | None:
        if self._cyborg and name not in self._profiles:
            with contextlib.suppress(NoSuchService):
                self._profiles[name] = cyborg.fetch_profile(self._cyborg, name)
        return self._profiles.get(name)

    def profile_of(self, specs: Mapping[str, str]) -> Profile | None:
        """The profile is empty if the flavor names none, and None if Cyborg does not have it."""
        name = specs.get(DEVICE_PROFILE_KEY)
        return self.profile(name) if name else ()

    @functools.cached_property
    def _pins(self) -> frozenset[str]:
        return self._placement.pinned_images() if self._placement else frozenset()

    def pinned_images(self, deadline: float = 0) -> frozenset[str]:
        return self._pins

    def knowledge(
        self,
        requested_keys: Sequence[RequestedKey],
        deadline: float = 0,
        images: Collection[str] = (),
    ) -> Knowledge:
        known = Knowledge(self.library)
        for requested in requested_keys:
            subject = str(requested.subject)
            if requested.keyword is Keyword.FUNCTION_NAME:
                if self._complete and subject not in self.library.by_name:
                    known.missing_names[subject] = frozenset()
            elif requested.keyword is Keyword.BITSTREAM and subject not in self.library.by_image:
                found = self.glance and self.glance.bitstream(subject)
                known.other_images.update({subject: found} if found else {})
        return known
