"""Placement's API, with the traits that we keep there about FPGAs: marks and pins."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable

from accel_sched.clients.survey import Surveyor
from accel_sched.errors import HttpError
from accel_sched.fpga.marks import Mark, marks_in, parse, replacing
from accel_sched.model.identifiers import canonical_id, image_id
from accel_sched.model.vocabulary import OUR_PREFIX

PIN_PREFIX = f"{OUR_PREFIX}PINNED_"
# One sweep deletes at most this many of the marks that no provider has.
MAX_DELETED_MARKS = 20


class RegionPlacement(Surveyor):
    """The whole of our client of placement."""

    def pinned_images(self) -> frozenset[str]:
        """A pin is a trait that placement stores and no provider has, so it costs no query time."""
        stored = self.traits_beginning(PIN_PREFIX)
        return frozenset(filter(None, (image_id(t.removeprefix(PIN_PREFIX)) for t in stored)))

    def pin_images(self, images: Collection[str]) -> None:
        """Replace all pins with these."""
        pinned = self.pinned_images()
        for image in sorted(set(images) - pinned):
            self.create_trait(PIN_PREFIX + canonical_id(image))
        for image in sorted(pinned.difference(images)):
            self.delete_trait(PIN_PREFIX + canonical_id(image))

    def create_function_trait(self, function_id: str) -> None:
        """Store the trait that Cyborg will publish. Of two binds that both store it, one hangs."""
        self.create_trait(f"CUSTOM_FPGA_FUNCTION_ID_INTEL_{function_id}")

    def set_marks(
        self, uuid: str, generation: int, traits: Collection[str], marks: Collection[Mark]
    ) -> bool:
        """Return False if another writer came first."""
        try:
            moved_to = self.change_traits(uuid, generation, traits, replacing(traits, marks))
        except HttpError as error:
            if error.status != 409:
                raise
            return False
        # If a racer writes the same traits at that instant, placement changes nothing and agrees.
        return moved_to != generation or marks_in(traits) == set(marks)

    def delete_unused_marks(self, most: int | None = MAX_DELETED_MARKS) -> None:
        params = {"name": f"startswith:{OUR_PREFIX}", "associated": "false"}
        unused = self._call("GET", "/traits", params=params)["traits"]
        for trait in list(filter(parse, unused))[:most]:
            with contextlib.suppress(HttpError):  # Someone has used or deleted it since.
                self._call("DELETE", f"/traits/{trait}")

    def custom_traits(self) -> list[str]:
        return list(self._call("GET", "/traits", params={"name": "startswith:CUSTOM_"})["traits"])

    def some_provider_has(self, any_of: Iterable[str]) -> bool:
        return bool(self.providers_matching((("required", f"in:{','.join(any_of)}"),)))
