"""What whole_hosts and plan do for large servers, and what they cost the others.

Seeded traces run on 16 hosts of 8 GPUs. The choice of a host is ``packing_model``'s, and the pool's
rule and the search for moves are the plugin's own. Moves take no time here.
"""

from __future__ import annotations

import argparse
import collections
import types
from collections.abc import Iterator, Sequence
from typing import Any

from accel_sched.commands.plan import search, states
from accel_sched.model.hosts import Host as EngineHost
from accel_sched.model.pool_use import Holding, Use
from accel_sched.model.pools import Pool
from accel_sched.rules.whole_hosts import WholeHosts
from accel_sched.simulation.gpus.workload import GpuServer, Host
from benchmarks import packing_model, packing_seeds


class Replay:
    """This is also the search's World, in which a server fits wherever its size does."""

    def __init__(self, hosts: Sequence[Host], whole_hosts: int) -> None:
        self._hosts = {str(number): host for number, host in enumerate(hosts)}
        self._pool = Pool("all", "", frozenset(), whole_hosts=whole_hosts)
        self._scheduler = packing_model.Plugin()
        # Each running server has its end.
        self.running: dict[states.Server, float] = {}

    @property
    def free(self) -> dict[str, states.Size]:
        left = {name: [own.gpus, own.ram, own.vcpus] for name, own in self._hosts.items()}
        for server in self.running:
            left[server.host] = [free - used for free, used in zip(left[server.host], server.size)]
        return {name: tuple(sizes) for name, sizes in left.items()}

    def boot(self, number: int, server: GpuServer) -> bool:
        use = Use(self._pool, {name: host.gpus for name, host in self._hosts.items()})
        for own in self.running:
            use.add(Holding(own.id, "", own.host, own.size[0]))
        context: Any = types.SimpleNamespace(amount=server.gpus)
        rooms = {}
        for name, (gpus, ram, vcpus) in self.free.items():
            size, pools = self._hosts[name].gpus, (self._pool,)
            host = EngineHost(name, 0, 0, pools=pools, wholeness=use.wholeness[name], size=size)
            room = packing_model.Room(ram, vcpus, tuple(range(gpus)), size)
            is_kept = WholeHosts().refusal_in(context, host, {self._pool: use.room(None, "")})
            if room.holds(server) and not is_kept:
                rooms[int(name)] = room
        if (chosen := self._scheduler.choose(server, rooms)) is not None:
            self.running[_as_planned(number, server, str(chosen))] = server.end
        return chosen is not None

    def make_room(self, number: int, server: GpuServer) -> int:
        """Follow a plan if there is one, and return its number of moves."""
        world = types.SimpleNamespace(free=self.free, could_serve=lambda *_: True)
        world.servers = world.movable = lambda host: [s for s in self.running if s.host == host]
        world.accepting, world.bearing = lambda _, spots, __: iter(spots), lambda *_: None
        outcome = search.plan(world, [_as_planned(number, server, None)])
        moves = [] if outcome.left else [move for move in outcome.state.moves if move.server.host]
        for old, host in moves:
            self.running[states.Server(old.id, host, old.size)] = self.running.pop(old)
        return len(moves)


def _as_planned(number: int, server: GpuServer, host: str | None) -> states.Server:
    return states.Server(str(number), host, (server.gpus, server.ram, server.vcpus))


def events(trace: packing_seeds.Trace, whole_hosts: int, plans: bool) -> Iterator[tuple[str, int]]:
    hosts, servers = trace
    replay = Replay(hosts, whole_hosts)
    for number, server in enumerate(servers):
        replay.running = {own: end for own, end in replay.running.items() if end > server.start}
        size = "large" if server.gpus == hosts[0].gpus else "small"
        is_placed = replay.boot(number, server)
        if plans and not is_placed and size == "large":
            yield "moves", (moves := replay.make_room(number, server))
            is_placed = bool(moves) and replay.boot(number, server)
            yield "plans", is_placed
        yield from ((size, 1), (f"{size} refused", not is_placed))
        yield from (("gpus", server.gpus), ("gpus refused", server.gpus * (not is_placed)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=30, help="traces of each family")
    seeds = range(parser.parse_args().seeds)
    for family in packing_seeds.uniform, packing_seeds.flavors:
        for whole_hosts, plans in (0, False), (1, False), (2, False), (0, True), (1, True):
            total = collections.Counter[str]()
            for trace in map(family, seeds):
                for name, count in events(trace, whole_hosts, plans):
                    total[name] += count
            shares = (
                f"{n} {total[f'{n} refused'] / total[n]:.1%}" for n in ("large", "small", "gpus")
            )
            moves = f"; {total['moves'] / total['plans']:.1f} moves a plan" if plans else ""
            title = f"{family.__name__}, whole_hosts {whole_hosts}{', plans' * plans}"
            print(f"{title}: refuses {', '.join(shares)}{moves}", flush=True)


if __name__ == "__main__":
    main()
