"""Flavors whose servers would not get their function, even in an idle cloud."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

from accel_sched.commands.check import missing_profile
from accel_sched.commands.check.hardware import Hardware, may_be_cyborgs, with_no_mark
from accel_sched.commands.check.missing_profile import ReadFlavor, is_cyborgs_vendor, is_unloaded
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.fpga import fit, profiles
from accel_sched.fpga.fit import Fit
from accel_sched.fpga.regions import Region
from accel_sched.fpga.request import RegionGroup
from accel_sched.fpga.vocabulary import PROGRAMMABLE
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.groups import Group

_LOADING_KEYS = (profiles.BITSTREAM_ID, profiles.FUNCTION_ID)


def findings(flavor: ReadFlavor, hardware: Hardware) -> Iterator[Finding]:
    unloaded = []
    for group, asked in flavor.accelerators():
        regions = hardware.idle_regions(hardware.serving(group, asked))
        if refusal := _cannot_program(flavor, asked, regions):
            yield refusal
            continue
        fits = _fits(asked, regions)
        if fits and all(fit.obstacles for fit in fits):
            yield _unmet(flavor, asked, fits)
        if is_unloaded(asked) and not _is_provided_for(flavor, group, fits):
            unloaded.append(asked.suffix)
    if unloaded:
        by_cyborg = [suffix for suffix in loadable(flavor, hardware) if suffix in unloaded]
        yield missing_profile.warning(flavor, (by_cyborg or unloaded)[0], by_cyborg)


def loadable(flavor: ReadFlavor, hardware: Hardware) -> list[str]:
    """The suffixes of the groups that Cyborg could load, if a profile named the right image."""
    return [
        group.suffix
        for group, asked in flavor.accelerators()
        if is_unloaded(asked) and missing_profile.may_be_programmed(flavor, group, asked)
        if any(fit.image for fit in loads_on_demand(group, asked, hardware))
    ]


def loads_on_demand(group: Group, asked: RegionGroup, hardware: Hardware) -> list[Fit]:
    """Return the loads that the conductor would make, one for each kind of blank region."""
    regions = hardware.idle_regions(filter(may_be_cyborgs, hardware.serving(group, asked)))
    blank = (with_no_mark(region)._replace(published=frozenset()) for region in regions)
    fits = _fits(dataclasses.replace(asked, cyborg_binds=True, on_demand=True), blank)
    return [fit for fit in fits if not fit.obstacles]


def _fits(asked: RegionGroup, regions: Iterable[Region]) -> list[Fit]:
    """The scheduler's own judgement of each region that could work."""
    usable = (r for r in regions if not asked.cyborg_programs or is_cyborgs_vendor(r.vendors))
    return [fit.of_region(asked, region) for region in usable]


def _cannot_program(flavor: ReadFlavor, asked: RegionGroup, regions: set[Region]) -> Finding | None:
    keys = [key for key in flavor.function_keys(asked.suffix) if key.key in _LOADING_KEYS]
    if keys and CYBORG_FPGA not in asked.classes:
        cause = f"Cyborg programs class {CYBORG_FPGA} alone, and the group has {min(asked.classes)}"
        fix = f"write resources:{CYBORG_FPGA} in the profile, or remove the key"
    elif keys and regions and not any(is_cyborgs_vendor(region.vendors) for region in regions):
        makers = " or ".join(sorted({maker for region in regions for maker in region.vendors}))
        cause = f"Cyborg programs only Intel's cards, and every one that matches is {makers}"
        fix = "remove the key, and load the regions with the vendor's tools"
    else:
        return None
    return Finding.of(ERROR, keys[0].problem("cannot-program", cause, fix))


def _unmet(flavor: ReadFlavor, asked: RegionGroup, fits: list[Fit]) -> Finding:
    function = asked.function
    assert function
    obstacles = {obstacle for fit in fits for obstacle in fit.obstacles}
    misfits = sorted(obstacle.reason for obstacle in obstacles if obstacle.code != "nothing-loads")
    if asked.on_demand and not function.bitstreams:
        code = "no-function"
        cause = f"no region holds {function.label}, and it has no image that Cyborg can load"
        fix = f"upload a bitstream that is active, and whose {profiles.FUNCTION_ID} has no hyphens"
    elif misfits:
        code, fix = "no-fit", "build the bitstream for these regions, or correct its properties"
        cause = f"on each region that could be programmed, {' or '.join(misfits)}"
        if asked.on_demand and function.pinned:
            cause += f" (only {' and '.join(sorted(function.pinned))} may be loaded)"
    else:
        code = "no-function"
        what = f"image {function.image}" if function.image else function.label
        cause = f"no region holds {what}, and nothing would load it"
        fix = (
            "load it beforehand (for Cyborg's regions, with accel-sched load or keep), name its "
            f"bitstream in a device profile, or give {PROGRAMMABLE} to regions that you program"
        )
    problem = flavor.function_keys(asked.suffix)[0].problem(code, cause, fix)
    return Finding.of(ERROR if function.required else WARNING, problem)


def _is_provided_for(flavor: ReadFlavor, group: Group, fits: list[Fit]) -> bool:
    """The site loads the regions, or a generic profile takes those that were loaded beforehand."""
    if any(fit.region.programmable for fit in fits):
        return True
    # A function's name in a profile looks as if it loaded something, and Cyborg ignores it.
    is_generic = not flavor.function_keys(group.suffix)[0].from_profile
    return group.profile_index is not None and is_generic and any(fit.warm for fit in fits)
