"""Which bitstream a region gets for a function. Functions go by name here, as flavors ask."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from accel_sched.fleet.classes import CYBORG_FPGA
from accel_sched.fleet.identifiers import overlap
from accel_sched.fleet.regions import Region
from accel_sched.keeper.file import KeptFunction
from accel_sched.request import fit
from accel_sched.request.accelerators import FunctionRequest, GroupRequest, Loading
from accel_sched.request.bitstreams import Bitstream, Library


def fit_of(bitstream: Bitstream, region: Region) -> fit.Fit:
    """The scheduler's own judgement of a profile that names the image, were the region blank."""
    function = FunctionRequest(
        bitstream.name or bitstream.function.id,
        frozenset({bitstream.function}),
        True,
        bitstream.region_types,
        bitstream.vendors,
        Loading.BY_IMAGE,
        bitstream.image,
    )
    group = GroupRequest("", ((CYBORG_FPGA, 1),), function, cyborg_binds=True)
    return fit.of_region(group, _blank(region))


class Bitstreams:
    def __init__(
        self, library: Library, kept: Sequence[KeptFunction] = (), paused: Collection[str] = ()
    ) -> None:
        """``paused``: the images that are not to be loaded for now."""
        self.library = library
        self._paused = paused
        # If a function has several names, use the one in the keep file.
        self._names = library.names | {
            function.id: entry.name
            for entry in kept
            for function in library.by_name.get(entry.name, ())
        }
        self._pinned = {function.name: function.images for function in kept if function.images}
        self._choose = functools.cache(self._first_that_fits)

    def names_in(self, region: Region) -> frozenset[str]:
        """What a server would find there. A function without a name goes by its id."""
        return frozenset(self._names.get(f.id, f.id) for f in region.functions)

    def for_region(self, name: str, region: Region) -> Bitstream | None:
        """None if no image of the function is known to fit."""
        found = self._choose(name, _blank(region))
        return None if found and found.image in self._paused else found

    def other_than(self, bitstream: Bitstream, region: Region) -> Bitstream | None:
        """Return another bitstream that fits the region, and prefer a pinned one."""
        names = sorted(self.library.by_name, key=lambda name: (name not in self._pinned, name))
        others = (found for name in names for found in self._images_of(name) if found != bitstream)
        return next((b for b in others if b.image not in self._paused and fits(b, region)), None)

    def replacement(self, region: Region) -> Bitstream | None:
        """The pinned image, if the region holds its function and is not known to have a pin."""
        for name in sorted(self.names_in(region) & self._pinned.keys()):
            if region.images.isdisjoint(self._pinned[name]):
                return self.for_region(name, region)
        return None

    def _first_that_fits(self, name: str, region: Region) -> Bitstream | None:
        fitting = [bitstream for bitstream in self._images_of(name) if fits(bitstream, region)]
        # An image built for this very type goes before one that names no type.
        return min(fitting, key=lambda bitstream: not bitstream.region_types, default=None)

    def _images_of(self, name: str) -> list[Bitstream]:
        """In the catalog's order: its file first, then Glance's images from the newest."""
        by_image = self.library.by_image
        if name in self._pinned:
            return [by_image[image] for image in self._pinned[name]]
        functions = self.library.by_name.get(name, frozenset())
        return [
            bitstream
            for bitstream in by_image.values()
            if bitstream.function.id == name or overlap([bitstream.function], functions)
        ]


def fits(bitstream: Bitstream, region: Region) -> bool:
    judged = fit_of(bitstream, region)
    return not (judged.obstacles or judged.unconfirmed)


def _blank(region: Region) -> Region:
    return Region(types=region.types, vendors=region.vendors)
