"""Nova's own host states and filters, outside the scheduler, for the commands.

Like nova-manage, this reads Nova's databases with the scheduler's configuration. It starts no RPC
client and no notifier, and it claims nothing.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import threading
import uuid
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import nova.conf
import oslo_messaging
from nova import config, context, exception, objects, servicegroup
from nova.db.api import api as api_db
from nova.db.main import api as main_db
from nova.db.main import models
from nova.pci import request as pci_request
from nova.pci import stats
from nova.scheduler import host_manager, request_filter, utils
from nova.virt import hardware
from oslo_utils import strutils, timeutils

from accel_sched.errors import BadInput, NeedsProject, ServiceError
from accel_sched.model.candidates import Candidate
from accel_sched.model.classes import pci_class
from accel_sched.model.fragmentation import Shape
from accel_sched.model.groups import Profile, profile_group
from accel_sched.model.hosts import PciPool, Report
from accel_sched.model.pci_roles import PciFunction
from accel_sched.model.query import CandidateQuery
from accel_sched.nova import cells, request_spec
from accel_sched.nova.hosts import HostState, copy_for_filters, watching
from accel_sched.nova.pci import PciReader, falls_back_to_vcpu, report_of

CONF = nova.conf.CONF

# nova-compute makes these tests when it builds a server, even where the scheduler does not.
_BUILD_FILTERS = ("PciPassthroughFilter", "NUMATopologyFilter")
_OUR_FILTER = "AcceleratorFilter"
# A device in another state has gone, or is the parent or a function of one that is taken.
_USABLE_DEVICES = ("available", "claimed", "allocated")
# No project has this id, so it gets the hosts that are open to all.
_ANY_PROJECT = "accel-sched"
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
    """It has the site's filters and no weighers, and lists each cell's servers in one query."""

    # These enabled cells did not answer when the hosts were last loaded.
    silent_cells: Sequence[Any] = ()

    def __init__(self) -> None:
        options = CONF.filter_scheduler
        filters = dict.fromkeys([*options.enabled_filters, *_BUILD_FILTERS])
        changed = {
            "available_filters": [*options.available_filters, "nova.scheduler.filters.all_filters"],
            "enabled_filters": [name for name in filters if name != _OUR_FILTER],
            "weight_classes": [],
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
        """Ask each cell one question, so that a failing cell is waited for only once."""
        answers = cells.ask_each(ctxt, enabled, context.CELL_TIMEOUT, _read_cell)
        self.silent_cells = [cell for cell in enabled if cell.uuid not in answers]
        if self.silent_cells and not answers:
            names = ", ".join(cell.name or cell.uuid for cell in self.silent_cells)
            raise ServiceError(f"Nova's database cannot be read: cell {names} did not answer")
        # Nova 34's request filters ask every cell of this list again, for each request.
        context.CELLS = [cell for cell in enabled if cell.uuid in answers]
        # A running scheduler has these lists from the computes, and otherwise asks for each host.
        for _, _, servers in answers.values():
            for host, instances in servers.items():
                self._instance_info[host] = {"instances": instances, "updated": True}
        nodes = {cell: found for cell, (found, _, _) in answers.items()}
        return nodes, {service.host: service for _, some, _ in answers.values() for service in some}


def _read_cell(in_cell: Any) -> tuple[Any, Any, dict[str, dict[str, Any]]]:
    """Return a cell's compute nodes, its compute services, and each host's servers."""
    services = objects.ServiceList.get_by_binary(in_cell, "nova-compute", include_disabled=True)
    nodes = objects.ComputeNodeList.get_all(in_cell)
    hosts = [node.host for node in nodes]
    listed = objects.InstanceList.get_uuids_by_hosts(in_cell, hosts)
    servers = {
        host: {server: objects.Instance(in_cell, uuid=server) for server in listed.get(host, ())}
        for host in hosts
    }
    return nodes, services, servers


class _PciStats(stats.PciDeviceStats):
    """Nova's filters deep-copy this for each trial, which would be most of a count's time.

    A trial changes only the pools' counts, so the copies can share the rest.
    """

    def __init__(self, novas: Any) -> None:
        self.__dict__.update(vars(novas))

    def __deepcopy__(self, memo: object) -> _PciStats:
        clone = _PciStats(self)
        clone.pools = [dict(pool) for pool in self.pools]
        return clone


class Scheduler:
    """Every host as the scheduler would load it at one moment."""

    def __init__(self, topology_keys: Collection[str]) -> None:
        self.topology_keys = topology_keys
        self.context = context.RequestContext(_ANY_PROJECT, _ANY_PROJECT, is_admin=True)
        with _reading_databases():
            try:
                with _OPTIONS_LOCK:
                    self.manager = manager = _HostManager()
            except (exception.NovaException, ImportError) as error:
                raise BadInput(f"Nova's scheduler cannot be loaded: {error}") from None
            self.read_at = timeutils.utcnow()
            states = list(manager.get_host_states_by_uuids(self.context, None, None))
            mapped = {mapping.host for mapping in objects.HostMappingList.get_all(self.context)}
        # The scheduler would choose such a host, and the conductor would then fail the boot.
        self.unmapped_hosts = sorted({state.host for state in states} - mapped)
        self.states: dict[str, HostState] = {s.uuid: s for s in states if s.host in mapped}
        is_up = servicegroup.API().service_is_up
        self.up = frozenset(
            host
            for host, state in self.states.items()
            if is_up(cells.unaged(state.service, self.read_at))
        )
        self.silent_cells = [cell.name or cell.uuid for cell in manager.silent_cells]
        self.disabled_cells = [
            cell.name or cell.uuid for cell in manager.cells.values() if cell.disabled
        ]
        self.aggregates = list(manager.aggs_by_id.values())

    def flavors(self) -> list[Any]:
        with _reading_databases():
            return list(objects.FlavorList.get_all(self.context))

    def size_of(self, flavor: Mapping[str, Any]) -> Shape:
        """Return a server's CPUs and RAM, and how Nova lays them out over NUMA nodes."""
        with _judging_flavor():
            return PciReader(_spec(self.context, flavor, (), None)).shape()

    def request(
        self,
        flavor: Mapping[str, Any],
        profile: Profile,
        project: str | None,
        hints: Mapping[str, Sequence[str]],
    ) -> DryRequest:
        """``flavor`` has the fields of Nova's Flavor. Raise BadInput if Nova refuses it."""
        return DryRequest(self, flavor, profile, project, hints)

    def pci_devices(self) -> dict[str, list[PciFunction]]:
        """Return each host's PCI devices, taken or free, with their default resource class.

        This reads the table itself, since loading a PciDevice object can write to it.
        """
        node, device = models.ComputeNode, models.PciDevice
        found: dict[str, list[PciFunction]] = {}
        for cell in self.manager.enabled_cells:
            if cell in self.manager.silent_cells:
                continue
            with _reading_databases(), context.target_cell(self.context, cell) as in_cell:
                reader = main_db.get_context_manager(in_cell).reader
                with reader.using(in_cell) as session:
                    rows = (
                        session.query(node.uuid, device.vendor_id, device.product_id)
                        .add_columns(device.address, device.dev_type, device.extra_info)
                        .join(device, device.compute_node_id == node.id)
                        .filter(node.deleted == 0, device.deleted == 0)
                        .filter(device.status.in_(_USABLE_DEVICES))
                    )
                    for host, vendor, product, address, kind, details in rows:
                        name = pci_class(vendor, product)
                        is_nic = "parent_ifname" in (details or "")
                        function = PciFunction(name, name, address, is_nic, kind == "type-VF")
                        found.setdefault(host, []).append(function)
        return found

    @functools.cached_property
    def reports(self) -> dict[str, Report]:
        """Return what the PCI tracker and the NUMA nodes have free on each host."""
        return {host: report_of(state) for host, state in self.states.items()}


