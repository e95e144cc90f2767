"""Reading where other servers are heading, and showing that in Nova's host states.

Nova's filters, its weighers and our rules then all see a host as it will be once those servers have
arrived. Placement says who holds an allocation, and Nova's databases say what each asked for.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import nova.conf
import os_resource_classes as orc
from nova import objects
from nova.pci import stats

from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.errors import ServiceError
from accel_sched.fleet.candidates import Allocations, Candidate, Summaries
from accel_sched.nova import arrivals, ledgers, pci, server_rows
from accel_sched.nova.arrivals import Tenant
from accel_sched.nova.hosts import HostState, LoadedHosts
from accel_sched.nova.ledgers import Ledger, RecentLedgers
from accel_sched.nova.projection import Arrival, Hardware, Projection
from accel_sched.nova.request_spec import field
from accel_sched.schedule.services import Peer, Reading

CONF = nova.conf.CONF

# Before it ranks, a request reads at most this many of the hosts that servers are heading for.
MAX_HOSTS_AHEAD = 32


class _Others(NamedTuple):
    """The servers of other requests that hold an allocation on one host."""

    ledger: Ledger
    tenants: Mapping[str, Tenant]
    # These two are read only for a request that needs PCI devices or NUMA nodes.
    reported: Hardware | None = None
    arrivals: Sequence[Arrival] = ()


class Racers:
    """The other servers that one request competes with. Its reads raise ServiceError."""

    def __init__(
        self,
        spec: Any,
        servers: Sequence[str],
        hosts: LoadedHosts,
        placement: SchedulingPlacement,
        recent: RecentLedgers,
        forget_report: Callable[[str], None],
        steers: bool,
    ) -> None:
        """``forget_report`` is told of a host state whose devices or nodes have been replaced.

        Unless the request ``steers``, its spec must stay as Nova made it.
        """
        self._steers = steers
        self.may_choose = not (field(spec, "force_hosts") or field(spec, "force_nodes"))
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
        self._recent = recent
        self._forget_report = forget_report
        # Nova's state of each of these hosts was right, with no server on its way, at this ledger.
        self._quiet: dict[str, Ledger] = {}
        self._expected: Peer | None = None
        self._reads_ahead_left = MAX_HOSTS_AHEAD

    def read(self, host: str, counts_hardware: bool) -> Reading:
        return self._reading(self._hosts.state_of(host), self._ledger(host), counts_hardware)

    def peers(self, most: int | None) -> Iterator[Peer]:
        for member in self._members()[:most]:
            held = self._placement.allocations(member)
            nodes = [uuid for uuid, amounts in held.items() if orc.MEMORY_MB in amounts]
            # A member that was sent to a dead host will never be built there.
            for state in filter(self._hosts.is_up, self._hosts.states(nodes)):
                ledger = {member: held[state.uuid]}
                if tenant := self._read_others(state, ledger, False).tenants.get(member):
                    yield Peer(member, state.host, tenant.is_decided)

    def expect(self, peer: Peer) -> None:
        """Show this member in its host's state, once that is loaded."""
        self._expected = peer

    def are_others_booting(self) -> bool:
        return server_rows.are_others_booting(self._context, self._servers)

    def show_expected(self, hosts: Collection[str]) -> list[str]:
        if not (peer := self._expected):
            return []
        states = [state for state in self._hosts.states(hosts) if state.host == peer.host]
        for state in states:
            self._show_members(state, {peer.server})
        return [state.uuid for state in states]

    def read_ahead(
        self, hosts: Collection[str], summaries: Summaries, recalls: bool
    ) -> Iterator[tuple[str, Reading]]:
        busy = self._with_unbuilt_servers(self._hosts.states(hosts), summaries)
        for state in busy[: self._reads_ahead_left]:
            self._reads_ahead_left -= 1
            used = _used(summaries, state, orc.MEMORY_MB)
            recalled = self._recent.matching(state.uuid, used) if recalls else None
            reading = self._reading(state, recalled or self._ledger(state.uuid), True)
            yield state.uuid, reading._replace(is_recalled=bool(recalled))

    def _with_unbuilt_servers(
        self, states: Sequence[HostState], summaries: Summaries
    ) -> list[HostState]:
        """Return the hosts worth a call: those that have more allocated than they have built."""
        by_cell: dict[str, list[HostState]] = {}
        for state in states:
            cpus = _used(summaries, state, orc.VCPU) + _used(summaries, state, orc.PCPU)
            reported_ram = state.total_usable_ram_mb - state.free_ram_mb
            # The node's figures include its reserved amounts, so a difference is only a hint.
            if cpus != state.vcpus_used or _used(summaries, state, orc.MEMORY_MB) > reported_ram:
                by_cell.setdefault(state.cell_uuid, []).append(state)
        found = []
        for cell, some in by_cell.items():
            names = {state.host for state in some}
            built = self._hosts.ask(cell, functools.partial(server_rows.built_ram, hosts=names))
            found += [
                state
                for state in some
                if _used(summaries, state, orc.MEMORY_MB)
                > built.get((state.host, state.nodename), 0)
                if self._has_devices(state)
            ]
        return found

    def _has_devices(self, state: HostState) -> bool:
        requests = list(self._asked.pci_requests)
        return not requests or bool(
            state.pci_stats and state.pci_stats.support_requests(requests, None)
        )

    def _ledger(self, host: str) -> Ledger:
        ledger = self._placement.consumers(host)
        self._recent.keep(host, ledger)
        return ledger

    def _members(self) -> list[str]:
        """Nova's list is from before the request, so it lacks members that have joined since."""
        group = field(self._group, "uuid")
        listed = server_rows.members(self._context, group) if group else self._group.members or ()
        return [member for member in listed if member not in self._servers]

    def _reading(self, state: HostState, ledger: Ledger, counts_hardware: bool) -> Reading:
        foreign = {uuid: amounts for uuid, amounts in ledger.items() if uuid not in self._servers}
        own = {uuid: ledger[uuid] for uuid in self.own_claims if uuid in ledger}
        reading = Reading(ledgers.totals({**foreign, **own}))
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
        self, reading: Reading, state: HostState, others: _Others, own: Collection[str]
    ) -> Reading:
        assert others.reported
        earlier = [self._own(self.own_claims[server]) for server in own]
        projection = Projection(others.reported, [*earlier, *others.arrivals])
        differs = projection.hardware.usage != Hardware(state.numa_topology, state.pci_stats).usage
        if not (differs or others.arrivals):  # Nova's filters have judged this very host.
            self._quiet[state.uuid] = others.ledger
            return reading
        self._quiet.pop(state.uuid, None)

        def show() -> None:
            if differs:
                state.numa_topology, state.pci_stats, _ = projection.hardware
                self._forget_report(state.uuid)

        return reading._replace(
            differs=differs,
            show=show,
            room_for=lambda candidate: projection.room_for(self._own(candidate)),
            undecided=projection.undecided,
            is_overfull=projection.is_overfull,
        )

    def _with_members(
        self, reading: Reading, state: HostState, live: Mapping[str, Tenant], own: Collection[str]
    ) -> Reading:
        shown = {uuid for uuid, server in state.instances.items() if isinstance(server, _Member)}
        known_to_nova = (state.instances.keys() & (self._group.members or ())) - shown
        joined = live.keys() - known_to_nova - shown
        # Nova lets a server be resized on its own host, whatever else is there.
        stays = not self._servers.difference(own).isdisjoint(state.instances)

        def show() -> None:
            reading.show()
            self._show_members(state, live.keys())

        return reading._replace(
            members=0 if stays else len({*live, *known_to_nova, *own}),
            has_new_members=bool(joined),
            differs=reading.differs or bool(joined or shown - live.keys()),
            show=show,
            undecided=reading.undecided.union(u for u in live if not live[u].is_decided),
        )

    def _show_members(self, state: HostState, members: Collection[str]) -> None:
        if not self._steers:
            return
        # Nova's own dictionary is shared with other requests, so it must not change.
        novas = {uuid: s for uuid, s in state.instances.items() if not isinstance(s, _Member)}
        state.instances = {uuid: _Member(uuid) for uuid in members} | novas
        listed = self._group.members or []
        self._group.members = list(dict.fromkeys([*listed, *members]))

    def _read_others(self, state: HostState, ledger: Ledger, counts_hardware: bool) -> _Others:
        if not (ledger or counts_hardware):
            return _Others(ledger, {})
        rows = self._hosts.ask(
            state.cell_uuid, lambda in_cell: server_rows.of_host(in_cell, state.uuid, list(ledger))
        )
        if not rows:
            raise ServiceError(f"host {state.host} has been deleted")
        tenants = arrivals.tenants(self._context, ledger, rows)
        if not counts_hardware:
            return _Others(ledger, tenants)
        topology, pools = reported = arrivals.reported(rows, ledger)
        pci_stats = stats.PciDeviceStats(topology)
        pci_stats.pools = pools
        limits = objects.NUMATopologyLimits(
            cpu_allocation_ratio=state.cpu_allocation_ratio,
            ram_allocation_ratio=state.ram_allocation_ratio,
        )
        coming = arrivals.on_their_way(
            self._context, ledger, rows, tenants, reported, self._asked.pci_requests
        )
        with_providers = [
            _in_placement(arrival, functools.partial(self._placement.allocations, arrival.server))
            for arrival in sorted(coming, key=lambda arrival: not arrival.is_decided)
        ]
        return _Others(ledger, tenants, Hardware(topology, pci_stats, limits), with_providers)

    def _own(self, candidate: Candidate) -> Arrival:
        held = candidate["allocations"].items()
        return _in_placement(self._asked, lambda: {u: share["resources"] for u, share in held})


class _Member(NamedTuple):
    """This stands for a member of the group in a host's instances, where Nova has none yet."""

    uuid: str


def _in_placement(arrival: Arrival, held: Callable[[], Allocations]) -> Arrival:
    """With PCI in placement, an alias's devices matter only for their NUMA nodes."""
    ports = [request for request in arrival.pci_requests if not field(request, "alias_name")]
    if not CONF.filter_scheduler.pci_in_placement or len(ports) == len(arrival.pci_requests):
        return arrival
    if not arrival.topology:
        return arrival._replace(pci_requests=ports)
    return arrival._replace(providers={u: sum(amounts.values()) for u, amounts in held().items()})


def _used(summaries: Summaries, state: HostState, resource_class: str) -> int:
    resource = summaries[state.uuid]["resources"].get(resource_class)
    return int(resource["used"]) if resource else 0
