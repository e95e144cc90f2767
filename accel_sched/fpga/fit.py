"""How one region suits one request group: whether it is warm, and whether it may be loaded."""

from __future__ import annotations

from typing import NamedTuple

from accel_sched.fpga import bitstreams
from accel_sched.fpga.identifiers import overlap
from accel_sched.fpga.marks import UNKNOWN, Mark
from accel_sched.fpga.regions import Fault, Region
from accel_sched.fpga.request import FunctionRequest, Loading, RegionGroup
from accel_sched.model.options import Obstacle, Severity, unmet

CONDUCTOR_LINE = "[oslo_messaging_notifications] driver = accel_sched"


class Fit(NamedTuple):
    """What a server of one group would find in one region, and would do to it."""

    group: RegionGroup
    region: Region
    warm: bool = False
    # Something will load the function there.
    loads: bool = False
    # Nothing shows that the region has this very image, or that the bitstream fits it.
    unconfirmed: bool = False
    # What the region's marks are to be once the server is there.
    marks: frozenset[Mark] = frozenset()
    obstacles: tuple[Obstacle, ...] = ()
    # The device profile that Cyborg binds with will name this image.
    image: str | None = None
    # The region holds the function, but from an image that a pinned one is to replace.
    outdated: bool = False

    @property
    def severity(self) -> int:
        return max((obstacle.severity for obstacle in self.obstacles), default=0)

    @property
    def changes_marks(self) -> bool:
        return self.marks != self.region.marks

    @property
    def by_function_id(self) -> bool:
        """Cyborg will be given a function's id, which it programs even into a warm, busy region."""
        group = self.group
        if not (group.function and group.function.loading is Loading.BY_FUNCTION_ID):
            return False
        return not group.on_demand or (self.loads and not self.image)

    @property
    def is_exclusive(self) -> bool:
        """Cyborg would program the region again, so no other server can join this one."""
        return self.by_function_id and not self.region.flat

    @property
    def cyborg_programs(self) -> bool:
        """Cyborg skips an image only once an earlier load of it has ended."""
        repeats_load = self.region.is_loading and not self.group.waits_for_loads
        return self.by_function_id or (bool(self.image) and (self.loads or repeats_load))


def of_region(group: RegionGroup, region: Region) -> Fit:
    found = Fit(group, region, marks=region.marks)
    if group.function:
        found = _for_function(group, group.function, region)
    if region.flat:
        return found
    if group.may_load_any_image:
        found = _for_unread_profile(found)
    doubt = _doubt(found)
    return found._replace(obstacles=(doubt,)) if doubt else found


def _for_function(group: RegionGroup, function: FunctionRequest, region: Region) -> Fit:
    image = _image_to_load(group, function, region)
    if not _holds(group, function, region):
        return _cold(group, function, region, image)
    if not bitstreams.is_outdated(function.bitstreams, function.pinned, region):
        return _joined(group, function, region)
    if group.on_demand and not region.busy and image not in (None, region.skipped):
        return _cold(group, function, region, image)._replace(outdated=True)
    return _joined(group, function, region)._replace(warm=False, outdated=True)


def _image_to_load(group: RegionGroup, function: FunctionRequest, region: Region) -> str | None:
    """Return the image that Cyborg would be asked for, if the region is cold."""
    if function.loading is Loading.BY_IMAGE:
        return function.image
    if not group.on_demand:
        return None
    # While a load may be running, no other image may follow it.
    begun = region.images if region.may_be_programming else frozenset()
    pinned = begun.intersection(entry.image for entry in function.bitstreams) or function.pinned
    found = bitstreams.current(function.bitstreams, pinned, region)
    if found and found.image == region.skipped and function.loading is Loading.BY_FUNCTION_ID:
        # Cyborg never skips a function id, but it needs exactly one image to have that id.
        return found.image if function.bitstreams[1:] else None
    return found.image if found else None


