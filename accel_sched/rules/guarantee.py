"""A server leaves enough of a pool free for the other projects to reach their guarantees."""

from __future__ import annotations

from accel_sched.model import causes
from accel_sched.model.pool_use import Room
from accel_sched.model.pools import Pool
from accel_sched.model.rule import Bar, Context, PoolRule


class Guarantee(PoolRule):
    def concerns(self, context: Context, pool: Pool) -> bool:
        own = pool.id_of(context.request.project)
        others = (promised for project, promised in pool.guarantees.items() if project != own)
        return bool(context.amount) and any(others)

    def bar(self, context: Context, pool: Pool, room: Room) -> Bar | None:
        growth = room.growth(context.amount)
        # Where the pool cannot keep every promise, the projects that have one must not all wait.
        is_own_share = growth <= room.owed
        if is_own_share or not room.owed_to_others or room.free - growth >= room.owed_to_others:
            return None
        return Bar(
            causes.GUARANTEE, f"the pool {pool.name} keeps the rest for other projects' guarantees"
        )
