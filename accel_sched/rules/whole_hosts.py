"""A pool's last whole hosts are kept for servers that take all of a host's accelerators.

A plain server leaves its host whole, but may leave too little RAM for such a server. So the last
empty hosts are kept too, even while other hosts are whole.
"""

from __future__ import annotations

from collections.abc import Hashable

from accel_sched.model import causes
from accel_sched.model.hosts import Host
from accel_sched.model.pool_use import Room, Wholeness
from accel_sched.model.pools import Pool
from accel_sched.model.rule import Bar, Context, PoolRule


class WholeHosts(PoolRule):
    def concerns(self, context: Context, pool: Pool) -> bool:
        return pool.whole_hosts > 0

    def bar(self, context: Context, pool: Pool, room: Room) -> Bar | None:
        if room.empty_hosts > pool.whole_hosts:
            return None
        return Bar(
            causes.WHOLE_HOSTS,
            f"the pool {pool.name} keeps the host for a server that takes all its accelerators",
            wholeness=Wholeness.WHOLE if room.whole_hosts <= pool.whole_hosts else Wholeness.EMPTY,
        )

    def spares(self, context: Context, host: Host) -> bool:
        return 0 < host.size <= context.amount

    def key(self, host: Host) -> Hashable:
        return host.pools, host.wholeness, host.size
