"""Reading where other servers are heading, and showing that in Nova's host states.

Nova's filters, its weighers and our rules then all see a host as it will be once those servers have
arrived. Placement says who holds an allocation, and Nova's databases say what each asked for.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import cachetools
import nova.conf
import os_resource_classes as orc
from nova import objects
from nova.pci import stats

from accel_sched.clients.placement import PlacementClient
from accel_sched.engine.ports import Peer, Racers, Reading
from accel_sched.errors import ServiceError
from accel_sched.model.candidates import Allocations, Candidate, Summaries, Summary
from accel_sched.model.hosts import HostFacts
from accel_sched.model.request import AFFINITY
from accel_sched.nova import arrivals, pci, rows
from accel_sched.nova.arrivals import Ledger, Tenant
from accel_sched.nova.hosts import HostState, LoadedHosts
from accel_sched.nova.projection import Arrival, Hardware, Projection
from accel_sched.nova.request_spec import field

CONF = nova.conf.CONF

# Before it ranks, a request reads at most this many of the hosts that servers are heading for.
MAX_HOSTS_AHEAD = 32
MAX_LEDGERS = 1024
# Seconds for which a ledger may spare a call. A host is always read afresh around its claim.
LEDGER_LIFETIME = 300
UNREAD = (
    "Other servers' claims could not be read: {}. Claims stand unverified, as in stock Nova, so "
    "servers that are scheduled together may collide on their host."
)


class Others(NamedTuple):
    """The servers of other requests that hold an allocation on one host."""

    ledger: Ledger
    tenants: Mapping[str, Tenant]
    # These two are read only for a request that needs PCI devices or NUMA nodes.
    reported: Hardware | None = None
    arrivals: Sequence[Arrival] = ()


class RecentLedgers:
    """The ledgers that a worker has read lately, so that a burst reads each host once per change.

    Its threads share it.
    """

    def __init__(self) -> None:
        self._ledgers: cachetools.TTLCache[str, Ledger] = cachetools.TTLCache(
            MAX_LEDGERS, LEDGER_LIFETIME
        )
        self._lock = threading.Lock()

    def keep(self, host: str, ledger: Ledger) -> None:
        with self._lock:
            self._ledgers[host] = ledger

    def matching(self, host: str, used_ram: int) -> Ledger | None:
        """Return the host's ledger if it still adds up to the RAM that placement shows as used."""
        with self._lock:
            ledger = self._ledgers.get(host)
        return ledger if ledger and _totals(ledger)[orc.MEMORY_MB] == used_ram else None


class Worker(Protocol):
    """What the racers need of the worker's Runtime."""

    options: Any
    ledgers: RecentLedgers

    def warner(self, template: str) -> Callable[[str], None]: ...


