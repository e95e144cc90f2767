"""Refusing a keep file that the fleet could not satisfy even with no server on it."""

from __future__ import annotations

import collections
from collections.abc import Mapping

from accel_sched.errors import BadInput
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.file import KeepFile
from accel_sched.fpga.regions import Region
from accel_sched.text import printable


def check(path: str, keep: KeepFile, bitstreams: Bitstreams, regions: Mapping[str, Region]) -> None:
    """Busy and drained regions count, as they will come back."""

    def refuse(cause: str) -> BadInput:
        return BadInput(printable(f"{path}: {cause}"))

    if not regions:
        raise refuse("placement has no FPGA region of Cyborg's to keep")
    alike = collections.Counter(regions.values())
    for function in keep.functions:
        for image in function.images:
            if not any(map(bitstreams.library.by_image[image].fits, alike)):
                raise refuse(f"image {image} of {function.name} is known to fit no region")
    idle = {function.name: function.idle for function in keep.functions if function.idle}
    homes = {
        name: frozenset(
            region
            for region in alike
            if bitstreams.for_region(name, region) or name in bitstreams.names_in(region)
        )
        for name in idle
    }
    # Functions that fit only among the same regions have to share them.
    for shared in sorted({*homes.values(), frozenset().union(*homes.values())}, key=len):
        names = [name for name in idle if homes[name] <= shared]
        total, room = sum(idle[name] for name in names), sum(alike[region] for region in shared)
        if total > room:
            raise refuse(
                f"idle comes to {total} for {', '.join(names)}, "
                f"but the images fit only {room} of the {len(regions)} regions"
            )
