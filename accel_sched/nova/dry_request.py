"""A request as Nova's API would make it, put to Nova's own filters and weighers by a command."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import uuid
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import nova.conf
from nova import exception, objects
from nova.pci import request as pci_request
from nova.pci import stats
from nova.scheduler import request_filter, utils
from nova.virt import hardware
from oslo_utils import strutils, uuidutils

from accel_sched.errors import BadInput, NeedsProject, RefusedByNova
from accel_sched.model import causes
from accel_sched.model.candidates import Candidate
from accel_sched.model.decision import COMPUTE_FILTER
from accel_sched.model.fragmentation import Shape
from accel_sched.model.groups import Profile, profile_group
from accel_sched.model.hosts import HostFacts, PciPool, Report
from accel_sched.model.query import CandidateQuery
from accel_sched.nova import cells, pci, request_spec
from accel_sched.nova.competition import OtherWeighers
from accel_sched.nova.databases import reading
from accel_sched.nova.dry_run import BUILD_FILTERS, NUMA_FILTER, Scheduler, without_filters
from accel_sched.nova.hosts import HostState, copy_for_filters, watching
from accel_sched.nova.request_spec import field
from accel_sched.request.boot_options import BootOptions

CONF = nova.conf.CONF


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


def size_of(scheduler: Scheduler, flavor: Mapping[str, Any]) -> Shape:
    """Return a server's CPUs and RAM, and how Nova lays them out over NUMA nodes."""
    with _judging_flavor():
        return pci.PciReader(_spec(scheduler.context, flavor, (), BootOptions())).shape()


def request_host(stored: Any, host: str) -> None:
    """Change a stored request as ``--host`` does a boot or a move. The filters still run."""
    stored.requested_destination = field(stored, "requested_destination") or objects.Destination()
    stored.requested_destination.host = host


