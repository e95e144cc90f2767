"""What a worker remembers from one request to the next."""

from __future__ import annotations

import dataclasses

from accel_sched.policy.demand import Demand
from accel_sched.policy.shapes import RecentShapes


@dataclasses.dataclass(frozen=True)
class History:
    demand: Demand = dataclasses.field(default_factory=Demand)
    shapes: RecentShapes = dataclasses.field(default_factory=RecentShapes)
