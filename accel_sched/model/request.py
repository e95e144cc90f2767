"""What a request wants of each of its accelerators, with every name and image resolved."""

from __future__ import annotations

import dataclasses
import enum

from accel_sched.model.bitstreams import Library
from accel_sched.model.identifiers import Ident
from accel_sched.model.keys import Problem


class Loading(enum.Enum):
    """What will put the function into the region."""

    # Nothing that we know of: the site's own tools, or the tenant.
    UNSAID = enum.auto()
    # Nothing need: placement was told to require the function's trait.
    PREPROGRAMMED = enum.auto()
    # Cyborg, unless the region has this image.
    BY_IMAGE = enum.auto()
    # The same, but the function's trait does not show which of several images it has.
    BY_ONE_OF_SEVERAL_IMAGES = enum.auto()
    # Cyborg, every time.
    BY_FUNCTION_ID = enum.auto()


@dataclasses.dataclass(frozen=True)
class FunctionRequest:
    label: str
    # Any one of them is warm. Empty when the catalog cannot say.
    functions: frozenset[Ident]
    required: bool
    # Empty when any type may fit.
    region_types: frozenset[Ident] = frozenset()
    loading: Loading = Loading.UNSAID
    # For a name that the catalog has lost: it lasts while some region holds its function.
    unless_held: Problem | None = None


@dataclasses.dataclass(frozen=True)
class MemoryRequest:
    mebibytes: int
    required: bool
    # Cyborg's drivers report no memory, and their profiles must keep working.
    unreported_passes: bool


@dataclasses.dataclass(frozen=True)
class GroupRequest:
    """One request group that asks for an accelerator."""

    suffix: str
    classes: frozenset[str]
    function: FunctionRequest | None = None
    memory: tuple[MemoryRequest, ...] = ()
    # Its device profile loads bitstreams, or could not be read and so may.
    cyborg_programs: bool = False


@dataclasses.dataclass
class AcceleratorRequest:
    groups: list[GroupRequest] = dataclasses.field(default_factory=list)
    # Every resource class of every group.
    classes: frozenset[str] = frozenset()
    problems: list[Problem] = dataclasses.field(default_factory=list)
    # Flavor keys that gave way to the device profile.
    overruled: list[Problem] = dataclasses.field(default_factory=list)
    library: Library = dataclasses.field(default_factory=Library)