class DryRequest:
    """One request, with its own copies of the hosts that it fills."""

    # With Nova's filters at hand, nothing that decides is left out.
    doubt = ""
    filters_by_hardware = True

    def __init__(
        self, scheduler: Scheduler, flavor: Mapping[str, Any], profile: Profile, boot: BootOptions
    ) -> None:
        """``flavor`` has the fields of Nova's Flavor. Raise BadInput if Nova refuses it."""
        self._scheduler = scheduler
        self.removed_by: dict[str, set[str]] = {}
        self._manager = watching(scheduler.manager, self.removed_by)
        self._copies: dict[str, HostState] = {}
        self._allowed = self._force(boot) if boot.host or boot.node else scheduler.states.keys()
        with reading(), _judging_flavor():
            self._spec = spec = _spec(scheduler.context, flavor, profile, boot)
            spec.instance_group = self._server_group(boot)
            self._run_request_filters(boot)
            self.queries = list(self._queries())
        if not spec.numa_topology:  # The filter would copy the request for each host, and pass it.
            self._manager = without_filters(self._manager, [NUMA_FILTER])
        self._without_hardware = without_filters(self._manager, BUILD_FILTERS)
        self._reader = pci.PciReader(spec)
        self._others = OtherWeighers(scheduler.manager, spec)
        self.groups = [*request_spec.groups(spec), *self._reader.tracked_groups()]
        self.size = self._reader.shape()
        self.pci_requests = self._reader.requests
        group = self._others.server_group()
        # These are further fields of the engine's Request.
        self.details = {**request_spec.details(spec), "server_group": group}
        self.details["peer_hosts"] = group.hosts or [*filter(None, [boot.leaves])]

    def reports(self, hosts: Collection[str]) -> dict[str, Report]:
        known = self._scheduler.reports
        return {host: known[host] for host in hosts if host in known}

    def with_novas_facts(self, host: str, facts: HostFacts) -> HostFacts:
        state, group = self._scheduler.states[host], self._spec.instance_group
        members = len(state.instances.keys() & group.members) if self._others.has_soft_policy else 0
        facts = facts._replace(cell=state.cell_uuid)
        return self._others.as_weighed(facts, state.aggregates, members, state.failed_builds > 0)

    def serves(self, pool: PciPool) -> frozenset[str]:
        return self._reader.serves(pool)

    def filter(self, candidates: Mapping[str, list[Candidate]]) -> dict[str, Sequence[Candidate]]:
        states = [self._copy_of(host) for host in candidates if host in self._allowed]
        for cell in request_spec.own_cell(self._spec):
            states = [state for state in states if state.cell_uuid == cell.uuid]
        for state in states:
            state.allocation_candidates = list(candidates[state.uuid])
            service = self._scheduler.states[state.uuid].service
            state.service = cells.unaged(service, self._scheduler.read_at)
        manager = self._manager if self.filters_by_hardware else self._without_hardware
        passed = manager.get_filtered_hosts(states, self._spec) if states else ()
        left = {state.uuid: () for state in states if not state.allocation_candidates}
        return {**left, **{state.uuid: state.allocation_candidates for state in passed or ()}}

    def weigh(self, hosts: Collection[str]) -> dict[str, float]:
        """Return the weights from Nova's own weighers, with the hosts in the scheduler's order."""
        states = list(map(self._copy_of, sorted(hosts)))
        weights = {
            w.obj.uuid: w.weight for w in self._manager.get_weighed_hosts(states, self._spec)
        }
        return {host: weights[host] for host in sorted(hosts)}

    def build(self, host: str, candidate: Candidate) -> None:
        server = str(uuid.uuid4())
        state = self._copies[host] = self.built(host, candidate, server)
        if group := self._spec.instance_group:
            group.members, group.hosts = [*group.members, server], [*group.hosts, state.host]

    def built(self, host: str, candidate: Candidate, server: str) -> HostState:
        """Return the host as it would be with the server. This request does not see that."""
        state, spec = copy_for_filters(self._copy_of(host)), self._spec
        state.pci_stats = copy.deepcopy(state.pci_stats)
        for group in spec.requested_resources:
            group.provider_uuids = candidate["mappings"].get(group.requester_id, [])
        # Nova writes the server's NUMA fit into the request, and the next server needs its own.
        asked, builds = spec.numa_topology, state.num_io_ops
        spec.numa_topology = asked and asked.obj_clone()
        state.consume_from_request(spec)
        # A build ends, so it keeps no later server off the host.
        spec.numa_topology, state.num_io_ops = asked, builds
        state.instances = {**state.instances, server: objects.Instance()}
        return state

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

    def _force(self, boot: BootOptions) -> Collection[str]:
        """Nova runs no filter on a host that is forced, but that must still build the server."""
        tests = (*BUILD_FILTERS, COMPUTE_FILTER)
        filters = self._manager.enabled_filters
        self._manager.enabled_filters = [own for own in filters if type(own).__name__ in tests]
        named = {
            host
            for host, state in self._scheduler.states.items()
            if boot.host in (None, state.host) and boot.node in (None, state.nodename)
        }
        if not named:
            raise BadInput(f"Nova has no compute node of {boot.host or boot.node!r}")
        return named

    def _server_group(self, boot: BootOptions) -> Any:
        if not (named := boot.hints.get("group")):
            return None
        if not uuidutils.is_uuid_like(named[0]):
            raise BadInput(f"--hint group={named[0]!r}: give the id of a server group")
        try:
            group = objects.InstanceGroup.get_by_uuid(self._scheduler.context, named[0])
        except exception.InstanceGroupNotFound:
            if boot.stored:  # A server outlives its group.
                return None
            raise BadInput(f"no server group has the id {named[0]}") from None
        group.members = [*group.members, *(() if boot.stored else self._scheduler.imagined)]
        members, states = set(group.members), self._scheduler.states.values()
        group.hosts = sorted({state.host for state in states if members & state.instances.keys()})
        return group

    def _run_request_filters(self, boot: BootOptions) -> None:
        scheduler, for_tenants = self._scheduler, request_filter.require_tenant_aggregate
        for narrow in request_filter.ALL_REQUEST_FILTERS:
            if scheduler.is_idle and narrow is for_tenants:
                continue
            try:
                narrow(scheduler.context, self._spec)
            except exception.RequestFilterFailed as error:
                if narrow is not for_tenants:
                    raise
                if boot.project:
                    raise RefusedByNova(
                        f"Nova refuses the request: {error}", causes.PROJECT
                    ) from None
                message = "Each project has hosts of its own here, so give --project."
                raise NeedsProject(message) from None

    def _queries(self) -> Iterator[CandidateQuery]:
        """A pinned server may also take the VCPU of a host that reports no PCPU."""
        ask = functools.partial(
            utils.resources_from_request_spec, self._scheduler.context, self._spec, self._manager
        )
        first = ask(enable_pinning_translate=True)
        yield CandidateQuery.parse(first.to_querystring())
        if first.cpu_pinning_requested and pci.falls_back_to_vcpu():
            yield CandidateQuery.parse(ask(enable_pinning_translate=False).to_querystring())

    def _copy_of(self, host: str) -> HostState:
        if host not in self._copies:
            state = self._copies[host] = copy_for_filters(self._scheduler.states[host])
            if state.pci_stats is not None:
                state.pci_stats = _PciStats(state.pci_stats)
        return self._copies[host]


