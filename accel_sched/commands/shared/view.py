"""The live cloud as capacity, explain, status and the exporter see it.

With the scheduler's configuration a view has Nova's own host states and filters. With only API
credentials it has placement and the state of each compute service, and says what that leaves out.
"""

from __future__ import annotations

import abc
import collections
import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import os_resource_classes as orc
import os_traits

from accel_sched.clients.compute import Aggregate
from accel_sched.clients.concurrency import fan_out
from accel_sched.commands.shared import blind_spots, flavors, query
from accel_sched.commands.shared.aggregates import Aggregates
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.engine.accounts import Books, PoolRecords
from accel_sched.engine.supply import Cloud
from accel_sched.errors import BadInput, Error, ServiceError
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.catalog.direct import DirectCatalog
from accel_sched.model.candidates import Candidate, Summaries
from accel_sched.model.decision import COMPUTE_FILTER
from accel_sched.model.fragmentation import Shape
from accel_sched.model.groups import Group, Profile
from accel_sched.model.hosts import ComputeNode, HostFacts, PciPool, Report
from accel_sched.model.ownership import is_ironic_node, is_network_segment
from accel_sched.model.pci_devices import PciDevice
from accel_sched.model.pci_roles import address_in
from accel_sched.model.pools import Pool
from accel_sched.model.providers import Provider
from accel_sched.model.query import CandidateQuery, format_amounts
from accel_sched.model.request import PciRequest
from accel_sched.request.boot_options import BootOptions

if TYPE_CHECKING:
    from accel_sched.commands.shared.deployment import Apis, Deployment
    from accel_sched.nova.dry_request import DryRequest

T = TypeVar("T")

ZONE_KEY = "availability_zone"
# With this, a command that goes by the APIs says how to see more.
HOW_TO_SEE_ALL = "run this where Nova is installed, with the scheduler's --config-file"
TRACKER_UNSEEN = (
    f"Devices that only Nova's PCI tracker has are not shown. To see them, {HOW_TO_SEE_ALL}."
)


class NovaRequest(Protocol):
    """A request for a flavor as Nova would make it, and what Nova would make of each host."""

    groups: list[Group]
    queries: list[CandidateQuery]
    size: Shape
    pci_requests: list[PciRequest]
    removed_by: dict[str, set[str]]
    # These are further fields of the engine's Request.
    details: dict[str, Any]
    # This names what decides for the request and cannot be seen, if anything does.
    doubt: str
    # Nova's filters for NUMA nodes and PCI devices are slow. Turn this off to go without them, for
    # a host that is like one that they have passed.
    filters_by_hardware: bool

    def reports(self, hosts: Collection[str]) -> Mapping[str, Report] | None:
        """Leave out the hosts that Nova does not know. Return None if no tracker can be seen."""

    def with_novas_facts(self, host: str, facts: HostFacts) -> HostFacts:
        """Add what only Nova's databases say of a host, such as its cell."""

    def serves(self, pool: PciPool) -> frozenset[str]: ...

    def weigh(self, hosts: Collection[str]) -> Mapping[str, float] | None:
        """Return the weights from Nova's own weighers, in the order in which ties are settled."""

    def filter(
        self, candidates: Mapping[str, list[Candidate]]
    ) -> Mapping[str, Sequence[Candidate]]: ...

    def build(self, host: str, candidate: Candidate) -> None:
        """From now on the filters see one more such server on the host."""

    def likeness(self, host: str) -> Hashable: ...


