"""Finding few moves after which some servers all have a new place. No server moves twice.

A greedy pass places each server in turn, and clears a host for one that fits nowhere. That works on
any fleet. An exhaustive search then looks for a shorter plan, or for one where the greedy pass
found none. It has a budget, which only a small fleet stays within.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from accel_sched.commands.plan.states import Server, Size, Spot, State

# The scheduler is asked about this many hosts at a time, the fullest first.
HOSTS_ASKED = 48
# Budgets count work and not time, so that one cloud always gets one plan. Looking at a host is 1.
QUESTION_COST = 2_500
BUDGET = 1_000_000
# The exhaustive search gets this many budgets while there is no plan at all.
BUDGETS_FOR_ANY_PLAN = 4
# After this many servers have spent a budget in vain, no further host is cleared.
MAX_FAILURES = 8
# To clear a host, this many sets of servers of each size are looked at, and the best few are tried.
SETS_SEEN, SETS_TRIED = 200, 3


class World(Protocol):
    """The cloud, and the scheduler's verdicts on it after any moves."""

    # Each host that may take a server has what it has free before any move.
    free: Mapping[str, Size]

    def servers(self, host: str) -> Sequence[Server]: ...

    def movable(self, host: str) -> Sequence[Server]: ...

    def could_serve(self, server: Server, host: str) -> bool:
        """Return False if no moves could make the host take the server."""

    def accepting(self, server: Server, spots: Sequence[Spot], state: State) -> Iterator[Spot]:
        """Yield those of the spots that the scheduler would give the server, the best first."""

    def bearing(self, server: Server, state: State) -> Hashable:
        """Return all that the moves have changed for the server, beside its new host itself."""


class Outcome(NamedTuple):
    state: State
    # These servers have no place.
    left: Sequence[Server]
    # The budget ran out, so a plan may exist that places more of them.
    is_unproven: bool = False


class _OutOfBudget(Exception):
    pass


def plan(world: World, servers: Sequence[Server]) -> Outcome:
    """Servers are stopped to make way for others only if live migrations will not do."""
    search = _Search(world, servers)
    others = [other for host in world.free for other in world.movable(host)]
    if not 0 < sum(other.is_live for other in others) < len(others):
        return search.run(world.movable)
    gentle = search.run(lambda host: [own for own in world.movable(host) if own.is_live])
    if not gentle.left:
        return gentle
    rough = search.run(world.movable)
    is_better = len(rough.left) < len(gentle.left)
    return rough if is_better else gentle._replace(is_unproven=rough.is_unproven)


def nearest_clearing(world: World, server: Server, state: State) -> Sequence[Server]:
    """Return the fewest servers whose leaving would give this one a host, if all could leave."""
    return _Search(world, [server]).nearest_clearing(state)