@contextlib.contextmanager
def _judging_flavor() -> Iterator[None]:
    """Nova lets a ValueError out for a key that should be a number and is not."""
    try:
        yield
    except (exception.NovaException, ValueError) as error:
        code = causes.NAMED_HOST if isinstance(error, exception.NoValidHost) else causes.FLAVOR
        raise RefusedByNova(f"Nova refuses the request: {str(error).strip()}", code) from None


def _spec(ctxt: Any, fields: Mapping[str, Any], profile: Profile, boot: BootOptions) -> Any:
    """Without an image, the server's has only the properties that the flavor demands."""
    flavor = objects.Flavor(**fields)
    if stored := boot.stored:
        image, topology = field(stored, "image"), field(stored, "numa_topology")
        requests = objects.InstancePCIRequests(requests=pci.requests_of(stored.pci_requests))
    else:
        demanded = {"disk_format": "raw", "properties": _demanded_of_image(flavor.extra_specs)}
        image = objects.ImageMeta.from_dict(_as_nova_reads(boot.image) if boot.image else demanded)
        topology = hardware.numa_get_constraints(flavor, image)
        policy = hardware.get_pci_numa_policy_constraint(flavor, image)
        requests = pci_request.get_pci_requests_from_flavor(flavor, affinity_policy=policy)
    spec = objects.RequestSpec.from_components(
        ctxt,
        instance_uuid=stored.instance_uuid if stored else str(uuid.uuid4()),
        image=image,
        flavor=flavor,
        numa_topology=topology,
        pci_requests=requests,
        filter_properties={"scheduler_hints": {}},
        instance_group=None,
        availability_zone=boot.zone,
        project_id=boot.project,
    )
    if destination := field(boot.stored, "requested_destination"):
        spec.requested_destination = destination.obj_clone()  # Nova's request filters add to it.
    spec.is_bfv = boot.from_volume
    spec.scheduler_hints = {key: list(values) for key, values in boot.hints.items()}
    spec.ignore_hosts = [boot.leaves] if boot.leaves else None
    for group in itertools.starmap(profile_group, enumerate(profile)):
        asked = objects.RequestGroup(requester_id=group.suffix, resources=group.resources)
        asked.required_traits = group.required_traits
        asked.forbidden_traits = group.forbidden_traits
        spec.requested_resources.append(asked)
    return spec


def _as_nova_reads(image: Mapping[str, Any]) -> dict[str, Any]:
    """Glance lists an image's properties beside its fields, and Nova passes over the others."""
    return {
        "id": image["id"],
        "disk_format": image.get("disk_format") or "raw",
        "properties": image,
    }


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
