"""The live cloud as capacity, explain, status and the exporter see it.

With the scheduler's configuration a view has Nova's own host states and filters. With only API
credentials it has placement and the state of each compute service, and says what that leaves out.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
import importlib.util
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from accel_sched.clients.compute import Aggregate
from accel_sched.commands.shared import flavors, query
from accel_sched.commands.shared.aggregates import Aggregates
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.flavors import Flavor, Hints
from accel_sched.errors import BadInput, Error, ServiceError
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.catalog.direct import DirectCatalog
from accel_sched.model.candidates import Candidate
from accel_sched.model.decision import COMPUTE_FILTER
from accel_sched.model.fragmentation import Shape
from accel_sched.model.groups import Group, Profile
from accel_sched.model.hosts import PciPool, Report
from accel_sched.model.pci_roles import PciFunction
from accel_sched.model.providers import Provider
from accel_sched.model.query import CandidateQuery
from accel_sched.model.request import PciRequest

if TYPE_CHECKING:
    from accel_sched.commands.shared.deployment import Apis, Deployment

# With this, a command that goes by the APIs says how to see more.
HOW_TO_SEE_ALL = "run this where Nova is installed, with the scheduler's --config-file"


class NovaRequest(Protocol):
    """A request for a flavor as Nova would make it, and what Nova would make of each host."""

    groups: list[Group]
    queries: list[CandidateQuery]
    size: Shape
    pci_requests: list[PciRequest]
    removed_by: dict[str, set[str]]

    def reports(self, hosts: Collection[str]) -> Mapping[str, Report] | None:
        """Leave out the hosts that Nova does not know. Return None if no tracker can be seen."""

    def serves(self, pool: PciPool) -> frozenset[str]: ...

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

    def __init__(self, deployment: Deployment, apis: Apis) -> None:
        self.deployment = deployment
        self.apis = apis
        # These say what the view leaves out.
        self.notes: list[str] = []

    @staticmethod
    def of(deployment: Deployment) -> View:
        if not (deployment.names_databases and importlib.util.find_spec("nova")):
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
    def request(
        self, flavor: Flavor, profile: Profile, project: str | None, hints: Hints
    ) -> NovaRequest:
        """Raise BadInput if Nova would refuse to make the request."""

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
        summaries = {provider.uuid: provider.summary() for provider in self.providers}
        function_of = library.function_of if self.deployment.options.mark_regions else None
        vocabulary = self.deployment.vocabulary
        return Census(summaries, vocabulary, function_of, self.is_down, *self._tracker())

    def shapes(self, some: Iterable[Flavor], catalog: DirectCatalog) -> query.Shapes:
        return query.shapes_of(some, catalog, self.deployment.aliases)

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        return {provider.uuid: provider.name for provider in self.apis.placement.providers()}

    def _tracker(self) -> tuple[Mapping[str, Report], Mapping[str, Sequence[PciFunction]]]:
        return {}, {}


class ApiView(View):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment, deployment.cloud.apis)

    def is_down(self, host: str) -> bool:
        return host in self._down

    def aggregates(self) -> Aggregates:
        return Aggregates.read(self.deployment.cloud.nova)

    def request(
        self, flavor: Flavor, profile: Profile, project: str | None, hints: Hints
    ) -> NovaRequest:
        pci_groups = self.deployment.aliases.read(flavor.specs).groups
        asked = query.of_flavor(flavor, profile, pci_groups, self._runs_nova_34)
        limit = self.deployment.nova_option("scheduler", "max_placement_results")
        question = CandidateQuery(tuple(asked.params().items())).setting("limit", limit)
        return PlacementRequest.of(flavor, asked.groups, [question], self._down)

    @functools.cached_property
    def _runs_nova_34(self) -> bool:
        return query.runs_nova_34(self.apis.placement)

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
    pci_requests: list[PciRequest] = dataclasses.field(default_factory=list)
    removed_by: dict[str, set[str]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        flavor: Flavor,
        groups: Iterable[Group],
        queries: Iterable[CandidateQuery] = (),
        down: Container[str] = (),
    ) -> PlacementRequest:
        return cls(list(groups), list(queries), query.size_of(flavor), down)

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


class SchedulerView(View):
    sees_tracker = True

    def __init__(self, deployment: Deployment) -> None:
        self._scheduler = scheduler = deployment.load_scheduler()
        cloud_is_named = deployment.names_a_cloud
        apis = deployment.cloud.apis if cloud_is_named else deployment.schedulers_apis
        super().__init__(deployment, apis)
        self.silent_cells = scheduler.silent_cells
        for cells, why in (
            (scheduler.silent_cells, "did not answer"),
            (scheduler.disabled_cells, "is disabled"),
        ):
            self.notes += [
                f"Cell {name} {why}, so its hosts count as down, and its PCI tracker is not read."
                for name in cells
            ]
        if unmapped := scheduler.unmapped_hosts:
            self.notes.append(
                f"Hosts that count as down until nova-manage cell_v2 discover_hosts maps them: "
                f"{len(unmapped)}, such as {unmapped[0]}."
            )

    def is_down(self, host: str) -> bool:
        """A host whose cell is disabled gets no server either, so it counts as down."""
        return host not in self._scheduler.up

    def aggregates(self) -> Aggregates:
        listed = [Aggregate(a.name, a.hosts, a.metadata) for a in self._scheduler.aggregates]
        return Aggregates(listed, {node: one.host for node, one in self._scheduler.states.items()})

    def flavors(self) -> list[Flavor]:
        if self.deployment.names_a_cloud:
            return super().flavors()
        return flavors.in_order(map(flavors.from_object, self._scheduler.flavors()))

    def request(
        self, flavor: Flavor, profile: Profile, project: str | None, hints: Hints
    ) -> NovaRequest:
        return self._scheduler.request(flavor.fields(), profile, project, hints)

    def shapes(self, some: Iterable[Flavor], catalog: DirectCatalog) -> query.Shapes:
        """Nova says how each flavor is laid out over NUMA nodes."""
        found = query.Shapes(set(), [])
        for flavor in some:
            known, unread = super().shapes([flavor], catalog)
            found.unread.extend(unread)
            try:
                size = self._scheduler.size_of(flavor.fields()) if known else None
            except BadInput:  # No server of this flavor can boot, so it makes no device usable.
                continue
            found.known.update(size._replace(devices=shape.devices) for shape in known if size)
        return found

    def _tracker(self) -> tuple[Mapping[str, Report], Mapping[str, Sequence[PciFunction]]]:
        return self._scheduler.reports, self._scheduler.pci_devices()
