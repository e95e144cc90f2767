"""The search for moves, beside a brute force, on seeded small fleets."""

import random

import pytest

from accel_sched.commands.plan import search
from accel_sched.commands.plan.states import Server, State

HOST = (4, 64, 16)


class Fleet:
    """Servers have sizes, some hosts that they may not use, and rivals that they keep away from."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self.hosts = list("abcde"[: chance.randint(3, 5)])
        self.at, self.barred, self.rivals, self.locked = {}, {}, set(), set()
        for number in range(chance.randint(6, 12)):
            gpus = chance.choice([0, 1, 1, 2, 2, 3])
            size = gpus, chance.choice([8, 16, 32]), chance.choice([2, 4, 8, 10])
            server = Server(str(number), chance.choice(self.hosts), size, is_live=not gpus)
            self.barred[server] = {
                h for h in self.hosts if h != server.host and chance.random() < 0.1
            }
            self.rivals |= {server} if chance.random() < 0.2 else set()
            if self.takes(self.at, server, server.host):
                self.at[server] = server.host
                self.locked |= {server} if chance.random() < 0.05 else set()
        if seed % 2:
            self.open, self.goal = self.hosts[1:], self.servers("a")
        else:
            size = chance.choice([(4, 64, 16), (4, 32, 8), (3, 32, 8), (2, 32, 8)])
            self.open = self.hosts
            self.goal = [Server(f"new{n}", None, size) for n in range(chance.choice([1, 1, 2]))]
        self.free = {host: self.room(self.at, host) for host in self.open}

    def room(self, at, host):
        here = [server.size for server in at if at[server] == host]
        return tuple(total - sum(used) for total, *used in zip(HOST, *here))

    def takes(self, at, server, host):
        has_rival = server in self.rivals and any(at.get(other) == host for other in self.rivals)
        fits = all(need <= free for need, free in zip(server.size, self.room(at, host)))
        return fits and not has_rival and host not in self.barred.get(server, ())

    def servers(self, host):
        return [server for server in self.at if server.host == host]

    def movable(self, host):
        return [server for server in self.servers(host) if server not in self.locked]

    def could_serve(self, server, host):
        return host not in self.barred.get(server, ())

    def accepting(self, server, spots, state):
        for spot in spots:
            here = [s for s in self.servers(spot.host) if s not in spot.gone]
            if self.takes(dict.fromkeys([*here, *dict(spot.came)], spot.host), server, spot.host):
                yield spot

    def bearing(self, server, state):
        return None

    def is_done(self, at):
        at = dict(at)
        for server in self.goal:
            if server.host and at[server] == server.host:
                return False
            if not server.host:
                at[server] = next((h for h in self.open if self.takes(at, server, h)), None)
        return all(at.values())

    def fewest_moves(self):
        """Try every sequence of moves, breadth first."""
        level, count = {frozenset(self.at.items())}, 0
        while level:
            if any(self.is_done(dict(at)) for at in level):
                return count
            level, count = (
                {
                    frozenset({**at, server: host}.items())
                    for at in map(dict, level)
                    for server in at
                    if at[server] == server.host and server not in self.locked
                    for host in self.open
                    if host != server.host and self.takes(at, server, host)
                },
                count + 1,
            )
        return None

    def follow(self, moves):
        at = dict(self.at)
        for server, host in (move for move in moves if move.server.host):
            assert at[server] == server.host != host and server not in self.locked
            assert host in self.open and self.takes(at, server, host)
            at[server] = host
        return at


def test_it_finds_a_plan_whenever_a_brute_force_does_and_nearly_always_as_short():
    plans = shortest = with_helpers = 0
    for fleet in map(Fleet, range(300)):
        outcome = search.plan(
            fleet, [server for server in fleet.goal if server not in fleet.locked]
        )
        moves, fewest = [m for m in outcome.state.moves if m.server.host], fleet.fewest_moves()
        assert fleet.is_done(fleet.follow(moves)) == (fewest is not None)
        if fewest:
            plans, shortest = plans + 1, shortest + (len(moves) == fewest)
            with_helpers += fewest > sum(bool(server.host) for server in fleet.goal)
    assert plans > 100 and with_helpers > 50
    assert shortest >= 0.95 * plans


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        # Two live migrations come before one that stops a server.
        ({"a": [(1, 32, 8)], "b": [(0, 24, 4), (0, 24, 4), (1, 8, 1)]}, "b"),
        # Then the fewest servers move, and then the smallest.
        ({"a": [(1, 8, 2), (1, 8, 2), (1, 8, 2)], "b": [(3, 8, 2)]}, "b"),
        ({"a": [(3, 16, 2)], "b": [(3, 8, 2)]}, "b"),
    ],
)
def test_it_prefers_live_migration_and_then_few_and_small_servers(others, expected):
    fleet = Fleet(0)
    listed = [(host, size) for host, sizes in others.items() for size in sizes]
    fleet.at = {Server(str(n), h, size, not size[0]): h for n, (h, size) in enumerate(listed)}
    fleet.free = {host: fleet.room(fleet.at, host) for host in "abc"}
    fleet.barred = {(new := Server("new", None, (3, 56, 12))): {"c"}}
    outcome = search.plan(fleet, [new])
    assert {move.server.host for move in outcome.state.moves} == {expected, None}
    assert search.nearest_clearing(fleet, new, State())


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(search, "BUDGET", 0)
    outcomes = [search.plan(fleet, fleet.goal) for fleet in map(Fleet, range(0, 40, 2))]
    assert any(outcome.is_unproven for outcome in outcomes)
    assert all(outcome.left for outcome in outcomes if outcome.is_unproven)
