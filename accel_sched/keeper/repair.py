"""Which regions are in doubt, and which image puts each of them right."""

from __future__ import annotations

from collections.abc import Sequence

from accel_sched.fleet.regions import Region
from accel_sched.keeper.bitstreams import Bitstreams
from accel_sched.request.bitstreams import Bitstream


def doubt_about(region: Region) -> str | None:
    """Return why the region needs a repair, if it does."""
    if region.fault:
        return str(region.fault.value)
    return region.skipped and f"Cyborg wrongly believes that it has image {region.skipped}"


def choose(region: Region, bitstreams: Bitstreams, short: Sequence[str]) -> Bitstream | None:
    """Prefer a function that is ``short`` of copies, then what the region was to have, then any."""
    marked = [bitstreams.again(image, region) for image in sorted(region.images)]
    if region.may_be_programming:
        return next((one for one in marked if one and one.image in region.images), None)
    wanted = [bitstreams.for_region(name, region) for name in short]
    recorded = bitstreams.again(region.record and region.record.image, region)
    found = filter(None, [*wanted, *marked, recorded, *bitstreams.all_for(region)])
    return min(found, key=bitstreams.is_failing, default=None)
