"""A device must have the memory that is asked for, and claimed memory must be its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from accel_sched.fleet.amounts import format_mebibytes
from accel_sched.fleet.candidates import amounts_in
from accel_sched.fleet.classes import is_memory
from accel_sched.request.fit import Obstacle, Severity, unmet
from accel_sched.rules.base import ObstacleRule, Option

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class EnoughMemory(ObstacleRule):
    def applies(self, state: RequestState) -> bool:
        claims_memory = any(map(is_memory, state.request.classes))
        return any(group.memory or claims_memory for group in state.groups if not group.tracked)

    def obstacles(self, state: RequestState, option: Option) -> Iterator[Obstacle]:
        for share in option.shares:
            most = max(share.device.memory, default=0)
            for asked in () if share.group.tracked else share.group.memory:
                if most < asked.mebibytes and (most or not asked.unreported_passes):
                    has = f"has {format_mebibytes(most)} of" if most else "reports no"
                    reason = f"it {has} memory, and {format_mebibytes(asked.mebibytes)} is wanted"
                    yield unmet(asked.required, "memory", reason)
        # With several accelerators, nothing says which of them the memory is meant for.
        if len(state.groups) == len(option.shares) == 1 and not state.asks_tracker:
            own = set(state.fleet.lineage(option.shares[0].device.provider))
            claimed = {uuid for uuid, name, _ in amounts_in(option.candidate) if is_memory(name)}
            if claimed - own:
                yield Obstacle(Severity.UNSAFE, "memory", "the memory would come from another card")
