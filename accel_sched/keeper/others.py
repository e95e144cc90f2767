"""The regions that another keeper, or an operator, has lately loaded.

Each keeper has its own history of demand. Two that disagree would take a region from each other
for as long as no new server came to settle it.
"""

from __future__ import annotations

from accel_sched.fleet.regions import Region

# Seconds, unless a server uses the region first.
RESPECTED_FOR = 3600


class OthersLoads:
    """A load shows as a change of the region's mark. Times are monotonic."""

    def __init__(self) -> None:
        # Both by the region's uuid.
        self._images: dict[str, frozenset[str]] = {}
        self._until: dict[str, float] = {}

    def note_own(self, uuid: str, image: str) -> None:
        self._images[uuid] = frozenset({image})
        self._until.pop(uuid, None)

    def observe(self, uuid: str, region: Region, held: bool, now: float) -> None:
        if region.busy and not held:
            self._until.pop(uuid, None)
        elif region.images and region.images != self._images.get(uuid, region.images):
            self._until[uuid] = now + RESPECTED_FOR
        self._images[uuid] = region.images

    def is_recent(self, uuid: str, now: float) -> bool:
        return now < self._until.get(uuid, now)