class View(abc.ABC):
    """Each part of the cloud is read once, when it is first needed."""

    # Whether this view has Nova's filters, and with them the PCI tracker and the NUMA nodes.
    sees_tracker = False
    silent_cells: Sequence[str] = ()
    # This is false if some of Nova's hosts could not be loaded.
    has_every_host = True
    default_zone: str | None = None
    # These of our weighers are loaded. It is empty if that is not known, or if none is yet.
    weighers: Collection[str] = ()

    def __init__(self, deployment: Deployment, apis: Apis) -> None:
        self.deployment = deployment
        self.apis = apis
        # These say what the view leaves out.
        self.notes: list[str] = []

    @staticmethod
    def of(deployment: Deployment) -> View:
        if not deployment.reads_databases:
            return ApiView(deployment)
        try:
            return SchedulerView(deployment)
        except Error as failure:
            try:
                view = ApiView(deployment)
            except BadInput:  # There are no API credentials either.
                raise failure from None
            view.notes.append(f"{str(failure).rstrip('.')}. So this goes by the APIs alone.")
            return view

    @abc.abstractmethod
    def is_down(self, host: str) -> bool: ...

    @abc.abstractmethod
    def aggregates(self) -> Aggregates: ...

    @abc.abstractmethod
    def request(self, flavor: Flavor, profile: Profile, boot: BootOptions) -> NovaRequest:
        """Raise BadInput if Nova would refuse to make the request."""

    @abc.abstractmethod
    def when_idle(self) -> View:
        """Return a view whose requests meet Nova's hosts in service, and with no server."""

    def pool_records(self, catalog: DirectCatalog) -> PoolRecords:
        raise BadInput(f"only Nova's database says what each project holds: {HOW_TO_SEE_ALL}")

    def zones(self) -> set[str]:
        named = (own.metadata.get(ZONE_KEY) for own in self.aggregates().listed)
        return {*filter(None, named), self._zone_of_other_hosts()}

    @functools.cached_property
    def cloud(self) -> Cloud:
        """Return every host, for the cause of a refusal."""
        try:
            aggregates = self.aggregates()
        except ServiceError:  # The command says so where it reads their multipliers.
            aggregates = Aggregates()
        nodes = self._nodes()
        for root in filter(self._may_be_host, self.providers):
            is_disabled = os_traits.COMPUTE_STATUS_DISABLED in root.traits
            host, is_up = aggregates.hosts.get(root.uuid, root.name), not self.is_down(root.uuid)
            nodes.setdefault(root.uuid, ComputeNode(root.name, host, is_up, is_disabled))
        return Cloud(nodes, aggregates.listed, self.summaries, self.apis.placement)

    @functools.cached_property
    def summaries(self) -> Summaries:
        return {provider.uuid: provider.summary() for provider in self.providers}

    @functools.cached_property
    def traits_in_use(self) -> frozenset[str]:
        return self.apis.placement.traits(in_use=True)

    def whole_summaries(self) -> Summaries:
        """The survey may leave a full host unread. These have its inventories too."""
        roots = filter(self._may_be_host, self.providers)
        unread = [root for root in roots if not (root.inventories or is_ironic_node(root))]
        read = filter(None, fan_out(self.apis.placement.read, unread, "provider"))
        return {**self.summaries, **{provider.uuid: provider.summary() for provider in read}}

    @functools.cached_property
    def pci_devices(self) -> Sequence[PciDevice]:
        return ()

    def flavors(self) -> list[Flavor]:
        return flavors.list_all(self.deployment.cloud.nova)

    def catalog(self, assumed_keys: Sequence[str] = ()) -> DirectCatalog:
        return self.deployment.catalog(assumed_keys=assumed_keys, apis=self.apis)

    @functools.cached_property
    def providers(self) -> list[Provider]:
        surveyed = self.apis.placement.survey(self.deployment.vocabulary)
        self._names = {provider.uuid: provider.name for provider in surveyed}
        roles = self.deployment.vocabulary.classes.pci
        roles.learn_from_names((provider, provider.inventories) for provider in surveyed)
        return surveyed

    def name_of(self, provider: str) -> str:
        return self._names.get(provider, provider)

    def census(self, library: Library) -> Census:
        function_of = library.function_of if self.deployment.options.mark_regions else None
        vocabulary = self.deployment.vocabulary
        functions = collections.defaultdict(list)
        for device in (device for device in self.pci_devices if not device.lost_at):
            functions[device.node].append(device.function)
        reports = self._reports()
        return Census(self.summaries, vocabulary, function_of, self.is_down, reports, functions)

    def shapes(self, some: Iterable[Flavor], catalog: DirectCatalog) -> query.Shapes:
        return query.shapes_of(some, catalog, self.deployment.aliases)

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        return {provider.uuid: provider.name for provider in self.apis.placement.providers()}

    def _reports(self) -> Mapping[str, Report]:
        return {}

    def _nodes(self) -> dict[str, ComputeNode]:
        return {}

    def _zone_of_other_hosts(self) -> str:
        return "nova"

    @staticmethod
    def _may_be_host(provider: Provider) -> bool:
        classes = provider.inventories.keys()
        is_storage = os_traits.MISC_SHARES_VIA_AGGREGATE in provider.traits and len(classes) == 1
        return not (provider.parent or is_storage or is_network_segment(provider))


