"""A device must have the memory that is asked for, and claimed memory must be its own."""

from __future__ import annotations

from collections.abc import Iterator

from accel_sched.model import causes
from accel_sched.model.candidates import amounts_in
from accel_sched.model.classes import is_memory
from accel_sched.model.hosts import format_mebibytes
from accel_sched.model.options import Obstacle, Option, Severity, unmet
from accel_sched.model.rule import Context, HardwareRule, ObstacleRule


class EnoughMemory(ObstacleRule, HardwareRule):
    cause = causes.DEVICE_MEMORY

    applies = staticmethod(Context.asks_for_memory)

    def obstacles(self, context: Context, option: Option) -> Iterator[Obstacle]:
        for share in option.shares:
            if share.group.tracked:  # The tracker knows nothing of a device's memory.
                continue
            most = max(share.device.memory, default=0)
            for asked in share.group.memory:
                if most < asked.mebibytes and (most or not asked.unreported_passes):
                    has = f"has {format_mebibytes(most)} of" if most else "reports no"
                    reason = f"it {has} memory, and {format_mebibytes(asked.mebibytes)} is wanted"
                    yield unmet(asked.required, "memory", reason)
        # With several accelerators, nothing says which of them the memory is meant for.
        if len(context.groups) == len(option.shares) == 1 and not context.asks_tracker():
            claimed = {uuid for uuid, name, _ in amounts_in(option.candidate) if is_memory(name)}
            if not claimed.issubset(context.lineage(option.shares[0].device.provider)):
                yield Obstacle(Severity.UNSAFE, "memory", "the memory would come from another card")
