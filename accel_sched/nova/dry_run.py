"""Nova's own host states, filters and weighers, outside the scheduler, for the commands.

Like nova-manage, this reads Nova's databases with the scheduler's configuration. It starts no RPC
client and no notifier, and it claims nothing.
"""

from __future__ import annotations

import collections
import copy
import functools
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping
from typing import Any

import nova.conf
import os_resource_classes as orc
import oslo_messaging
from nova import config, context, exception, objects, servicegroup
from nova.db.api import api as api_db
from nova.db.main import api as main_db
from nova.pci import stats
from nova.scheduler import host_manager
from oslo_utils import timeutils

from accel_sched.clients.placement import PlacementClient
from accel_sched.errors import BadInput
from accel_sched.model.candidates import Summaries
from accel_sched.model.groups import Profile
from accel_sched.model.hosts import ComputeNode, Report
from accel_sched.nova import cells, pci, racers, rows, tenants, whole_fleet
from accel_sched.nova.databases import Databases, reading
from accel_sched.nova.hosts import HostState, copy_for_filters
from accel_sched.nova.projection import Projection

CONF = nova.conf.CONF

NUMA_FILTER = "NUMATopologyFilter"
# nova-compute makes these tests when it builds a server, even where the scheduler does not.
BUILD_FILTERS = ("PciPassthroughFilter", NUMA_FILTER)
_OUR_FILTER, _OUR_PACKAGE = "AcceleratorFilter", "accel_sched."
# On an idle cloud every host is in service, and some project may use it.
_NOT_WHEN_IDLE = ("ComputeFilter", "AggregateMultiTenancyIsolation")
# Making a host manager changes global options for a moment, and the exporter has several threads.
_OPTIONS_LOCK = threading.Lock()


def connect() -> None:
    """Point Nova at the databases in its configuration. A process can do this only once."""
    for section in "api_database", "database":
        CONF.set_override("max_retries", 0, section)  # Nova would wait 100 seconds for each.
    if config.profiler:  # Where osprofiler is installed, the database layer reads its options.
        config.profiler.set_defaults(CONF)
    api_db.configure(CONF)
    main_db.configure(CONF)
    oslo_messaging.TransportURL.parse(CONF)  # This registers an option that cell mappings use.
    objects.register_all()


class _HostManager(host_manager.HostManager):
    """It has the site's filters and weighers but ours, and asks each cell only one question."""

    def __init__(self, databases: Databases) -> None:
        self._databases = databases
        options = CONF.filter_scheduler
        filters = dict.fromkeys([*options.enabled_filters, *BUILD_FILTERS])
        changed = {
            "available_filters": [*options.available_filters, "nova.scheduler.filters.all_filters"],
            "enabled_filters": [name for name in filters if name != _OUR_FILTER],
            "weight_classes": [n for n in options.weight_classes if not n.startswith(_OUR_PACKAGE)],
            "track_instance_changes": False,
        }
        for name, value in changed.items():
            CONF.set_override(name, value, "filter_scheduler")
        try:
            super().__init__()
        finally:
            for name in changed:
                CONF.clear_override(name, "filter_scheduler")

    def _get_computes_for_cells(self, ctxt: Any, enabled: Any, compute_uuids: None) -> Any:
        answers = self._databases.ask_each(_read_cell, enabled)
        # Nova 34's request filters ask every cell of this list again, for each request.
        context.CELLS = [cell for cell in enabled if cell.uuid in answers]
        # A running scheduler has these lists from the computes, and otherwise asks for each host.
        for _, _, servers in answers.values():
            for host, instances in servers.items():
                self._instance_info[host] = {"instances": instances, "updated": True}
        nodes = {cell: found for cell, (found, _, _) in answers.items()}
        return nodes, {host: row for _, own, _ in answers.values() for host, row in own.items()}


