"""How one provider suits one request group."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accel_sched.model.amounts import format_mebibytes
from accel_sched.model.identifiers import overlap
from accel_sched.model.providers import Region
from accel_sched.model.request import FunctionRequest, GroupRequest, Loading, MemoryRequest

# Sorts a device with no memory that fits after every real one.
_NO_FITTING_MEMORY = 2**40


class Severity(enum.IntEnum):
    # A preferred wish will not come true here.
    UNMET = 1
    # It may disturb another server, though nothing shows that it will.
    RISKY = 2
    # A required wish cannot come true here, or only by disturbing another server.
    UNSAFE = 3


class Obstacle(NamedTuple):
    severity: Severity
    reason: str


class Fit(NamedTuple):
    want: GroupRequest
    provider: str
    is_region: bool
    warm: bool
    # The id of the function that the server would displace.
    overwrites: str | None
    # The device's MiB, if the group has a wish about them.
    memory: int
    obstacles: tuple[Obstacle, ...]


def is_warm(want: FunctionRequest, region: Region) -> bool:
    if want.loading is Loading.BY_ONE_OF_SEVERAL_IMAGES and _is_wrong_type(want, region):
        return False  # It holds another image of the function, which Cyborg would replace.
    return want.loading is Loading.PREPROGRAMMED or overlap(want.functions, region.functions)


def function_obstacles(
    want: GroupRequest, function: FunctionRequest | None, region: Region, loaded_by_us: bool
) -> Iterator[Obstacle]:
    """``loaded_by_us``: an earlier server of this request takes the same image there."""
    in_use = region.busy and not region.flat
    if in_use and function and function.loading is Loading.BY_FUNCTION_ID:
        yield Obstacle(Severity.UNSAFE, "it is in use, and Cyborg programs a function id each time")
    elif loaded_by_us:
        return
    elif not (function and function.functions):
        if in_use and (function or want.cyborg_programs):
            yield Obstacle(Severity.RISKY, "it is in use, perhaps for another function")
    elif is_warm(function, region):
        if in_use and function.loading is Loading.BY_ONE_OF_SEVERAL_IMAGES:
            yield Obstacle(Severity.RISKY, "it is in use, perhaps with another image")
    elif reason := _why_unloadable(want, function, region):
        yield Obstacle(Severity.UNSAFE if function.required else Severity.UNMET, reason)


def fitting_memory(wants: Sequence[MemoryRequest], sizes: Sequence[int]) -> int:
    """The least memory, of the device's own and its card's, that meets what can be met."""
    met = [want.mebibytes for want in wants if want.mebibytes <= max(sizes, default=0)]
    return min(size for size in sizes if size >= max(met)) if met else _NO_FITTING_MEMORY


def memory_obstacles(wants: Sequence[MemoryRequest], sizes: Sequence[int]) -> Iterator[Obstacle]:
    most = max(sizes, default=0)
    for want in wants:
        if most < want.mebibytes and (most or not want.unreported_passes):
            has = f"has {format_mebibytes(most)} of" if most else "reports no"
            yield Obstacle(
                Severity.UNSAFE if want.required else Severity.UNMET,
                f"it {has} memory, and {format_mebibytes(want.mebibytes)} is wanted",
            )


def _why_unloadable(want: GroupRequest, function: FunctionRequest, region: Region) -> str | None:
    if not (region.programmable or want.cyborg_programs):
        return "it is not programmable"
    if region.flat:  # Use and types are those of all the host's devices together.
        return None
    if region.busy:
        return "another server is using it"
    if _is_wrong_type(function, region):
        return f"the bitstream for {function.label} does not fit its region type"
    return None


def _is_wrong_type(function: FunctionRequest, region: Region) -> bool:
    known = bool(function.region_types and region.types) and not region.flat
    return known and not overlap(function.region_types, region.types)
