"""Keeping the rules' view of the pools up to date for one request, and verifying a claim by it.

Nova's databases say who holds what, but not where a server is heading until its host has built it.
Asking placement takes a call for each such server. So the rules first judge as if all of them came
to the pool, and placement is asked only for as long as its answers could change the verdict.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from accel_sched.engine import verification
from accel_sched.engine.accounts import AcceleratorCounter, Accounts, Books, PoolRecords
from accel_sched.engine.ranking import Ranking
from accel_sched.errors import ServiceError
from accel_sched.model.hosts import Host
from accel_sched.model.options import Obstacle
from accel_sched.model.pool_use import Holding, Room, Use, Wholeness
from accel_sched.model.pools import Pool
from accel_sched.model.rule import Bar, PoolRule

LOG = logging.getLogger(__name__)

# A server keeps its claim through this many pauses, while racers that come after it let go.
MAX_WAITS = 3

_Rooms = Mapping[Pool, Room]


class Bookkeeper:
    """Tells one request's rules what its pools have left, and verifies its claims there.

    Once placement has failed, the pools all stay closed to the request.
    """

    def __init__(self, ranking: Ranking, records: PoolRecords, reads_ahead: bool) -> None:
        """Without ``reads_ahead``, racers are looked up only after a claim, or before a refusal."""
        self._ranking, self._fleet = ranking, ranking.fleet
        self._records = records
        self._reads_ahead = reads_ahead
        self._request = ranking.context.request
        self._counter = AcceleratorCounter(self._fleet.vocabulary.classes, {})
        self._providers_seen = 0
        self._accounts = Accounts((), Books(), self._counter)
        self._uses: dict[Pool, Use] = {}
        # These are the claims of the request's earlier servers.
        self._taken: list[Holding] = []
        # These are the other requests' servers that were on their way at the last reading.
        self._racers: list[Holding] = []
        self._failure = ""
        self._is_stale = self._is_evacuation = False
        # The claim that is being verified is on this host.
        self._claimed: str | None = None
        # The fleet has been told how whole these hosts are now.
        self._published: set[str] = set()
        for host in ranking.placed:  # A batch may meet its first pool after its first server.
            self.take(host)

    def catch_up(self) -> None:
        """Read the pools that are new to the request, and show the rules what each has left."""
        context = self._ranking.context
        pools = [p for p in context.pools if any(r.concerns(context, p) for r in self._rules)]
        if not pools:
            return
        if len(self._fleet.summaries) > self._providers_seen:
            self._providers_seen = len(self._fleet.summaries)
            self._counter.add(self._fleet.summaries)
            self._count()
        self._counter.has_seen_all &= pools == self._accounts.pools
        if self._is_stale or pools != self._accounts.pools:
            self._read(pools)
        self._settle(self._bars, self._reads_ahead)
        self._publish(self._rooms())

    def looks_before_refusing(self) -> bool:
        """A host that is kept as whole may have a server on its way. Return whether any is new."""
        keeps_hosts = any(bar and bar.wholeness for bar in self._bars(self._rooms()))
        if self._failure or not (keeps_hosts and self._accounts.arrivals):
            return False
        self._settle(lambda rooms: [room.whole_hosts for room in rooms.values()], True)
        return True

    def may_stay(self, host: Host) -> bool:
        """Verify a claim. Of racers that cannot all stay, those with the lower ids wait."""
        if self._uses.keys().isdisjoint(host.pools):
            return True
        first, self._claimed = min(self._request.servers), host.uuid
        refusal = functools.partial(self.refusal, host)
        for waits in range(MAX_WAITS + 1):
            self._read(self._accounts.pools)
            self._settle(lambda rooms: not refusal(rooms), True)
            obstacle = refusal(self._rooms())
            LOG.debug("Verified the pools of %s: %s.", host.name, obstacle or "there is room")
            if not obstacle or waits == MAX_WAITS:
                break
            if refusal(self._rooms(self._uses_of(lambda h: h.is_decided or h.server < first))):
                break
            verification.pause(waits)
        self._claimed, self._is_stale = None, bool(obstacle)
        # The racers on the host have been counted, but not yet as breaking it.
        self._add([holding for holding in self._accounts.holdings if holding.host == host.uuid])
        return not obstacle

    def take(self, host: Host) -> None:
        project, amount = self._request.project or "", self._ranking.context.amount
        self._taken.append(taken := Holding(f"own {len(self._taken)}", project, host.uuid, amount))
        self._accounts.holdings.append(taken)
        self._add([taken])

    def turn_to_alternates(self) -> None:
        """Nobody verifies an alternate, so it must do even if every server on its way needs one.

        An alternate takes the place of its server's claim, and so adds nothing to the same pool.
        """
        rooms, amount = self._rooms(), self._ranking.context.amount
        others = [*self._racers, *self._taken[1:]]
        for pool, room in rooms.items():
            is_home = all(taken.host in self._uses[pool].sizes for taken in self._taken)
            room = room.after(others, self._request.project)
            rooms[pool] = room._replace(own=amount) if is_home else room
        self._publish(rooms)

    def refusal(self, host: Host, rooms: _Rooms | None = None) -> Obstacle | None:
        """Return what the pools hold against one more server on the host."""
        context, host = self._ranking.context, host._replace(**self._facts_of(host))
        rooms = self._rooms() if rooms is None else rooms
        refusals = (rule.refusal_in(context, host, rooms) for rule in self._rules)
        return next(filter(None, refusals), None)

    def refusal_of_next(self, host: Host) -> Obstacle | None:
        """Judge a host without ranking any, as a count of many servers needs to."""
        self._settle(self._bars, True)
        return self.refusal(host)

    def is_contested(self) -> bool:
        """Say whether a pool is closed only by racers that may still give their claims back."""
        if all(holding.is_decided for holding in self._accounts.holdings):
            return False
        settled = self._rooms(self._uses_of(lambda holding: holding.is_decided))
        return self._bars(settled) != self._bars(self._rooms())

    @property
    def _rules(self) -> list[PoolRule]:
        return [rule for rule in self._ranking.rules if isinstance(rule, PoolRule)]

    def _read(self, pools: Iterable[Pool]) -> None:
        pools, own = list(pools), frozenset(self._request.servers)
        books = self._records.books(pools)
        self._accounts = accounts = Accounts(pools, books, self._counter)
        accounts.holdings += self._taken
        keeps_hosts, project = any(pool.whole_hosts for pool in pools), self._request.project
        self._racers = [
            arrival
            for arrival in accounts.arrivals
            if arrival.server not in own and (arrival.amount or keeps_hosts)
        ]
        # Those that are the likeliest to settle a verdict come first.
        self._racers.sort(key=lambda a: (a.project != project, not a.is_decided, a.server))
        accounts.arrivals = list(self._racers)
        self._is_evacuation |= any(t.is_evacuated and t.server in own for t in books.tenants)
        self._is_stale = False
        self._count()

    def _count(self) -> None:
        self._uses = self._accounts.uses(self._add_to)
        self._published.clear()

    def _uses_of(self, counts: Callable[[Holding], bool]) -> dict[Pool, Use]:
        """Add up the pools anew, with only the holdings that pass this test."""
        return self._accounts.uses(lambda use, h: self._add_to(use, h) if counts(h) else None)

    def _add(self, holdings: Iterable[Holding]) -> None:
        for holding in holdings:
            self._published.discard(holding.host or "")
            for use in self._uses.values():
                self._add_to(use, holding)

    def _add_to(self, use: Use, holding: Holding) -> None:
        """Two racers on one whole host must not each take it to be broken by the other."""
        use.add(holding, holding.is_decided or holding.host != self._claimed)

    def _rooms(self, uses: Mapping[Pool, Use] | None = None) -> dict[Pool, Room]:
        request, amount, rooms = self._request, self._ranking.context.amount, {}
        for pool, use in (uses or self._uses).items():
            room = use.room(request.project, request.servers[0])
            keeps_count = room.own is not None and not room.growth(amount)
            rooms[pool] = room._replace(
                is_excused=self._is_evacuation or keeps_count,
                failure=self._failure or self._accounts.failure(pool),
            )
        return rooms

    def _bars(self, rooms: _Rooms) -> list[Bar | None]:
        context = self._ranking.context
        return [rule.verdict(context, *item) for rule in self._rules for item in rooms.items()]

    def _settle(self, judge: Callable[[_Rooms], object], finds_racers: bool) -> None:
        """Ask placement until nothing that is still unknown could change the judgement."""
        accounts, project = self._accounts, self._request.project
        try:
            while not self._failure:
                verdict = judge(rooms := self._rooms())
                if verdict != judge({p: self._uses[p].at_best(rooms[p]) for p in rooms}):
                    self._counter.add(self._records.summaries(accounts.pools))
                    self._counter.has_seen_all = True
                    self._count()
                    continue
                worst = {p: room.after(accounts.arrivals, project) for p, room in rooms.items()}
                if not finds_racers or verdict == judge(worst):
                    return
                self._add(accounts.locate(accounts.arrivals[0], self._records))
        except ServiceError as error:
            self._failure = str(error)

    def _facts_of(self, host: Host) -> dict[str, Any]:
        """The tracker frees a device long after its server has left, so go by the books."""
        for use in (self._uses[p] for p in host.pools if p.whole_hosts and p in self._uses):
            if wholeness := use.wholeness.get(host.uuid):
                return {"wholeness": wholeness, "size": use.sizes[host.uuid] or 0}
        return {"wholeness": Wholeness.BROKEN, "size": 0}

    def _publish(self, rooms: _Rooms) -> None:
        """Put the rooms and each host's wholeness into the fleet, where the rules read them."""
        fleet = self._fleet
        fleet.rooms = rooms
        if any(pool.whole_hosts for pool in rooms):
            stale = fleet.facts.keys() - self._published
            now = {h: fleet.facts[h]._replace(**self._facts_of(fleet.hosts[h])) for h in stale}
            self._published |= stale
            fleet.read({host: facts for host, facts in now.items() if facts != fleet.facts[host]})
