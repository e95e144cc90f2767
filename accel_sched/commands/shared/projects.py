"""What each project holds in each pool, for status and the exporter."""

from __future__ import annotations

from typing import NamedTuple

from accel_sched.commands.shared.view import View
from accel_sched.engine.accounts import AcceleratorCounter, Accounts, PoolRecords
from accel_sched.errors import ServiceError
from accel_sched.model.pool_use import Use
from accel_sched.model.pools import Pool

# This stands for the hosts that are in no pool. No aggregate has an empty name.
NO_POOL = ""


class Share(NamedTuple):
    """One project in one pool."""

    pool: str
    project: str
    used: int
    limit: int | None
    guarantee: int | None


class Totals(NamedTuple):
    """One pool's accelerators, of all projects."""

    pool: str
    installed: int
    # These are on hosts that are in service.
    free: int
    # The projects lack this many of their guarantees.
    owed: int
    whole_hosts: int

    @property
    def shortfall(self) -> int:
        return max(self.owed - self.free, 0)


def read_accounts(view: View, records: PoolRecords, pools: list[Pool]) -> Accounts:
    """Return who holds what in the pools, with every server that is on its way there."""
    counter = AcceleratorCounter(view.deployment.vocabulary.classes, view.summaries)
    counter.has_seen_all = True
    accounts = Accounts(pools, records.books(pools), counter)
    for arrival in list(accounts.arrivals):
        accounts.locate(arrival, records)
    return accounts


def of_cloud(view: View) -> tuple[list[Share], list[Totals]]:
    """The totals are only for real pools. Raise an Error unless every server can be read."""
    aggregates = view.aggregates()
    pools = sorted(aggregates.pools(), key=lambda pool: pool.name)
    others = frozenset(aggregates.hosts.values()).difference(*(pool.hosts for pool in pools))
    records = view.pool_records(view.catalog())
    accounts = read_accounts(view, records, [*pools, Pool(NO_POOL, "", others)])
    if failure := next(iter(accounts.books.failures.values()), None):
        raise ServiceError(f"the servers could not be read: {failure}")
    uses = accounts.uses()
    shares = [share for use in uses.values() for share in _shares(use)]
    return shares, [_totals(accounts, uses[pool]) for pool in pools]


def _shares(use: Use) -> list[Share]:
    pool = use.pool
    named = filter(None, {*(+use.held), *pool.limits, *pool.guarantees})
    return [
        Share(pool.name, p, use.held[p], pool.limit_of(p), pool.guarantees.get(p))
        for p in sorted(named, key=lambda project: (-use.held[project], project))
    ]


def _totals(accounts: Accounts, use: Use) -> Totals:
    hosts = accounts.books.hosts
    installed = sum(accounts.counter.installed(uuid, hosts[uuid]) for uuid in use.sizes)
    room = use.room(None, "")
    return Totals(use.pool.name, installed, max(use.free, 0), room.owed_to_others, room.whole_hosts)