class ApiView(View):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment, deployment.cloud.apis)
        self._aggregates: Aggregates | None = None

    def is_down(self, host: str) -> bool:
        return host in self._down

    def aggregates(self) -> Aggregates:
        self._aggregates = self._aggregates or Aggregates.read(self.deployment.cloud.nova)
        return self._aggregates

    def request(self, flavor: Flavor, profile: Profile, boot: BootOptions) -> NovaRequest:
        if boot.from_volume:
            disk = flavor.disk_gibibytes - flavor.root_gibibytes
            flavor = dataclasses.replace(flavor, disk_gibibytes=disk, root_gibibytes=0)
        pci_groups = self.deployment.aliases.read(flavor.specs).groups
        asked = query.of_flavor(flavor, profile, pci_groups, self._runs_nova_34)
        limit = self.deployment.nova_option("scheduler", "max_placement_results")
        question = CandidateQuery(tuple(asked.params().items())).setting("limit", limit)
        try:
            listed: Sequence[Aggregate] | None = self.aggregates().listed
        except ServiceError:
            listed = None
        of_zone = [own.uuid for own in listed or () if own.metadata.get(ZONE_KEY, "") == boot.zone]
        if of_zone:
            question = question.adding("member_of", f"in:{','.join(of_zone)}")
        request = PlacementRequest.of(flavor, boot, asked.groups, [question], self._down)
        if shared := request.size.fallback_cpus:  # Nova asks again for hosts that report no PCPU.
            amounts = {name: n for name, n in question.amounts("").items() if name != orc.PCPU}
            fallback = format_amounts({**amounts, orc.VCPU: shared})
            request.queries.append(question.setting("resources", fallback))
        request.doubt = next(blind_spots.find(flavor.specs, boot, listed), "")
        return request

    def when_idle(self) -> View:
        idle = copy.copy(self)
        idle._down = frozenset()
        return idle

    @functools.cached_property
    def _runs_nova_34(self) -> bool:
        return query.runs_nova_34(self.apis.placement, self.traits_in_use)

    @functools.cached_property
    def _down(self) -> Container[str]:
        try:
            return self.deployment.cloud.nova.dead_nodes()
        except ServiceError as error:
            self.notes.append(f"Every host is taken to be up, as Nova did not list them: {error}")
            return frozenset()


@dataclasses.dataclass
class PlacementRequest:
    """Without Nova's filters, all that can be held against a host is that it is down."""

    groups: list[Group]
    queries: list[CandidateQuery]
    size: Shape
    down: Container[str]
    details: dict[str, Any]
    doubt: str = ""
    filters_by_hardware: bool = False
    pci_requests: list[PciRequest] = dataclasses.field(default_factory=list)
    removed_by: dict[str, set[str]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        flavor: Flavor,
        boot: BootOptions,
        groups: Iterable[Group],
        queries: Iterable[CandidateQuery] = (),
        down: Container[str] = (),
    ) -> PlacementRequest:
        details = {"hints": boot.hints, "extra_specs": flavor.specs, "project": boot.project}
        details["availability_zone"] = boot.zone
        return cls(list(groups), list(queries), query.size_of(flavor), down, details)

    def with_novas_facts(self, host: str, facts: HostFacts) -> HostFacts:
        return facts

    def weigh(self, hosts: Collection[str]) -> None:
        return None

    def reports(self, hosts: Collection[str]) -> None:
        return None

    def serves(self, pool: PciPool) -> frozenset[str]:
        return frozenset()

    def filter(
        self, candidates: Mapping[str, list[Candidate]]
    ) -> Mapping[str, Sequence[Candidate]]:
        up = {host: some for host, some in candidates.items() if host not in self.down}
        self.removed_by.setdefault(COMPUTE_FILTER, set()).update(candidates.keys() - up.keys())
        return up

    def build(self, host: str, candidate: Candidate) -> None:
        """Placement's figures show all that a server takes."""

    def likeness(self, host: str) -> Hashable:
        return None


class _ReadOnce:
    """All of a command's requests share one reading of each set of pools."""

    def __init__(self, records: PoolRecords, view: View) -> None:
        self._books = functools.cache(records.books)
        self._hosts_of = functools.cache(records.hosts_of)
        self._view = view

    def books(self, pools: Collection[Pool]) -> Books:
        return self._books(frozenset(pools))

    def summaries(self, pools: Collection[Pool]) -> Summaries:
        return self._view.summaries

    def hosts_of(self, server: str) -> Collection[str]:
        return self._hosts_of(server)


