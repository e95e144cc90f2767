"""What a server asks of each of its FPGAs, with every name and image resolved."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterable, Sequence
from typing import cast

from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.identifiers import Ident, overlap
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.regions import Region
from accel_sched.model.keys import Problem
from accel_sched.model.request import AcceleratorRequest, GroupRequest


class Loading(enum.Enum):
    """What will put the function into the region."""

    # The conductor may, or else the site's own tools if the region is CUSTOM_PROGRAMMABLE.
    BY_SITE = enum.auto()
    # Nothing has to: placement was told to require the function's trait.
    PREPROGRAMMED = enum.auto()
    # Cyborg, unless the region has this image.
    BY_IMAGE = enum.auto()
    # Cyborg, every time.
    BY_FUNCTION_ID = enum.auto()


BY_CYBORG = (Loading.BY_IMAGE, Loading.BY_FUNCTION_ID)


@dataclasses.dataclass(frozen=True)
class FunctionRequest:
    label: str
    # Any one of them is warm. Empty when the catalog cannot say.
    functions: frozenset[Ident]
    required: bool
    # Each is empty when any may fit.
    region_types: frozenset[Ident] = frozenset()
    vendors: frozenset[str] = frozenset()
    loading: Loading = Loading.BY_SITE
    # No other image of the function will do.
    image: str | None = None
    # For a name that the catalog has lost: it lasts while some region holds its function.
    unless_held: Problem | None = None
    # These are the images that would serve, and those among them that are to replace the others.
    bitstreams: tuple[Bitstream, ...] = ()
    pinned: frozenset[str] = frozenset()
    # The catalog has another image of the function than the one that is asked for.
    has_other_images: bool = False


@dataclasses.dataclass(frozen=True)
class RegionGroup(GroupRequest):
    """An accelerator group of a request that has an FPGA or a device profile."""

    function: FunctionRequest | None = None
    # It asks for class FPGA in a device profile, so Cyborg attaches the region and can program it.
    cyborg_binds: bool = False
    # Its device profile could not be read.
    may_load_any_image: bool = False
    # The conductor will bind with a copy of the profile that names the image for the region.
    on_demand: bool = False
    # The conductor will bind only once another server's load of the region has ended.
    waits_for_loads: bool = False
    # The device profile is a port's, and not the flavor's.
    is_port: bool = False

    @property
    def cyborg_programs(self) -> bool:
        """Its own device profile loads the function."""
        return self.function is not None and self.function.loading in BY_CYBORG


@dataclasses.dataclass
class RegionRequest(AcceleratorRequest):
    """A request that the catalog has resolved."""

    groups: Sequence[RegionGroup] = ()
    library: Library = dataclasses.field(default_factory=Library)
    # This gives a function's part of the worker's recent demand, from 0 to 1.
    demand: Callable[[str], float] = lambda function_id: 0.0

    def all_problems(
        self,
        regions: Iterable[Region] = (),
        is_held_elsewhere: Callable[[frozenset[Ident]], bool] = lambda _: False,
    ) -> list[Problem]:
        """Return its own problems, and the names that neither the catalog nor a region knows."""
        lost = [g.function for g in self.groups if g.function and g.function.unless_held]
        held = {function for region in (regions if lost else ()) for function in region.functions}
        unknown = [
            function.unless_held
            for function in lost
            if function.unless_held and not overlap(function.functions, held)
            if not (function.functions and is_held_elsewhere(function.functions))
        ]
        return list(dict.fromkeys(self.problems + unknown))

    def function_of(self, mark: Mark) -> Ident | None:
        """A profile's own image may be a private one, which the library lacks."""
        for group in self.groups:
            asked = group.function
            if asked and asked.image and asked.image == mark.image and len(asked.functions) == 1:
                return next(iter(asked.functions))
        return self.library.function_of(mark)


def functions_of(request: AcceleratorRequest) -> RegionRequest:
    """Only the catalog resolves a request that asks for a region."""
    return cast(RegionRequest, request)
