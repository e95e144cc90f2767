"""Bitstreams, and the questions that the scheduler asks about them."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Iterable, Sequence

from accel_sched.fpga import vendors
from accel_sched.fpga.identifiers import Ident, overlap
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.regions import Region


@dataclasses.dataclass(frozen=True)
class Bitstream:
    function: Ident
    image: str | None = None
    name: str | None = None
    # Empty when nobody said which regions it fits.
    region_types: frozenset[Ident] = frozenset()
    # As the image spells it.
    vendor: str | None = None
    # Cyborg makes a trait of the image's accel:function_id, and its bind hangs if it cannot.
    publishable: bool = True

    @property
    def vendors(self) -> frozenset[str]:
        """Whose cards it is for; empty when nobody said."""
        of_types = (region_type.vendor for region_type in self.region_types)
        return vendors.named([self.vendor, self.function.vendor, *of_types])

    def fits(self, region: Region) -> bool:
        """Say whether Cyborg is known to be able to load it there. Without a type, it fits all."""
        if not (region.suits_cyborg and self.vendors <= {vendors.INTEL}):
            return False
        return not self.region_types or overlap(self.region_types, region.types)


def current(
    bitstreams: Sequence[Bitstream], pinned: Collection[str | None], region: Region
) -> Bitstream | None:
    """Return the one of a function's images that the scheduler, conductor and keeper would load."""
    allowed = [entry for entry in bitstreams if entry.image in pinned] or bitstreams
    fitting = (entry for entry in allowed if entry.fits(region))
    # An image built for this very type goes before one that names no type.
    return min(fitting, key=lambda entry: not entry.region_types, default=None)


def is_outdated(bitstreams: Sequence[Bitstream], pinned: Collection[str], region: Region) -> bool:
    """Say whether a region that holds the function should have a pinned image, and may not."""
    could_have = any(entry.image in pinned and entry.fits(region) for entry in bitstreams)
    return could_have and region.images.isdisjoint(pinned)


class Library:
    """An index of bitstreams. Of two entries for one image the first wins, field by field."""

    def __init__(self, bitstreams: Iterable[Bitstream] = ()) -> None:
        self.by_image: dict[str, Bitstream] = {}
        self.by_name: dict[str, frozenset[Ident]] = {}
        self.names: dict[str, str] = {}
        without_image = []
        for entry in bitstreams:
            if entry.name:
                known = self.by_name.get(entry.name, frozenset())
                self.by_name[entry.name] = known | {entry.function}
                self.names.setdefault(entry.function.id, entry.name)
            if entry.image:
                first = self.by_image.get(entry.image, entry)
                types = first.region_types or entry.region_types
                self.by_image[entry.image] = dataclasses.replace(
                    first,
                    region_types=types,
                    vendor=first.vendor or entry.vendor,
                    publishable=first.publishable and entry.publishable,
                )
            elif entry.region_types:  # With neither, the entry only gives a name.
                without_image.append(entry)
        self._positions: dict[str | None, int] = {i: n for n, i in enumerate(self.by_image)}
        self._by_function: dict[str, list[Bitstream]] = collections.defaultdict(list)
        for entry in (*self.by_image.values(), *without_image):
            self._by_function[entry.function.id].append(entry)

    def carrying(self, function: Ident) -> list[Bitstream]:
        return [b for b in self._by_function.get(function.id, ()) if b.function.matches(function)]

    def loadable(self, functions: Iterable[Ident]) -> tuple[Bitstream, ...]:
        """Return the functions' images in the catalog's order: its file, then Glance's newest."""
        found = {entry for function in functions for entry in self.carrying(function)}
        usable = (entry for entry in found if entry.image and entry.publishable)
        return tuple(sorted(usable, key=lambda entry: self._positions[entry.image]))

    def region_types(self, functions: Iterable[Ident]) -> frozenset[Ident]:
        """The types that some bitstream of these functions fits; empty if any type might."""
        types: set[Ident] = set()
        for function in functions:
            bitstreams = self.carrying(function)
            if not bitstreams or not all(b.region_types for b in bitstreams):
                return frozenset()
            types.update(*(b.region_types for b in bitstreams))
        return frozenset(types)

    def vendors(self, functions: Iterable[Ident]) -> frozenset[str]:
        """Whose cards these functions are for; empty if anyone's might do."""
        found: list[frozenset[str]] = []
        for function in functions:
            own = vendors.named([function.vendor])
            found += [own or bitstream.vendors for bitstream in self.carrying(function)] or [own]
        return frozenset().union(*found) if all(found) else frozenset()

    def function_of(self, mark: Mark) -> Ident | None:
        if mark.function:
            return Ident(mark.function)
        found = self.by_image.get(mark.image or "")
        return found.function if found else None


@dataclasses.dataclass
class Knowledge:
    """What the catalog could find out for one request."""

    library: Library = dataclasses.field(default_factory=Library)
    # Images outside the library, which may say what they carry and nothing more.
    other_images: dict[str, Bitstream] = dataclasses.field(default_factory=dict)
    # Names that a healthy catalog lacks, each with the functions it once had.
    missing_names: dict[str, frozenset[Ident]] = dataclasses.field(default_factory=dict)
    # The images that a keep file pins, of whatever function.
    pinned: frozenset[str] = frozenset()