class DryRequest:
    """A request as Nova's API would make it, and its own copies of the hosts that it fills."""

    def __init__(
        self,
        scheduler: Scheduler,
        flavor: Mapping[str, Any],
        profile: Profile,
        project: str | None,
        hints: Mapping[str, Sequence[str]],
    ) -> None:
        self._scheduler = scheduler
        self.removed_by: dict[str, set[str]] = {}
        self._manager = watching(scheduler.manager, self.removed_by)
        self._copies: dict[str, HostState] = {}
        with _reading_databases(), _judging_flavor():
            self._spec = spec = _spec(scheduler.context, flavor, profile, project)
            spec.scheduler_hints = {key: list(values) for key, values in hints.items()}
            try:
                request_filter.process_reqspec(scheduler.context, spec)
            except exception.RequestFilterFailed:
                if project or not CONF.scheduler.placement_aggregate_required_for_tenants:
                    raise
                raise NeedsProject(
                    "Each project has hosts of its own here, so give --project."
                ) from None
            self.queries = list(self._queries())
        self._reader = PciReader(spec)
        self.groups = [*request_spec.groups(spec), *self._reader.tracked_groups()]
        self.size = self._reader.shape()
        self.pci_requests = self._reader.requests

    def reports(self, hosts: Collection[str]) -> dict[str, Report]:
        known = self._scheduler.reports
        return {host: known[host] for host in hosts if host in known}

    def serves(self, pool: PciPool) -> frozenset[str]:
        return self._reader.serves(pool)

    def filter(self, candidates: Mapping[str, list[Candidate]]) -> dict[str, Sequence[Candidate]]:
        states = list(map(self._copy_of, candidates))
        for state in states:
            state.allocation_candidates = list(candidates[state.uuid])
            service = self._scheduler.states[state.uuid].service
            state.service = cells.unaged(service, self._scheduler.read_at)
        passed = self._manager.get_filtered_hosts(states, self._spec) if states else ()
        left = {state.uuid: () for state in states if not state.allocation_candidates}
        return {**left, **{state.uuid: state.allocation_candidates for state in passed or ()}}

    def build(self, host: str, candidate: Candidate) -> None:
        state, spec = self._copy_of(host), self._spec
        state.pci_stats = copy.deepcopy(state.pci_stats)
        for group in spec.requested_resources:
            group.provider_uuids = candidate["mappings"].get(group.requester_id, [])
        # Nova writes the server's NUMA fit into the request, and the next server needs its own.
        asked, builds = spec.numa_topology, state.num_io_ops
        spec.numa_topology = asked and asked.obj_clone()
        state.consume_from_request(spec)
        # A build ends, so it keeps no later server off the host.
        spec.numa_topology, state.num_io_ops = asked, builds

    def likeness(self, host: str) -> Hashable:
        """Return what a filter may weigh against a further server, beside placement's figures."""
        state, racks = self._scheduler.states[host], self._scheduler.topology_keys
        metadata = (item for aggregate in state.aggregates for item in aggregate.metadata.items())
        has_nodes = self._spec.numa_topology and state.numa_topology
        return (
            frozenset(item for item in metadata if item[0] not in racks),
            (state.num_instances, state.free_ram_mb, state.free_disk_mb, state.vcpus_used),
            (state.ram_allocation_ratio, state.cpu_allocation_ratio),
            tuple(map(_cell_likeness, state.numa_topology.cells)) if has_nodes else (),
        )

    def _queries(self) -> Iterator[CandidateQuery]:
        """A pinned server may also take the VCPU of a host that reports no PCPU."""
        ask = functools.partial(
            utils.resources_from_request_spec, self._scheduler.context, self._spec, self._manager
        )
        first = ask(enable_pinning_translate=True)
        yield CandidateQuery.parse(first.to_querystring())
        if first.cpu_pinning_requested and falls_back_to_vcpu():
            yield CandidateQuery.parse(ask(enable_pinning_translate=False).to_querystring())

    def _copy_of(self, host: str) -> HostState:
        if host not in self._copies:
            state = self._copies[host] = copy_for_filters(self._scheduler.states[host])
            if state.pci_stats is not None:
                state.pci_stats = _PciStats(state.pci_stats)
        return self._copies[host]


