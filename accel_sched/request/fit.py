"""How one region suits one request group: whether it is warm, and whether it may be loaded."""

from __future__ import annotations

import enum
from typing import NamedTuple

from accel_sched.fleet.identifiers import overlap
from accel_sched.fleet.marks import Mark
from accel_sched.fleet.regions import Region
from accel_sched.fleet.vendors import INTEL
from accel_sched.request.accelerators import FunctionRequest, GroupRequest, Loading

_NOTHING_LOADS = (
    "nothing would load {} (name a bitstream in a device profile for class FPGA, or give "
    "CUSTOM_PROGRAMMABLE to regions that your own tools program)"
)


class Severity(enum.IntEnum):
    # Something preferred will not come true here.
    UNMET = 1
    # The region's last load seems to have failed, or to have been lost.
    SUSPECT = 2
    # It may disturb another server, though nothing shows that it will.
    RISKY = 3
    # Something required cannot come true here, or only by disturbing another server.
    UNSAFE = 4


class Obstacle(NamedTuple):
    severity: Severity
    # The code is stable, so that records can be counted by it.
    code: str
    reason: str


def unmet(required: bool, code: str, reason: str) -> Obstacle:
    return Obstacle(Severity.UNSAFE if required else Severity.UNMET, code, reason)


class Fit(NamedTuple):
    group: GroupRequest
    region: Region
    warm: bool = False
    # Something will load the function there.
    loads: bool = False
    # Nothing shows that the region has this very image, or that the bitstream fits it.
    unconfirmed: bool = False
    # What the region's marks are to be once the server is there.
    marks: frozenset[Mark] = frozenset()
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def severity(self) -> int:
        return max((obstacle.severity for obstacle in self.obstacles), default=0)

    @property
    def changes_marks(self) -> bool:
        return self.marks != self.region.marks

    @property
    def cyborg_programs(self) -> bool:
        """Cyborg skips an image only once an earlier load of it has ended."""
        function, region = self.group.function, self.region
        if not (function and self.group.cyborg_programs):
            return False
        loading = region.busy and region.contradictory
        return not self.warm or loading or function.loading is Loading.BY_FUNCTION_ID


def of_region(group: GroupRequest, region: Region) -> Fit:
    found = Fit(group, region, marks=region.marks)
    if group.function:
        found = _for_function(group, group.function, region)
    if not group.may_load_any_image or region.flat:
        return found
    risks = [_risk("perhaps with another image")] if region.busy else []
    obstacles = found.obstacles if found.severity >= Severity.RISKY else (*found.obstacles, *risks)
    return found._replace(marks=frozenset(), unconfirmed=found.warm, obstacles=obstacles)


def _for_function(group: GroupRequest, function: FunctionRequest, region: Region) -> Fit:
    warm = _is_warm(function, region)
    obstacle = _warm_obstacle(function, region) if warm else _cold_obstacle(group, function, region)
    # Cyborg loads what the profile says, even where it should not.
    loads = not warm and (group.cyborg_programs or (region.programmable and not obstacle))
    return Fit(
        group,
        region,
        warm,
        loads,
        unconfirmed=bool(function.image and not region.images)
        if warm
        else loads and not _is_known_to_fit(group, function, region),
        marks=_marks_after(function, region, loads, obstacle),
        obstacles=(obstacle,) if obstacle else (),
    )


def _is_warm(function: FunctionRequest, region: Region) -> bool:
    if function.image and region.images:
        if region.images != {function.image}:
            return False
        # Without the catalog, any function trait is taken to be this image's.
        return region.busy or (bool(region.published) and not region.contradictory)
    if function.image and _is_wrong_type(function, region):
        return False  # It holds another image of the function, which Cyborg would replace.
    if function.loading is Loading.PREPROGRAMMED and not region.contradictory:
        return True
    return overlap(function.functions, region.functions)


def _warm_obstacle(function: FunctionRequest, region: Region) -> Obstacle | None:
    if not _is_in_use(region):
        return None
    if function.loading is Loading.BY_FUNCTION_ID:
        reason = "it is in use, and Cyborg programs a function id each time"
        return Obstacle(Severity.UNSAFE, "busy", reason)
    if function.image:
        return None if region.images else _risk("perhaps with another image")
    if region.marks and not region.marked:
        return _risk("with an image that the catalog does not know")
    return None


def _cold_obstacle(
    group: GroupRequest, function: FunctionRequest, region: Region
) -> Obstacle | None:
    if _is_in_use(region):
        if function.image and region.images:
            return Obstacle(Severity.UNSAFE, "other-image", "a server of another image is using it")
        if not function.functions:
            return _risk("perhaps for another function")
        return unmet(function.required, "busy", "another server is using it")
    if function.image in region.images or (not function.image and _is_half_held(function, region)):
        reason = "its mark and its function trait disagree, as after a failed load or a power cycle"
        return Obstacle(Severity.SUSPECT, "suspect", reason)
    if not function.functions:  # What the catalog does not know is allowed.
        return None
    if not (region.programmable or group.cyborg_programs):
        return unmet(function.required, "nothing-loads", _NOTHING_LOADS.format(function.label))
    if _is_wrong_type(function, region):
        reason = f"the bitstream for {function.label} does not fit its region type"
        return unmet(function.required, "wrong-type", reason)
    if function.vendors and region.vendors and function.vendors.isdisjoint(region.vendors):
        reason = f"the bitstream for {function.label} is for another vendor's cards"
        return unmet(function.required, "wrong-vendor", reason)
    return None


def _marks_after(
    function: FunctionRequest, region: Region, loads: bool, obstacle: Obstacle | None
) -> frozenset[Mark]:
    if region.flat:
        return region.marks
    if function.image:
        return frozenset({Mark(image=function.image)})
    is_suspect = obstacle is not None and obstacle.severity is Severity.SUSPECT
    if not (loads or is_suspect):
        return region.marks
    if region.shared and function.functions:
        return frozenset({Mark(function=min(one.id for one in function.functions))})
    return frozenset()  # With one slot nobody can join, so the old mark only has to go.


def _is_half_held(function: FunctionRequest, region: Region) -> bool:
    """The function's trait is there, but a later load was begun. It may never have happened."""
    return region.contradictory and overlap(function.functions, region.published)


def _is_known_to_fit(group: GroupRequest, function: FunctionRequest, region: Region) -> bool:
    if function.region_types:
        return region.flat or overlap(function.region_types, region.types)
    return not group.cyborg_programs or region.vendors <= {INTEL}


def _is_wrong_type(function: FunctionRequest, region: Region) -> bool:
    known = bool(function.region_types and region.types) and not region.flat
    return known and not overlap(function.region_types, region.types)


def _is_in_use(region: Region) -> bool:
    """A flat host's usage is that of all its devices together, and says nothing of any one."""
    return region.busy and not region.flat


def _risk(doubt: str) -> Obstacle:
    return Obstacle(Severity.RISKY, "maybe-other-image", f"it is in use, {doubt}")
