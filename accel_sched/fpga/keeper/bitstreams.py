"""Which bitstream a region gets for a function. Functions go by name here, as flavors ask."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from accel_sched.fpga.bitstreams import Bitstream, Library, current, is_outdated
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.keeper.file import KeptFunction
from accel_sched.fpga.regions import Region


class Bitstreams:
    def __init__(
        self,
        library: Library,
        kept: Sequence[KeptFunction] = (),
        paused: Collection[str] = (),
        failing: Collection[str] = (),
        pinned: Collection[str] = (),
    ) -> None:
        """The last three are images.

        A ``paused`` one is not loaded for now, and a repair takes a ``failing`` one last. Those
        that are ``pinned`` count beside the pins of the ``kept`` functions.
        """
        self.library = library
        self.pinned = frozenset(pinned).union(*(function.images for function in kept))
        self._paused = paused
        self._failing = failing
        # If a function has several names, use the one in the keep file.
        self._names = library.names | {
            function.id: entry.name
            for entry in kept
            for function in library.by_name.get(entry.name, ())
        }
        self._images_of = functools.cache(self._loadable)

    def name_of(self, function: Ident) -> str:
        """A function without a name goes by its id."""
        return self._names.get(function.id, function.id)

    def names_in(self, region: Region) -> frozenset[str]:
        """Return what a server would find there."""
        return frozenset(map(self.name_of, region.functions))

    def for_region(self, name: str, region: Region) -> Bitstream | None:
        """Return None if no image of the function is known to fit."""
        return self._current(self._images_of(name), region)

    def again(self, image: str | None, region: Region) -> Bitstream | None:
        """Return this very image if it fits, unless another one of its function is pinned."""
        bitstream = self.library.by_image.get(image or "")
        if not (bitstream and bitstream.publishable):
            return None
        images = self._images_of(self.name_of(bitstream.function))
        pinned = (entry for entry in images if entry.image in self.pinned)
        return self._current([bitstream, *pinned], region)

    def all_for(self, region: Region) -> list[Bitstream]:
        """Return all that may be loaded there. Pinned images lead, and then the current ones."""
        found = [self.for_region(name, region) for name in sorted(self.library.by_name)]
        found += [self.again(image, region) for image in self.library.by_image]
        return sorted(dict.fromkeys(filter(None, found)), key=lambda b: b.image not in self.pinned)

    def other_than(self, bitstream: Bitstream, region: Region) -> Bitstream | None:
        """Prefer another function, because the agent's report cannot tell two of one apart."""

        def drawbacks(other: Bitstream) -> tuple[bool, bool]:
            return self.is_failing(other), other.function.matches(bitstream.function)

        others = (other for other in self.all_for(region) if other.image != bitstream.image)
        return min(others, key=drawbacks, default=None)

    def for_repair(self, region: Region, short: Sequence[str]) -> Bitstream | None:
        """Prefer a function that is ``short`` of copies, then what the region should have."""
        marked = [self.again(image, region) for image in sorted(region.images)]
        if region.may_be_programming:
            return next((entry for entry in marked if entry and entry.image in region.images), None)
        wanted = [self.for_region(name, region) for name in short]
        recorded = self.again(region.record and region.record.image, region)
        found = filter(None, [*wanted, *marked, recorded, *self.all_for(region)])
        return min(found, key=self.is_failing, default=None)

    def is_failing(self, bitstream: Bitstream) -> bool:
        return bitstream.image in self._failing

    def is_outdated(self, name: str, region: Region) -> bool:
        return is_outdated(self._images_of(name), self.pinned, region)

    def replacement(self, region: Region) -> Bitstream | None:
        """Return the pinned image, if the region holds its function from another one."""
        outdated = (name for name in self.names_in(region) if self.is_outdated(name, region))
        name = min(outdated, default=None)
        return self.for_region(name, region) if name else None

    def _current(self, images: Sequence[Bitstream], region: Region) -> Bitstream | None:
        found = current(images, self.pinned, region)
        return None if found and found.image in self._paused else found

    def _loadable(self, name: str) -> tuple[Bitstream, ...]:
        return self.library.loadable(self.library.by_name.get(name, [Ident(name)]))
