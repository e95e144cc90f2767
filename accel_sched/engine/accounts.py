"""The use of some pools, added up from Nova's records of their hosts and servers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

import os_resource_classes as orc
import os_traits

from accel_sched.model.candidates import Summaries, Summary, by_root
from accel_sched.model.classes import ResourceClasses
from accel_sched.model.pci_roles import PciFunction
from accel_sched.model.pool_use import Holding, Use
from accel_sched.model.pools import Pool

# Each kind of device that a server asks for has its classes and its amount. A PCI alias may give
# two classes: the product's, and the site's name for it.
Devices = tuple[tuple[tuple[str, ...], int], ...]


class Asked(NamedTuple):
    """What a flavor asks for beside its host's CPUs, RAM and disk."""

    devices: Devices
    # The devices of this device profile have yet to be added.
    profile: str | None = None


class Tenant(NamedTuple):
    """A live server on one compute node, or with no node if it may be on its way to any."""

    server: str
    project: str
    host: str | None
    asked: Asked
    is_decided: bool = True
    is_evacuated: bool = False


class PoolHost(NamedTuple):
    """A compute node, as its cell's database has it."""

    # Aggregates list it under this name.
    name: str
    is_in_service: bool
    # The PCI tracker has this many devices like each of these functions, free or not.
    functions: tuple[tuple[PciFunction, int], ...] = ()


class Books(NamedTuple):
    """One reading of the pools. A server that is moving is among the tenants more than once."""

    hosts: Mapping[str, PoolHost] = {}
    tenants: Sequence[Tenant] = ()
    # Each host that could not be read has the cause, by its name.
    failures: Mapping[str, str] = {}
    # Servers get these custom classes from no child provider. Such a class may be a licence.
    unnested_classes: Collection[str] = ()


class PoolRecords(Protocol):
    """Where the engine reads who holds what: Nova's databases, and placement."""

    def books(self, pools: Collection[Pool]) -> Books: ...

    def summaries(self, pools: Collection[Pool]) -> Summaries:
        """Return the providers of the pools' hosts that have any RAM free. May raise."""

    def hosts_of(self, server: str) -> Collection[str]:
        """Return the compute nodes on which the server has an allocation. May raise."""


class AcceleratorCounter:
    """Counts the accelerators that a server asks for, and those that a host has."""

    def __init__(self, classes: ResourceClasses, summaries: Summaries) -> None:
        # With this, a host that placement has not shown is known to have no room.
        self.has_seen_all = False
        self._classes = classes
        self._is_accelerator = functools.cache(classes.is_accelerator)
        self._trees: dict[str, list[Summary]] = {}
        self._in_placement: dict[str, int] = {}
        # The providers have shown these classes to be accelerators, and these to be none.
        self._shown: dict[bool, set[str]] = {True: set(), False: set()}
        self._amounts: dict[Devices, int] = {}
        self.add(summaries)

    def add(self, summaries: Summaries) -> None:
        """A host that is known stays as it was first seen."""
        for root, tree in by_root(summaries).items():
            if root not in self._trees:
                self._trees[root] = list(tree.values())
                self._in_placement[root] = sum(map(self._count, tree.values()))
        self._amounts.clear()

    def learn(self, books: Books) -> None:
        """The books show which classes are NICs, the side functions of cards, or licences."""
        for functions in {host.functions for host in books.hosts.values()}:
            self._classes.pci.learn([function for function, _ in functions])
        self._is_accelerator.cache_clear()
        self._amounts.clear()
        for name in books.unnested_classes:
            self._shown[self._is_accelerator(name, False)].add(name)

    def asked(self, devices: Devices) -> int:
        if (amount := self._amounts.get(devices)) is None:
            counted = (n for names, n in devices if all(map(self._counts_as_accelerator, names)))
            amount = self._amounts[devices] = sum(counted)
        return amount

    def installed(self, uuid: str, host: PoolHost) -> int:
        traits = (summary["traits"] for summary in self._trees.get(uuid, ()))
        # A host that reports its PCI devices to placement has none that the tracker alone has.
        is_placed = any(os_traits.COMPUTE_MANAGED_PCI_DEVICE in own for own in traits)
        tracked = (n for own, n in host.functions if self._is_accelerator(own.product, True))
        return self._in_placement.get(uuid, 0) + (0 if is_placed else sum(tracked))

    def in_service(self, uuid: str, host: PoolHost) -> int | None:
        """Return None if placement has yet to show the host. No server fits on one without RAM."""
        if host.is_in_service and uuid not in self._trees and not self.has_seen_all:
            return None
        rams = (summary["resources"].get(orc.MEMORY_MB) for summary in self._trees.get(uuid, ()))
        has_ram = any(ram and ram["used"] < ram["capacity"] for ram in rams)
        return self.installed(uuid, host) if host.is_in_service and has_ram else 0

    def _count(self, summary: Summary) -> int:
        """A drained device counts only for as long as a server has it."""
        is_nested, count = summary["parent_provider_uuid"] is not None, 0
        traits = tuple(summary["traits"]) if is_nested else ()
        for name, resource in summary["resources"].items():
            is_accelerator = self._is_accelerator(name, is_nested, traits)
            self._shown[is_accelerator].add(name)
            count += max(resource["capacity"], resource["used"]) * is_accelerator
        return count

    def _counts_as_accelerator(self, name: str) -> bool:
        """Until placement shows otherwise, a custom class is taken for an accelerator."""
        may_be = name not in self._shown[False] and self._is_accelerator(name, True)
        return may_be or name in self._shown[True]


class Accounts:
    """The holdings of one reading, with those that have been found or made since."""

    def __init__(self, pools: Sequence[Pool], books: Books, counter: AcceleratorCounter) -> None:
        counter.learn(books)
        self.pools, self.books, self.counter = pools, books, counter
        listed = [
            Holding(server, project, host, counter.asked(asked.devices), is_decided)
            for server, project, host, asked, is_decided, _ in books.tenants
        ]
        self.holdings = [holding for holding in listed if holding.host]
        # Placement has yet to be asked where these servers are heading.
        self.arrivals = [holding for holding in listed if not holding.host]

    def locate(self, arrival: Holding, records: PoolRecords) -> list[Holding]:
        """Return what the server holds, which is nothing until it has claimed."""
        found = [arrival._replace(host=host) for host in records.hosts_of(arrival.server)]
        self.arrivals.remove(arrival)
        self.holdings += found
        return found

    def failure(self, pool: Pool) -> str:
        failures = self.books.failures
        return next((failures[name] for name in failures if name in pool.hosts), "")

    def empty_use(self, pool: Pool) -> Use:
        hosts = ((uuid, host) for uuid, host in self.books.hosts.items() if host.name in pool.hosts)
        return Use(pool, {uuid: self.counter.in_service(uuid, host) for uuid, host in hosts})

    def uses(self, add: Callable[[Use, Holding], None] = Use.add) -> dict[Pool, Use]:
        uses = {pool: self.empty_use(pool) for pool in self.pools}
        for use in uses.values():
            for holding in self.holdings:
                add(use, holding)
        return uses
