"""A project holds no more of a pool's accelerators than its limit there."""

from __future__ import annotations

from accel_sched.model import causes
from accel_sched.model.pool_use import Room
from accel_sched.model.pools import Pool
from accel_sched.model.rule import Bar, Context, PoolRule


class Limit(PoolRule):
    def concerns(self, context: Context, pool: Pool) -> bool:
        return bool(context.amount) and pool.limit_of(context.request.project) is not None

    def bar(self, context: Context, pool: Pool, room: Room) -> Bar | None:
        limit, growth = pool.limit_of(context.request.project), room.growth(context.amount)
        if limit is None or not growth or room.held + growth <= limit:
            return None
        could_fit = context.amount * len(context.request.servers) <= limit
        advice = "Delete or shelve a server, or ask" if could_fit else "Ask"
        return Bar(
            causes.LIMIT,
            f"the project would pass its limit of {limit} in the pool {pool.name}",
            f"The project's limit for these accelerators is {limit}, and this would pass it. "
            f"{advice} for a higher limit.",
        )