def _our_weighers(manager: Any) -> set[str]:
    """Return the roles of those of our weighers that the scheduler loads. This makes none."""
    listed = CONF.filter_scheduler.weight_classes
    ours = [name for name in listed if name.startswith(_OUR_PACKAGE)]
    return {
        weigher.accel_sched_role for weigher in manager.weight_handler.get_matching_classes(ours)
    }


def without_filters(manager: Any, filters: Collection[str]) -> Any:
    """Return a copy of Nova's host manager that lacks the filters of these names."""
    fewer = copy.copy(manager)
    fewer.enabled_filters = [f for f in manager.enabled_filters if type(f).__name__ not in filters]
    return fewer


def _read_cell(in_cell: Any) -> tuple[Any, Any, dict[str, dict[str, Any]]]:
    """Return a cell's compute nodes, its compute services, and each host's servers."""
    nodes = objects.ComputeNodeList.get_all(in_cell)
    hosts = [node.host for node in nodes]
    listed = objects.InstanceList.get_uuids_by_hosts(in_cell, hosts)
    servers = {
        host: {server: objects.Instance(in_cell, uuid=server) for server in listed.get(host, ())}
        for host in hosts
    }
    return nodes, rows.services(in_cell, hosts), servers


class Scheduler:
    """Every host as the scheduler would load it at one moment."""

    is_idle = False
    # These servers have been imagined as members of the group that a request names.
    imagined: Collection[str] = ()

    def __init__(self, databases: Databases, topology_keys: Collection[str]) -> None:
        self.databases, self.context = databases, databases.context
        self.topology_keys = topology_keys
        with reading():
            try:
                with _OPTIONS_LOCK:
                    self.manager = manager = _HostManager(databases)
                self.weighers = _our_weighers(manager)
            except (exception.NovaException, ImportError) as error:
                raise BadInput(f"Nova's scheduler cannot be loaded: {error}") from None
            self.read_at = timeutils.utcnow()
            states = list(manager.get_host_states_by_uuids(self.context, None, None))
            mapped = {mapping.host for mapping in objects.HostMappingList.get_all(self.context)}
        # The scheduler would choose such a host, and the conductor would then fail the boot.
        self.unmapped_hosts = sorted({state.host for state in states} - mapped)
        self.states: Mapping[str, HostState] = {s.uuid: s for s in states if s.host in mapped}
        is_up = servicegroup.API().service_is_up
        self.up = frozenset(
            host
            for host, state in self.states.items()
            if is_up(cells.unaged(state.service, self.read_at))
        )
        self.disabled_cells = [
            cell.name or cell.uuid for cell in manager.cells.values() if cell.disabled
        ]
        self.aggregates = list(manager.aggs_by_id.values())

    def flavors(self) -> list[Any]:
        with reading():
            return list(objects.FlavorList.get_all(self.context))

    @functools.cached_property
    def reports(self) -> MutableMapping[str, Report]:
        """Return what the PCI tracker and the NUMA nodes have free on each host."""
        return {host: pci.report_of(state) for host, state in self.states.items()}

    @functools.cached_property
    def nodes(self) -> dict[str, ComputeNode]:
        answers = self.databases.ask_rest(whole_fleet.compute_nodes, self.manager.enabled_cells)
        return {
            uuid: node._replace(is_up=uuid in self.up, report=self.reports[uuid])
            for own in answers
            for uuid, node in own.items()
            if uuid in self.states
        }

    def expect_arrivals(self, summaries: Summaries, placement: PlacementClient) -> None:
        """Show each host as it will be once the servers that are on their way have arrived."""
        suspects = [
            state
            for uuid, state in self.states.items()
            if uuid in summaries and (state.pci_stats.pools or state.numa_topology)
            if racers.is_ahead_of_row(
                summaries[uuid], state.vcpus_used, state.total_usable_ram_mb - state.free_ram_mb
            )
        ]
        for cell in {state.cell_uuid for state in suspects}:
            own = [state for state in suspects if state.cell_uuid == cell]
            with reading(), context.target_cell(self.context, self.manager.cells[cell]) as in_cell:
                built = rows.built_ram(in_cell, {state.host for state in own})
                for state in own:
                    allocated = racers.used(summaries[state.uuid], orc.MEMORY_MB)
                    if allocated > built.get((state.host, state.nodename), 0):
                        self._expect(in_cell, state, placement)

    def _expect(self, in_cell: Any, state: HostState, placement: PlacementClient) -> None:
        ledger = placement.consumers(state.uuid)
        if not (cell_rows := rows.of_host(in_cell, state.uuid, list(ledger))):
            return
        others = racers.read_others(self.context, state, ledger, cell_rows, placement, ())
        assert others.reported
        state.numa_topology, state.pci_stats, _ = Projection(
            others.reported, others.arrivals
        ).hardware
        coming = {server: objects.Instance(uuid=server) for server in others.tenants}
        state.instances = coming | state.instances
        self.reports[state.uuid] = pci.report_of(state)

    def with_states(self, states: Mapping[str, HostState], imagined: Collection[str]) -> Scheduler:
        after = copy.copy(self)
        after.states, after.imagined = {**self.states, **states}, imagined
        reports = _Lazy(states, lambda host: pci.report_of(states[host]))
        after.reports = collections.ChainMap(reports, self.reports)
        return after

    def tenant_reader(
        self, placement: PlacementClient, profile: Callable[[str], Profile | None]
    ) -> tenants.TenantReader:
        def ask(cell: Any, question: Callable[[Any], Any]) -> Any:
            return self.databases.ask_each(question, [cell])[cell.uuid]

        known = tenants.KnownServers()
        return tenants.TenantReader(
            self.context, self.manager.cells, ask, placement, profile, known
        )

    def when_idle(self, providers: Mapping[tuple[str, str], str]) -> Scheduler:
        """Return the same hosts with no server. ``providers`` are by compute node and address."""
        idle = copy.copy(self)
        idle.is_idle, idle.manager = True, without_filters(self.manager, _NOT_WHEN_IDLE)
        # Emptying a host takes milliseconds, and most flavors are tried on only a few.
        idle.states = _Lazy(
            self.nodes, lambda h: _emptied(self.states[h], self.nodes[h], providers)
        )
        idle.reports = _Lazy(self.nodes, lambda host: pci.report_of(idle.states[host]))
        return idle