class CloudRacers(Racers):
    """The other servers that one request competes with, from placement and Nova's databases."""

    def __init__(
        self,
        spec: Any,
        servers: Sequence[str],
        hosts: LoadedHosts,
        placement: PlacementClient,
        reader: pci.PciReader,
        worker: Worker,
    ) -> None:
        # In shadow mode the spec must stay as Nova made it.
        self.steers = not worker.options.shadow
        self.may_read = not (field(spec, "force_hosts") or field(spec, "force_nodes"))
        # These are the claims that the request's earlier servers hold.
        self.own_claims: dict[str, Candidate] = {}
        self._context = hosts.context
        self._group = field(spec, "instance_group")
        self._servers = frozenset(servers)
        # Nova overwrites the topology with each server's seating.
        topology = field(spec, "numa_topology")
        requests = pci.requests_of(field(spec, "pci_requests"))
        self._asked = Arrival("", topology and topology.obj_clone(), requests, is_decided=True)
        self._hosts = hosts
        self._placement = placement
        self._reader = reader
        self._recent = worker.ledgers
        self._warn = worker.warner(UNREAD)
        # Nova's state of each of these hosts was right, with no server on its way, at this ledger.
        self._quiet: dict[str, Ledger] = {}
        self._peer_states: dict[str, HostState] = {}
        # These stand for members of the group in a host's instances, where Nova has none yet.
        self._stand_ins: dict[str, Any] = {}
        self._reads_ahead_left = MAX_HOSTS_AHEAD

    @contextlib.contextmanager
    def unless_unreadable(self) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            self.may_read, self.has_failed = False, True
            self._warn(str(error))

    def read(self, host: str, counts_hardware: bool) -> Reading:
        [state] = self._hosts.states([host])
        return self._reading(state, self._ledger(host), counts_hardware)

    def peers(self, most: int | None) -> Iterator[Peer]:
        for member in self._members()[:most]:
            held = self._placement.allocations(member)
            nodes = [uuid for uuid, amounts in held.items() if orc.MEMORY_MB in amounts]
            # A member that was sent to a dead host will never be built there.
            for state in filter(self._hosts.is_up, self._hosts.states(nodes)):
                ledger = {member: held[state.uuid]}
                if tenant := self._read_others(state, ledger, False).tenants.get(member):
                    self._peer_states[member] = state
                    yield Peer(member, state.host, tenant.is_decided)

    def expect(self, peer: Peer) -> bool:
        """Show Nova's filters and weighers this member. Return whether its host is now required."""
        self._show_members(self._peer_states[peer.server], {peer.server})
        is_required = self.steers and self._group.policy == AFFINITY
        if is_required:
            self._group.hosts = [peer.host]
        return is_required

    def are_others_booting(self) -> bool:
        return rows.are_others_booting(self._context, self._servers)

    def read_ahead(
        self, hosts: Collection[str], summaries: Summaries, recalls: bool
    ) -> Iterator[tuple[str, Reading]]:
        busy = self._with_unbuilt_servers(hosts, summaries)[: self._reads_ahead_left]
        self._reads_ahead_left -= len(busy)
        for state in self._hosts.states(busy):
            ram = used(summaries[state.uuid], orc.MEMORY_MB)
            recalled = self._recent.matching(state.uuid, ram) if recalls else None
            reading = self._reading(state, recalled or self._ledger(state.uuid), True)
            yield state.uuid, reading._replace(is_recalled=bool(recalled))

    def _with_unbuilt_servers(self, hosts: Collection[str], summaries: Summaries) -> list[str]:
        """Return the hosts worth a call: those that have more allocated than they have built."""
        nodes, suspects = self._hosts.nodes, []
        for host in hosts:
            node = nodes[host]
            is_ahead = is_ahead_of_row(summaries[host], node.used_cpus, node.used_ram)
            if is_ahead and self._has_devices(node):
                suspects.append(host)
        found = []
        for some in self._hosts.by_cell(sorted(suspects)):
            names = {nodes[host].host for host in some}
            built = self._hosts.ask(some[0], functools.partial(rows.built_ram, hosts=names))
            found += [
                host
                for host in some
                if used(summaries[host], orc.MEMORY_MB)
                > built.get((nodes[host].host, nodes[host].name), 0)
            ]
        return found

    def _has_devices(self, node: rows.Node) -> bool:
        pools, serves = node.report.pools, self._reader.serves
        return all(
            sum(pool.free for pool in pools if request.id in serves(pool)) >= request.devices
            for request in self._reader.requests
        )

    def _ledger(self, host: str) -> Ledger:
        ledger = self._placement.consumers(host)
        self._recent.keep(host, ledger)
        return ledger

    def _members(self) -> list[str]:
        """Nova's list is from before the request, so it lacks members that have joined since."""
        group = field(self._group, "uuid")
        listed = rows.members(self._context, group) if group else self._group.members or ()
        return [member for member in listed if member not in self._servers]

    def _reading(self, state: HostState, ledger: Ledger, counts_hardware: bool) -> Reading:
        foreign = {uuid: amounts for uuid, amounts in ledger.items() if uuid not in self._servers}
        own = {uuid: ledger[uuid] for uuid in self.own_claims if uuid in ledger}
        reading = Reading(_totals({**foreign, **own}))
        members = foreign.keys() & self._members() if foreign and self._group else set()
        if not counts_hardware or self._quiet.get(state.uuid) == foreign:
            others = self._read_others(state, {uuid: foreign[uuid] for uuid in members}, False)
        else:
            others = self._read_others(state, foreign, True)
            reading = self._with_hardware(reading, state, others, own)
        if not self._group:
            return reading
        live = {uuid: others.tenants[uuid] for uuid in members & others.tenants.keys()}
        return self._with_members(reading, state, live, own)

    def _with_hardware(
        self, reading: Reading, state: HostState, others: Others, own: Collection[str]
    ) -> Reading:
        assert others.reported
        earlier = [self._own(self.own_claims[server]) for server in own]
        projection = Projection(others.reported, [*earlier, *others.arrivals])
        differs = projection.hardware.usage != Hardware(state.numa_topology, state.pci_stats).usage

        def show(facts: HostFacts) -> HostFacts:
            if differs:
                state.numa_topology, state.pci_stats, _ = projection.hardware
                self._hosts.projected.add(state.uuid)
            # Nova has loaded the host since its row was read, and may know more even so.
            return facts._replace(report=pci.report_of(state))

        if not (differs or others.arrivals):  # Nova's filters have judged this very host.
            self._quiet[state.uuid] = others.ledger
            return reading._replace(show=show)
        self._quiet.pop(state.uuid, None)
        return reading._replace(
            differs=differs,
            show=show,
            room_for=lambda candidate: projection.room_for(self._own(candidate)),
            undecided=projection.undecided,
        )

    def _with_members(
        self, reading: Reading, state: HostState, live: Mapping[str, Tenant], own: Collection[str]
    ) -> Reading:
        shown = state.instances.keys() - self._novas_instances(state).keys()
        known_to_nova = (state.instances.keys() & (self._group.members or ())) - shown
        joined = live.keys() - known_to_nova - shown
        # Nova lets a server be resized on its own host, whatever else is there.
        stays = not self._servers.difference(own).isdisjoint(state.instances)

        def show(facts: HostFacts) -> HostFacts:
            self._show_members(state, live.keys())
            return reading.show(facts)._replace(group_members=self._hosts.count_members(state.uuid))

        return reading._replace(
            members=0 if stays else len({*live, *known_to_nova, *own}),
            has_new_members=bool(joined),
            differs=reading.differs or bool(joined or shown - live.keys()),
            show=show,
            undecided=reading.undecided.union(u for u in live if not live[u].is_decided),
        )

    def _show_members(self, state: HostState, members: Collection[str]) -> None:
        if not self.steers:
            return
        # Nova's own dictionary is shared with other requests, so it must not change.
        state.instances = {u: self._stand_in(u) for u in members} | self._novas_instances(state)
        listed = self._group.members or []
        self._group.members = list(dict.fromkeys([*listed, *members]))

    def _stand_in(self, member: str) -> Any:
        """A weigher may ask for the image of each instance on a host."""
        if member not in self._stand_ins:
            self._stand_ins[member] = objects.Instance(self._context, uuid=member, image_ref="")
        return self._stand_ins[member]

    def _novas_instances(self, state: HostState) -> dict[str, Any]:
        listed = state.instances.items()
        return {uuid: server for uuid, server in listed if server is not self._stand_ins.get(uuid)}

    def _read_others(self, state: HostState, ledger: Ledger, counts_hardware: bool) -> Others:
        if not (ledger or counts_hardware):
            return Others(ledger, {})
        of_host = functools.partial(rows.of_host, host=state.uuid, consumers=list(ledger))
        if not (cell_rows := self._hosts.ask(state.uuid, of_host)):
            raise ServiceError(f"host {state.host} has been deleted")
        if not counts_hardware:
            return Others(
                ledger, arrivals.tenants(self._context, ledger, cell_rows, self._placement)
            )
        known = self._asked.pci_requests
        return read_others(self._context, state, ledger, cell_rows, self._placement, known)

    def _own(self, candidate: Candidate) -> Arrival:
        held = candidate["allocations"].items()
        return _in_placement(self._asked, lambda: {u: share["resources"] for u, share in held})


