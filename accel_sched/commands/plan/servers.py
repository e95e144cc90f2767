"""The cloud's servers as the search sees them: their sizes, and whether and how each can move."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from accel_sched.commands.plan.states import Server, Size
from accel_sched.commands.shared import flavors, projects, query
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.view import SchedulerView
from accel_sched.engine.accounts import Asked, Books, Devices, PoolRecords, Tenant
from accel_sched.errors import ServiceError
from accel_sched.model import moves
from accel_sched.model.pools import Pool
from accel_sched.nova import residents


class Roster:
    """Every server that is on a host or on its way to one, from one reading."""

    def __init__(self, view: SchedulerView, records: PoolRecords) -> None:
        self._states = view.states
        nodes = {(state.host, state.nodename): uuid for uuid, state in self._states.items()}
        found = itertools.chain.from_iterable(view.ask_cells(residents.read))
        self.residents = {own.id: own for own in found if (own.host, own.node) in nodes}
        names = frozenset(name for name, _ in nodes)
        # A pool may also have hosts that take no server, such as those of a disabled cell.
        everywhere = names.union(*(pool.hosts for pool in view.aggregates().pools()))
        self._accounts = projects.read_accounts(view, records, [Pool("", "", everywhere)])
        books = self._accounts.books
        if unread := (names & books.failures.keys()) - {own.name for own in books.hosts.values()}:
            raise ServiceError(f"the servers could not be read: {books.failures[min(unread)]}")
        # Each server has what the pools count it for.
        self.tenants = {own.server: own for own in books.tenants}
        # Each server that has turned out to be immovable has words that follow "It".
        self.obstacles = {own.id: own.obstacle for own in self.residents.values() if own.obstacle}
        self._held: dict[str | None, dict[str, int]] = collections.defaultdict(dict)
        for holding in self._accounts.holdings:
            self._held[holding.host][holding.server] = holding.amount
        self._by_host: dict[str, list[Server]] = collections.defaultdict(list)
        self._flavors: dict[int, tuple[Flavor, tuple[int, int]]] = {}
        for own in self.residents.values():
            host = nodes[own.host, own.node]
            flavor, ram_and_cpus = self._flavor_of(own.flavor)
            size = self._held[host].get(own.id, 0), *ram_and_cpus
            self._by_host[host].append(Server(own.id, host, size, own.method == moves.LIVE_MIGRATE))
            if flavor.is_bare_metal:
                self.obstacles[own.id] = "is a bare-metal server"
            elif view.is_down(host):
                self.obstacles[own.id] = "is on a host that is down, and needs an evacuation"
            elif own.id not in self.tenants:
                self.obstacles[own.id] = "is being deleted or moved"

    def books(self, pools: Collection[Pool]) -> Books:
        """Return the part of the reading that is about these pools."""
        books = self._accounts.books
        hosts = {
            uuid: host
            for uuid, host in books.hosts.items()
            if any(host.name in pool.hosts for pool in pools)
        }
        tenants = [tenant for tenant in books.tenants if not tenant.host or tenant.host in hosts]
        return books._replace(hosts=hosts, tenants=tenants)

    def on(self, host: str) -> Sequence[Server]:
        return self._by_host.get(host, ())

    def passing(self, host: str) -> Iterator[Server]:
        """Yield those that are on their way to the host, or that may yet be sent back to it."""
        others = self._held[host].keys() - {own.id for own in self.on(host)}
        return (Server(uuid, host, (0, 0, 0)) for uuid in sorted(others))

    def free_accelerators(self, host: str) -> int:
        known = self._accounts.books.hosts.get(host)
        installed = self._accounts.counter.installed(host, known) if known else 0
        return max(installed - sum(self._held[host].values()), 0)

    def imagine(self, flavor: Flavor, devices: Devices, project: str, count: int) -> list[Server]:
        """Return new servers, which have no host."""
        size: Size = self._accounts.counter.asked(devices), *_ram_and_cpus(flavor)
        new = [Server(f"new {number}", None, size) for number in range(count)]
        self.tenants.update({own.id: Tenant(own.id, project, None, Asked(devices)) for own in new})
        return new

    def method(self, server: Server, to: str) -> str | None:
        """Nova moves a server within its cell, and live only to a hypervisor that is no older."""
        old, new, own = self._states[server.host or to], self._states[to], self.residents[server.id]
        if (new.cell_uuid, new.hypervisor_type) != (old.cell_uuid, old.hypervisor_type):
            return None
        if server.is_live and (new.hypervisor_version or 0) < (old.hypervisor_version or 0):
            return None if own.is_paused else moves.MIGRATE
        return own.method

    def name_of(self, host: str) -> str:
        return str(self._states[host].host)

    def _flavor_of(self, fields: Mapping[str, Any]) -> tuple[Flavor, tuple[int, int]]:
        """The servers of one flavor share its fields, so each is worked out once."""
        if id(fields) not in self._flavors:
            flavor = flavors.from_fields(fields)
            self._flavors[id(fields)] = flavor, _ram_and_cpus(flavor)
        return self._flavors[id(fields)]


def _ram_and_cpus(flavor: Flavor) -> tuple[int, int]:
    shape = query.size_of(flavor)
    return shape.ram, shape.cpus + shape.pinned_cpus