class _Lazy(collections.UserDict[str, Any]):
    """It has these keys from the start, and makes each value when that is first looked up."""

    def __init__(self, keys: Iterable[str], make: Callable[[str], Any]) -> None:
        super().__init__(dict.fromkeys(keys))
        self._make = functools.cache(make)

    def __getitem__(self, key: str) -> Any:
        if key not in self.data:
            raise KeyError(key)
        return self._make(key)


def _emptied(busy: HostState, node: ComputeNode, providers: Mapping[tuple[str, str], str]) -> Any:
    state = copy_for_filters(busy)
    state.instances, state.num_instances, state.num_io_ops, state.vcpus_used = {}, 0, 0, 0
    state.free_ram_mb = state.total_usable_ram_mb
    state.free_disk_mb = state.total_usable_disk_gb * 1024
    if busy.numa_topology:
        stored = pci.without_usage(busy.numa_topology.obj_to_primitive())
        state.numa_topology = objects.NUMATopology.obj_from_primitive(stored)
    # The pools of a host that has nothing taken say more than its table of devices does.
    free, installed = (
        sum(p.free for p in own.pools) for own in (node.report, node.idle or Report())
    )
    if node.idle and free < installed:
        state.pci_stats = stats.PciDeviceStats(state.numa_topology)
        state.pci_stats.pools = [
            pci.as_novas_pool(pool._replace(name=providers.get((state.uuid, pool.address), "")))
            for pool in node.idle.pools
        ]
    return state