def _holds(group: RegionGroup, function: FunctionRequest, region: Region) -> bool:
    if region.fault or (function.image and function.image == region.skipped):
        return False
    if group.on_demand and region.marks:
        # The conductor can wait for a load of a known image, and repeats one that Cyborg missed.
        if region.is_loading and not region.images:
            return False
        if region.skipped and not region.busy:
            return False
    if function.image and region.images:
        return region.images == {function.image} and (region.busy or region.shows_mark)
    if function.image and _is_wrong_type(function, region):
        return False  # It holds another image of the function.
    if function.image and region.record and not region.record.image and function.has_other_images:
        return False  # Cyborg did not load the function, so nothing says which image did.
    if function.loading is Loading.PREPROGRAMMED and not region.contradictory:
        return True
    return overlap(function.functions, region.functions)


def _joined(group: RegionGroup, function: FunctionRequest, region: Region) -> Fit:
    """The server takes the function as it is there, or as it is being loaded."""
    image = None
    if function.loading is Loading.BY_IMAGE:
        image = function.image
    elif group.on_demand and not region.skipped:
        image = min(region.images, default=None)
    unconfirmed = bool(function.image and not region.images)
    found = Fit(group, region, warm=True, unconfirmed=unconfirmed, image=image)
    obstacle = _warm_obstacle(found, function) if _is_in_use(region) else None
    found = found._replace(obstacles=(obstacle,) if obstacle else ())
    return found._replace(marks=_marks_after(found, function))


def _warm_obstacle(found: Fit, function: FunctionRequest) -> Obstacle | None:
    region = found.region
    if found.by_function_id:
        reason = "it is in use, and Cyborg programs a function id each time"
        return Obstacle(Severity.UNSAFE, "busy", reason)
    if function.image:
        return None if region.images else _risk(region, found.image, "perhaps with another image")
    if region.marks and not region.marked:
        return _risk(region, None, "with an image that the catalog does not know")
    return None


def _cold(group: RegionGroup, function: FunctionRequest, region: Region, image: str | None) -> Fit:
    obstacle = _cold_obstacle(group, function, region, image)
    # Cyborg loads what the profile says, even where it should not.
    loads = group.cyborg_programs or (bool(image or region.programmable) and not obstacle)
    if not obstacle and _is_suspect(region, image):
        obstacle = _SUSPECT
    found = Fit(
        group,
        region,
        loads=loads,
        unconfirmed=loads and not _is_known_to_fit(group, function, region),
        obstacles=(obstacle,) if obstacle else (),
        image=image if loads else None,
    )
    return found._replace(marks=_marks_after(found, function))


_SUSPECT = Obstacle(
    Severity.SUSPECT,
    "suspect",
    "its mark and its function trait disagree, as after a failed load or a power cycle",
)


def _cold_obstacle(
    group: RegionGroup, function: FunctionRequest, region: Region, image: str | None
) -> Obstacle | None:
    required, label = function.required, function.label
    if _is_in_use(region):
        if region.fault:
            return unmet(required, region.fault.name.lower(), region.fault.value)
        if function.image and region.images:
            return unmet(required, "other-image", "a server of another image is using it")
        if not function.functions and (group.cyborg_programs or not group.cyborg_binds):
            return _risk(region, image, "perhaps for another function")
        return unmet(required, "busy", "another server is using it")
    if image and image == region.skipped:
        reason = "Cyborg would skip the image, which it wrongly believes is there"
        return unmet(required, "skipped", f"{reason} (see accel-sched audit)")
    if not (image or function.image) and _may_still_hold(function, region):
        return _SUSPECT
    if not function.functions:
        # What the catalog does not know is allowed, unless only the catalog could provide it.
        if group.cyborg_programs or region.programmable or not group.cyborg_binds:
            return None
        return unmet(required, "unknown-function", f"the catalog cannot say what {label} is")
    if not (group.cyborg_programs or group.on_demand or region.programmable):
        return unmet(required, "nothing-loads", _nothing_loads(group, label))
    if _is_wrong_type(function, region):
        reason = f"the bitstream for {label} does not fit its region type"
        return unmet(required, "wrong-type", reason)
    if function.vendors and region.vendors and function.vendors.isdisjoint(region.vendors):
        reason = f"the bitstream for {label} is for another vendor's cards"
        return unmet(required, "wrong-vendor", reason)
    if not (image or group.cyborg_programs or region.programmable):
        reason = f"no image of {label} that Cyborg can load is known to fit it"
        return unmet(required, "no-image", reason)
    return None