def read_others(
    context: Any,
    state: HostState,
    ledger: Ledger,
    cell_rows: rows.HostRows,
    placement: PlacementClient,
    known_requests: Sequence[Any],
) -> Others:
    """Return a host's servers, what it has reported, and what is on its way there."""
    tenants = arrivals.tenants(context, ledger, cell_rows, placement)
    topology, pools = reported = arrivals.reported(cell_rows, ledger)
    pci_stats = stats.PciDeviceStats(topology)
    pci_stats.pools = pools
    limits = objects.NUMATopologyLimits(
        cpu_allocation_ratio=state.cpu_allocation_ratio,
        ram_allocation_ratio=state.ram_allocation_ratio,
    )
    coming = arrivals.on_their_way(context, ledger, cell_rows, tenants, reported, known_requests)
    with_providers = [
        _in_placement(arrival, functools.partial(placement.allocations, arrival.server))
        for arrival in sorted(coming, key=lambda arrival: not arrival.is_decided)
    ]
    return Others(ledger, tenants, Hardware(topology, pci_stats, limits), with_providers)


def is_ahead_of_row(summary: Summary, rows_cpus: int, rows_ram: int) -> bool:
    """A compute node's row includes its reserved amounts, so a difference is only a hint."""
    cpus, ram = used(summary, orc.VCPU) + used(summary, orc.PCPU), used(summary, orc.MEMORY_MB)
    return bool(ram) and (cpus != rows_cpus or ram > rows_ram)


def _in_placement(arrival: Arrival, held: Callable[[], Allocations]) -> Arrival:
    """With PCI in placement, an alias's devices matter only for their NUMA nodes."""
    ports = [request for request in arrival.pci_requests if not field(request, "alias_name")]
    if not CONF.filter_scheduler.pci_in_placement or len(ports) == len(arrival.pci_requests):
        return arrival
    if not arrival.topology:
        return arrival._replace(pci_requests=ports)
    return arrival._replace(providers={u: sum(amounts.values()) for u, amounts in held().items()})


def used(summary: Summary, resource_class: str) -> int:
    resource = summary["resources"].get(resource_class)
    return int(resource["used"]) if resource else 0


def _totals(ledger: Ledger) -> collections.Counter[str]:
    return sum(map(collections.Counter, ledger.values()), collections.Counter())