class _Search:
    """One search for the places of some servers. It remembers the scheduler's verdicts."""

    def __init__(self, world: World, servers: Sequence[Server]) -> None:
        self._world = world
        self._servers = sorted(servers, key=lambda server: server.size, reverse=True)
        self._hosts = frozenset(world.free)
        self._verdicts: dict[Hashable, bool] = {}
        self._free = functools.cache(self._count_free)
        self._could_serve = functools.cache(world.could_serve)
        self._budget: float = math.inf
        # The last round of the exhaustive search left out moves that a longer plan could make.
        self._was_cut = False

    def nearest_clearing(self, state: State) -> Sequence[Server]:
        self._allow(self._world.servers)
        [server], self._budget = self._servers, BUDGET
        with contextlib.suppress(_OutOfBudget):
            for host, leaving in self._clearings(state, server):
                if any(self._accepting(server, [state.spot(host).without(*leaving)], state)):
                    return sorted(leaving, key=lambda other: other.size, reverse=True)
        return ()

    def run(self, may_move: Callable[[str], Sequence[Server]]) -> Outcome:
        self._allow(may_move)
        greedy = self._greedily()
        hopeful = [s for s in self._servers if s not in greedy.left or self._has_hope(s)]
        is_whole = set(greedy.left).isdisjoint(hopeful)
        if not (is_whole or self._is_room_enough(hopeful)):
            return greedy
        # A better plan moves fewer other servers than this.
        most = len(greedy.state.moves) - len(hopeful) if is_whole else math.inf
        spare = max((self._fewest_anywhere(State(), s) for s in hopeful), default=0)
        self._budget = BUDGET * (1 if is_whole else BUDGETS_FOR_ANY_PLAN)
        try:
            self._was_cut = True
            while self._was_cut and spare < most:
                self._was_cut = False
                if found := self._explore(State(), hopeful, spare, set()):
                    return Outcome(found, [s for s in self._servers if s not in hopeful])
                spare += 1
        except _OutOfBudget:
            return greedy._replace(is_unproven=not is_whole)
        finally:
            self._budget = math.inf
        return greedy

    def _allow(self, may_move: Callable[[str], Sequence[Server]]) -> None:
        self._may_move = functools.cache(may_move)
        self._fewest = functools.cache(self._count_fewest)
        self._hopes: dict[Server | None, bool] = {}

    def _has_hope(self, server: Server) -> bool:
        """Say whether any host would take the server once every other that may move had left."""
        kind = server if server.host else None  # The new servers are all alike.
        if kind not in self._hopes:
            counts = sorted((self._fewest(server.size, Spot(host)), host) for host in self._hosts)
            hosts = [h for count, h in counts if count < math.inf and self._could_serve(server, h)]
            spots = [Spot(host).without(*self._may_move(host)) for host in hosts]
            # The first few nearly always do, and each costs a call for each of its servers.
            some = spots[:4], *_in_parts(spots[4:])
            self._hopes[kind] = any(any(self._accepting(server, own, State())) for own in some)
        return self._hopes[kind]

    def _greedily(self) -> Outcome:
        state, failures = State(), 0
        left: list[Server] = []
        for server in self._servers:
            # A new server keeps its host to itself, as it will boot only after every move.
            kept = frozenset(move.to for move in state.moves if not move.server.host)
            after = self._directly(state, server, self._hosts)
            # New servers are alike, so after one has failed the rest would too.
            may_try = failures < MAX_FAILURES and (server.host or not left)
            if not after and may_try and self._has_hope(server):
                self._budget = BUDGET
                try:
                    clearings = (self._by_clearing(state, server, kept, d) for d in (1, 2))
                    after = next(filter(None, clearings), None)
                except _OutOfBudget:
                    failures += 1
                self._budget = math.inf
            state = after or state
            left += [] if after else [server]
        for server in list(left):  # A later server's clearing may have left room.
            if after := self._directly(state, server, self._hosts):
                state = after
                left.remove(server)
        return Outcome(state, left)

    def _directly(self, state: State, server: Server, hosts: Iterable[str]) -> State | None:
        """Put the server on the best of these hosts that takes it with no other move."""
        spot = next(self._destinations(state, server, hosts), None)
        return spot and state.after(server, spot.host)

    def _by_clearing(
        self, state: State, server: Server, kept: frozenset[str], depth: int
    ) -> State | None:
        """Move others off one host. With more depth, hosts may be cleared for those in turn."""
        for host, leaving in self._clearings(state, server):
            closed = kept | {host}
            is_open = self._hosts - closed
            if server.host and host in kept:
                continue
            if depth == 1 and not all(self._with_room(state, own, is_open) for own in leaving):
                continue
            if not any(self._accepting(server, [state.spot(host).without(*leaving)], state)):
                continue
            after: State | None = state
            for other in sorted(leaving, key=lambda other: other.size, reverse=True):
                if after:
                    moved = self._directly(after, other, is_open)
                    after = moved or (
                        self._by_clearing(after, other, closed, depth - 1) if depth > 1 else None
                    )
            if after and (done := self._directly(after, server, [host])):
                return done
        return None

    def _clearings(self, state: State, server: Server) -> Iterator[tuple[str, Sequence[Server]]]:
        """Yield hosts with the servers to move off them, the fewest and the gentlest first."""
        self._spend(len(self._hosts))
        spots = [state.spot(host) for host in sorted(self._hosts - {server.host})]
        least = {spot: self._fewest(server.size, spot) for spot in spots}
        # What the sizes do not show, such as NUMA nodes, may take a further server or two.
        counts = {int(n) + more for n in least.values() if n < math.inf for more in range(3)}
        for count in sorted(counts - {0}):
            sets = [
                (spot.host, leaving)
                for spot in spots
                if least[spot] <= count <= least[spot] + 2
                for leaving in self._sets(server.size, spot, count)
            ]
            sets.sort(key=lambda item: _pain(item[1]))
            yield from (item for item in sets if self._could_serve(server, item[0]))

    def _sets(self, size: Size, spot: Spot, count: int) -> Sequence[Sequence[Server]]:
        """Return the gentlest few sets of this many servers whose leaving frees this size."""
        lacking = [max(need - free, 0) for need, free in zip(size, self._free(spot))]

        def worth(server: Server) -> float:
            return sum(min(own / lack, 1) for own, lack in zip(server.size, lacking) if lack)

        useful_first = sorted(self._movable(spot), key=lambda own: (-worth(own), own.pain))
        seen = list(itertools.islice(itertools.combinations(useful_first, count), SETS_SEEN))
        self._spend(len(seen))
        enough = (some for some in seen if _covers(_total(some), lacking))
        return sorted(enough, key=_pain)[:SETS_TRIED]

    def _explore(
        self, state: State, waiting: Sequence[Server], spare: float, seen: set[Hashable]
    ) -> State | None:
        """Try every order of moves in which at most ``spare`` other servers move."""
        if (moves := frozenset(state.moves)) in seen:
            return None
        seen.add(moves)
        movers = [server for server in waiting if server.host]
        if not movers and (done := self._with_new_servers(state, waiting)):
            return done
        if not self._is_in_reach(state, waiting, spare):
            return None
        others = [o for host in sorted(self._hosts) for o in self._movable(state.spot(host))]
        self._was_cut |= bool(others) and not spare
        for server in [*movers, *(sorted(others, key=lambda other: other.pain) if spare else ())]:
            rest, left = (
                [own for own in waiting if own is not server],
                spare - (server not in movers),
            )
            if server in movers or self._is_in_reach(state.without(server), rest, left):
                for spot in self._destinations(state, server, self._hosts):
                    if found := self._explore(state.after(server, spot.host), rest, left, seen):
                        return found
        return None

    def _with_new_servers(self, state: State, servers: Sequence[Server]) -> State | None:
        """The first one's host may bind the others, by its rack or by their server group."""
        if not servers:
            return state
        for spot in self._destinations(state, servers[0], self._hosts):
            after: State | None = state.after(servers[0], spot.host)
            for server in servers[1:]:
                after = after and self._directly(after, server, self._hosts)
            if after:
                return after
        return None

    def _is_in_reach(self, state: State, waiting: Sequence[Server], spare: float) -> bool:
        """Say whether ``spare`` moves of other servers could make room for each that waits."""
        needs = max((self._fewest_anywhere(state, server) for server in waiting), default=0)
        self._was_cut |= spare < needs < math.inf
        return needs <= spare

    def _is_room_enough(self, servers: Collection[Server]) -> bool:
        return _covers(map(sum, zip((0, 0, 0), *self._world.free.values())), _total(servers))

    def _fewest_anywhere(self, state: State, server: Server) -> float:
        """No plan gives the server a place with fewer other moves than this."""
        self._spend(len(self._hosts))
        counts = sorted((self._fewest(server.size, state.spot(h)), h) for h in self._hosts)
        hopeful = itertools.takewhile(lambda item: item[0] < math.inf, counts)
        return next((n for n, host in hopeful if self._could_serve(server, host)), math.inf)

    def _count_fewest(self, size: Size, spot: Spot) -> float:
        """At least this many servers must leave the spot before it has this size free."""
        counts: list[float] = []
        for part, (need, free) in enumerate(zip(size, self._free(spot))):
            largest_first = sorted((own.size[part] for own in self._movable(spot)), reverse=True)
            frees = enumerate(itertools.accumulate(largest_first, initial=free))
            counts.append(next((count for count, total in frees if total >= need), math.inf))
        return max(counts)

    def _destinations(self, state: State, server: Server, hosts: Iterable[str]) -> Iterator[Spot]:
        spots = sorted(self._with_room(state, server, hosts), key=lambda s: (self._free(s), s.host))
        for some in _in_parts(spots):
            yield from self._accepting(server, some, state)

    def _with_room(self, state: State, server: Server, hosts: Iterable[str]) -> list[Spot]:
        spots = [state.spot(host) for host in hosts if host != server.host]
        self._spend(len(spots))
        return [spot for spot in spots if _covers(self._free(spot), server.size)]

    def _accepting(self, server: Server, spots: Sequence[Spot], state: State) -> Iterator[Spot]:
        """The scheduler is asked only if it has yet to judge one of these spots."""
        verdicts, bearing = self._verdicts, self._world.bearing(server, state)
        hopeful = [spot for spot in spots if verdicts.get((server, spot, bearing), True)]
        if all((server, spot, bearing) in verdicts for spot in hopeful):
            yield from hopeful
            return
        self._spend(QUESTION_COST)
        for spot in self._world.accepting(server, hopeful, state):
            verdicts[server, spot, bearing] = True
            yield spot
        for spot in hopeful:
            verdicts.setdefault((server, spot, bearing), False)

    def _movable(self, spot: Spot) -> list[Server]:
        return [server for server in self._may_move(spot.host) if server not in spot.gone]

    def _count_free(self, spot: Spot) -> Sequence[int]:
        freed, taken = _total(spot.gone), _total(server for server, _ in spot.came)
        return tuple(
            map(operator.sub, map(operator.add, self._world.free[spot.host], freed), taken)
        )

    def _spend(self, work: int) -> None:
        self._budget -= work
        if self._budget < 0:
            raise _OutOfBudget


def _in_parts(spots: Sequence[Spot]) -> list[Sequence[Spot]]:
    return [spots[first : first + HOSTS_ASKED] for first in range(0, len(spots), HOSTS_ASKED)]


def _total(servers: Iterable[Server]) -> Sequence[int]:
    return tuple(map(sum, zip((0, 0, 0), *(server.size for server in servers))))


def _covers(have: Iterable[int], need: Iterable[int]) -> bool:
    return all(map(operator.ge, have, need))


def _pain(servers: Collection[Server]) -> tuple[int, Sequence[int]]:
    """Return how many of the servers must stop to move, and then their size."""
    return sum(not server.is_live for server in servers), _total(servers)