def _nothing_loads(group: RegionGroup, label: str) -> str:
    if group.may_load_any_image:
        return f"its device profile could not be read, so nothing is known to load {label}"
    if group.cyborg_binds:
        fix = f"give nova-conductor the line {CONDUCTOR_LINE} and leave marks on, or run a keeper"
    else:
        fix = (
            "ask for class FPGA in a device profile, or give CUSTOM_PROGRAMMABLE to regions that "
            "your own tools program"
        )
    return f"nothing would load {label} ({fix})"


def _for_unread_profile(found: Fit) -> Fit:
    """The profile may load any image, so the region's mark and its trait may soon be wrong."""
    region = found.region
    marks = frozenset([UNKNOWN] if region.seems_loadable and region.shared else [])
    found = found._replace(marks=marks, unconfirmed=found.warm)
    if not region.busy or found.severity == Severity.UNSAFE:
        return found
    reason = "it is in use, and a device profile that could not be read may load another image"
    severity = Severity.UNSAFE if region.seems_loadable or found.group.is_port else Severity.RISKY
    return found._replace(obstacles=(Obstacle(severity, "maybe-other-image", reason),))


def _doubt(found: Fit) -> Obstacle | None:
    """Return what keeps even a server that names no function off the region."""
    group, region, fault = found.group, found.region, found.region.fault
    # Any load settles it. While the first may still run, only the same one leaves the card right.
    settles = found.loads and not (found.changes_marks and region.may_be_programming)
    if fault is Fault.UNSETTLED and settles and not region.busy:
        others = [other for other in found.obstacles if other.severity > Severity.SUSPECT]
        return None if others else Obstacle(Severity.SUSPECT, "suspect", fault.value)
    if fault and fault is not Fault.LOST:
        return Obstacle(Severity.UNSAFE, fault.name.lower(), fault.value)
    # Cyborg binds at once for a profile that names no image, and the card would then change.
    would_not_wait = group.cyborg_binds and not (found.image or group.may_load_any_image)
    if would_not_wait and region.is_loading and not region.programmable:
        is_refused = found.severity == Severity.UNSAFE
        return None if is_refused else Obstacle(Severity.UNSAFE, "loading", "it is being loaded")
    return None


def _marks_after(found: Fit, function: FunctionRequest) -> frozenset[Mark]:
    region = found.region
    if region.flat:
        return region.marks
    if image := found.image or (function.image if found.loads else None):
        return frozenset({Mark(image=image)})
    if not (found.loads or found.by_function_id or _SUSPECT in found.obstacles):
        return region.marks
    if function.functions and (region.shared or found.by_function_id):
        return frozenset({Mark(function=min(ident.id for ident in function.functions))})
    return frozenset()  # With one slot nobody can join, so the old mark only has to go.


def _is_suspect(region: Region, image: str | None) -> bool:
    """The region was given this very image before, and does not show it."""
    return image in region.images and not region.record


def _may_still_hold(function: FunctionRequest, region: Region) -> bool:
    """The function's trait is there, but a later load was begun. It may never have happened."""
    return region.contradictory and overlap(function.functions, region.published)


def _is_known_to_fit(group: RegionGroup, function: FunctionRequest, region: Region) -> bool:
    if function.region_types:
        return region.flat or overlap(function.region_types, region.types)
    return not group.cyborg_programs or region.flat or region.suits_cyborg


def _is_wrong_type(function: FunctionRequest, region: Region) -> bool:
    known = bool(function.region_types and region.types) and not region.flat
    return known and not overlap(function.region_types, region.types)


def _is_in_use(region: Region) -> bool:
    """A flat host's usage is that of all its devices together, and says nothing of any one."""
    return region.busy and not region.flat


def _risk(region: Region, image: str | None, doubt: str) -> Obstacle:
    """It is a certainty once Cyborg's record shows that it would not skip the image."""
    if image and region.record and region.record.image != image:
        return Obstacle(Severity.UNSAFE, "busy", "it is in use, and Cyborg would program it")
    return Obstacle(Severity.RISKY, "maybe-other-image", f"it is in use, {doubt}")


def only_a_mark_could_tell(fit: Fit) -> bool:
    """Say whether the server joins a busy region that may have its image, or be loading it."""
    region, function = fit.region, fit.group.function
    if not (function and fit.obstacles and region.busy) or region.marks:
        return False
    return not region.published or overlap(function.functions, region.published)