class SchedulerView(View):
    sees_tracker = True

    def __init__(self, deployment: Deployment) -> None:
        self._scheduler = scheduler = deployment.load_scheduler()
        super().__init__(deployment, deployment.apis)
        from accel_sched.nova import dry_request

        self._nova = dry_request
        self._expects_arrivals = False
        self.databases = scheduler.databases
        self.silent_cells = self.databases.silent_names
        self.weighers = scheduler.weighers
        self.default_zone = dry_request.CONF.default_schedule_zone
        for cells, why in (
            (self.silent_cells, "did not answer"),
            (scheduler.disabled_cells, "is disabled"),
        ):
            self.notes += [
                f"Cell {name} {why}, so its hosts count as down, and its PCI tracker is not read."
                for name in cells
            ]
        unloaded = self.silent_cells, scheduler.disabled_cells, scheduler.unmapped_hosts
        self.has_every_host = not any(unloaded)
        if unmapped := scheduler.unmapped_hosts:
            self.notes.append(
                f"Hosts that count as down until nova-manage cell_v2 discover_hosts maps them: "
                f"{len(unmapped)}, such as {unmapped[0]}."
            )

    def is_down(self, host: str) -> bool:
        """A host whose cell is disabled gets no server either, so it counts as down."""
        return host not in self._scheduler.up

    def aggregates(self) -> Aggregates:
        listed = [
            Aggregate(a.name, a.hosts, a.metadata, a.uuid) for a in self._scheduler.aggregates
        ]
        return Aggregates(listed, {uuid: own.host for uuid, own in self._scheduler.states.items()})

    def flavors(self) -> list[Flavor]:
        if self.deployment.names_a_cloud:
            return super().flavors()
        return flavors.in_order(map(flavors.from_fields, self._scheduler.flavors()))

    def request(self, flavor: Flavor, profile: Profile, boot: BootOptions) -> DryRequest:
        self.expect_arrivals()
        return self._nova.DryRequest(self._scheduler, flavor.fields(), profile, boot)

    def expect_arrivals(self) -> None:
        if not (self._expects_arrivals or self._scheduler.is_idle):
            self._expects_arrivals = True
            self._scheduler.expect_arrivals(self.summaries, self.apis.placement)

    @property
    def states(self) -> Mapping[str, Any]:
        """Return Nova's HostState of each compute node."""
        return self._scheduler.states

    def with_states(self, states: Mapping[str, Any], imagined: Collection[str]) -> SchedulerView:
        """Return a view whose requests meet these hosts, and these further members of a group."""
        after = copy.copy(self)
        after._scheduler = self._scheduler.with_states(states, imagined)
        return after

    def ask_cells(self, question: Callable[[Any], T]) -> list[T]:
        return self.databases.ask_rest(question, self._scheduler.manager.enabled_cells)

    def pool_records(self, catalog: DirectCatalog) -> PoolRecords:
        return _ReadOnce(self._scheduler.tenant_reader(self.apis.placement, catalog.profile), self)

    def when_idle(self) -> View:
        providers = {(own.root, address_in(own.name)): own.uuid for own in self.providers}
        idle = copy.copy(self)
        idle._scheduler = self._scheduler.when_idle(providers)
        return idle

    def stored_request(self, server: str) -> tuple[Flavor, BootOptions]:
        """A server that has a host is asked about as for a move."""
        known = self.databases.server(server)
        if not (spec := self.databases.stored_request(server, known)):
            raise BadInput(f"Nova has no request of a server with the id {server}")
        from accel_sched.nova.request_spec import field

        host, node = ((field(spec, name) or [None])[0] for name in ("force_hosts", "force_nodes"))
        return flavors.from_fields(spec.flavor), BootOptions(
            field(spec, "project_id"),
            field(spec, "scheduler_hints") or {},
            field(spec, "availability_zone"),
            host,
            node,
            from_volume=bool(field(spec, "is_bfv")),
            guests_function=self.databases.guests_function(server),
            stored=spec,
            leaves=known.host if known else None,
        )

    @functools.cached_property
    def pci_devices(self) -> Sequence[PciDevice]:
        return self.databases.pci_devices()

    def shapes(self, some: Iterable[Flavor], catalog: DirectCatalog) -> query.Shapes:
        """Nova says how each flavor is laid out over NUMA nodes."""
        found = query.Shapes(set(), [])
        for flavor in some:
            known, unread = super().shapes([flavor], catalog)
            found.unread.extend(unread)
            try:
                size = self._nova.size_of(self._scheduler, flavor.fields()) if known else None
            except BadInput:  # No server of this flavor can boot, so it makes no device usable.
                continue
            found.known.update(size._replace(devices=shape.devices) for shape in known if size)
        return found

    def _reports(self) -> Mapping[str, Report]:
        return self._scheduler.reports

    def _nodes(self) -> dict[str, ComputeNode]:
        return dict(self._scheduler.nodes)

    def _zone_of_other_hosts(self) -> str:
        return str(self._nova.CONF.default_availability_zone)
