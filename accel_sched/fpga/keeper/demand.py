"""What is being asked for, and what others have loaded, as placement shows them over time."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.planner import RegionState
from accel_sched.fpga.regions import Region

# A server counts half once this many more have come for each slot of the fleet. So a larger
# fleet, which needs finer estimates, rests them on more servers.
HALF_LIFE = 2.0
# In servers, for a fleet of a few slots.
MIN_HALF_LIFE = 32
# In servers; a function that counts for less is forgotten.
_NEGLIGIBLE = 0.01

# Another keeper's load is left alone for this many seconds, unless a server uses the region first.
RESPECTED_FOR = 3600


class ObservedDemand:
    """It needs no clock: a look that shows no new server changes nothing."""

    def __init__(self) -> None:
        # By region's uuid and function name.
        self._running: collections.Counter[tuple[str, str]] = collections.Counter()
        # These are the servers that came for each function name. Older ones count for less.
        self._arrivals: dict[str, float] = {}
        # The sum, over the same arrivals, of the servers that were running then.
        self._crowd = 0.0

    def observe(self, regions: Sequence[RegionState], bitstreams: Bitstreams) -> None:
        """Count the servers that have come since the last look, or at the first, all of them."""
        running = collections.Counter(
            {
                (state.uuid, name): state.region.used
                for state in regions
                if state.region.busy and not state.loading
                for name in bitstreams.names_in(state.region)
            }
        )
        new, self._running = running - self._running, running
        if not new:
            return
        count = sum(new.values())
        half_life = max(HALF_LIFE * sum(state.region.slots for state in regions), MIN_HALF_LIFE)
        decay = 0.5 ** (count / half_life)
        self._arrivals = {f: n * decay for f, n in self._arrivals.items() if n > _NEGLIGIBLE}
        for (_, name), servers in sorted(new.items()):
            self._arrivals[name] = self._arrivals.get(name, 0.0) + servers
        self._crowd = self._crowd * decay + count * sum(running.values())

    def servers(self) -> Mapping[str, float]:
        """By function name, how many of its servers run at a time, on average."""
        total = sum(self._arrivals.values())
        return {name: n / total * self._crowd / total for name, n in self._arrivals.items()}


class OthersLoads:
    """The regions that another keeper, or an operator, has loaded recently.

    Each keeper has its own history of demand. Two that disagree would take a region from each other
    until a new server settled it. A load shows as a change of the mark. Times are monotonic.
    """

    def __init__(self) -> None:
        # The keys of both are the regions' uuids.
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
