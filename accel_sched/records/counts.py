"""What a choice counts as, in the report and in the metrics alike."""

from __future__ import annotations

from collections.abc import Iterator

from accel_sched.schedule.decision import DeviceChoice

# A region that was asked for a function counts as one of these three.
WARM = "warm"
COLD = "cold"
# It has the function, or soon will, and Cyborg programs it all the same.
RELOADED = "reloaded"

PROGRAMMINGS = "programmings"
OVERWRITES = "overwrites"


def of_device(device: DeviceChoice) -> Iterator[str]:
    if device.function is not None:
        yield COLD if device.state != "warm" else RELOADED if device.programs else WARM
    if device.programs:
        yield PROGRAMMINGS
    if device.state == "overwrite":
        yield OVERWRITES