@contextlib.contextmanager
def _reading_databases() -> Iterator[None]:
    try:
        yield
    except cells.DATABASE_ERRORS as error:
        raise ServiceError(f"Nova's database cannot be read: {cells.first_line(error)}") from None


@contextlib.contextmanager
def _judging_flavor() -> Iterator[None]:
    """Nova lets a ValueError out for a key that should be a number and is not."""
    try:
        yield
    except (exception.NovaException, ValueError) as error:
        raise BadInput(f"Nova refuses the request: {error}") from None


def _spec(ctxt: Any, fields: Mapping[str, Any], profile: Profile, project: str | None) -> Any:
    """The server has no port, and its image has only the properties that the flavor demands."""
    flavor = objects.Flavor(**fields)
    properties = _demanded_of_image(flavor.extra_specs)
    image = objects.ImageMeta.from_dict({"disk_format": "raw", "properties": properties})
    policy = hardware.get_pci_numa_policy_constraint(flavor, image)
    spec = objects.RequestSpec.from_components(
        ctxt,
        instance_uuid=str(uuid.uuid4()),
        image=image,
        flavor=flavor,
        numa_topology=hardware.numa_get_constraints(flavor, image),
        pci_requests=pci_request.get_pci_requests_from_flavor(flavor, affinity_policy=policy),
        filter_properties={"scheduler_hints": {}},
        instance_group=None,
        availability_zone=CONF.default_schedule_zone,
        project_id=project,
    )
    spec.is_bfv = False
    for group in itertools.starmap(profile_group, enumerate(profile)):
        asked = objects.RequestGroup(requester_id=group.suffix, resources=group.resources)
        asked.required_traits = group.required_traits
        asked.forbidden_traits = group.forbidden_traits
        spec.requested_resources.append(asked)
    return spec


def _demanded_of_image(specs: Mapping[str, str]) -> dict[str, str]:
    """Nova refuses to encrypt a server's memory unless its image has these properties."""
    if not strutils.bool_from_string(specs.get("hw:mem_encryption")):
        return {}
    properties = {"hw_firmware_type": "uefi"}
    model = specs.get("hw:mem_encryption_model")
    if model in ("amd-sev-snp", "intel-tdx"):
        properties["hw_firmware_stateless"] = "true"
    if model == "intel-tdx":
        properties["hw_video_model"] = "none"
    return properties


def _cell_likeness(cell: Any) -> Hashable:
    """Which threads are pinned matters only through how many of each core's are free."""
    pages = tuple((kind.size_kb, kind.total, kind.used) for kind in cell.mempages)
    cores = tuple(sorted(map(len, cell.free_siblings)))
    return cell.id, len(cell.cpuset), cell.cpu_usage, cell.memory, cell.memory_usage, pages, cores
