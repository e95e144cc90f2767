"""Nova's hosts for one request: reading every row, and loading, filtering and weighing a few."""

from __future__ import annotations

import copy
import datetime
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import nova.conf
import os_resource_classes as orc
from nova import servicegroup
from oslo_utils import timeutils

from accel_sched.engine.facts import HostDirectory
from accel_sched.engine.fleet import Fleet
from accel_sched.engine.ports import PlacementReads, Weighed, Weights
from accel_sched.engine.supply import Cloud
from accel_sched.errors import ServiceError
from accel_sched.model.candidates import Candidate
from accel_sched.model.hosts import Host, HostFacts
from accel_sched.model.options import Option
from accel_sched.nova import request_spec, rows, whole_fleet
from accel_sched.nova.cells import Cells, unaged
from accel_sched.nova.competition import OtherWeighers

CONF = nova.conf.CONF
T = TypeVar("T")

# This is Nova's HostState.
HostState = Any


class Filtered(list[HostState]):
    """The seam lets these hosts past Nova's filters, because they have just been through them."""


class LoadedHosts:
    """The engine's NovaHosts in the scheduler. Nova loads each host at most once."""

    def __init__(
        self,
        host_manager: Any,
        context: Any,
        spec: Any,
        cells: Cells,
        directory: HostDirectory,
        others: OtherWeighers,
    ) -> None:
        self.subset_size: int = CONF.filter_scheduler.host_subset_size
        self.max_attempts: int = CONF.scheduler.max_attempts
        self.removed_by: dict[str, set[str]] = {}
        # Our weighers hand these weights to Nova, and leave its WeighedHosts here.
        self.weights: Weights = {}
        self.weighed: Sequence[Any] = ()
        # This is Nova's own sort, which has its random picks. The seam sets it.
        self.sort: Callable[[list[HostState]], list[HostState]] = list
        self.context = context.elevated()
        self.nodes: dict[str, rows.Node] = {}
        # The states of these hosts show servers that are still on their way.
        self.projected: set[str] = set()
        self._host_manager = host_manager
        self._cells = cells
        self._spec = spec
        self._directory = directory
        self._others = others
        self._states: dict[str, HostState] = {}
        self._have_passed: set[str] = set()
        # This is when each host's heartbeat was read. Time that passes later must not age it.
        self._heard_at: dict[str, datetime.datetime] = {}

    def read(self, hosts: Collection[str]) -> dict[str, HostFacts]:
        cells = request_spec.own_cell(self._spec) or self._host_manager.enabled_cells
        answers = self._cells.ask_for_hosts(self.context, cells, lambda c: rows.nodes(c, hosts))
        found = [(node, cell) for cell, nodes in answers.items() for node in nodes]
        for node, cell in found:
            self.nodes[node.uuid], self._cells.cell_of[node.uuid] = node, cell
        if self._others.has_soft_policy:  # The hosts that have members are loaded together.
            with_members = set(request_spec.group_hosts(self._spec) or ())
            self.states([node.uuid for node, _ in found if node.host in with_members])
        return {node.uuid: self._facts(node, cell) for node, cell in found}

    def whole_cloud(self, fleet: Fleet, placement: PlacementReads) -> Cloud:
        """Read every host. Those that the request has met stay as it saw them."""
        manager, with_numa = (
            self._host_manager,
            bool(request_spec.field(self._spec, "numa_topology")),
        )
        read = functools.partial(whole_fleet.compute_nodes, with_numa=with_numa)
        cells = request_spec.own_cell(self._spec) or manager.enabled_cells
        listed = (
            item
            for own in self._cells.ask_briefly(self.context, cells, read)
            for item in own.items()
        )
        # Ironic's nodes report no RAM, and take no server that has any.
        nodes = {uuid: node for uuid, node in listed if node.largest[orc.MEMORY_MB]}
        for uuid in nodes.keys() & fleet.facts.keys():
            nodes[uuid] = nodes[uuid]._replace(report=fleet.facts[uuid].report)
        is_whole = len(cells) == len(manager.cells)
        return Cloud(nodes, list(manager.aggs_by_id.values()), fleet.summaries, placement, is_whole)

    def count_members(self, host: str) -> int:
        """Count the members of the request's group on a host, if a soft policy weighs them."""
        node = self.nodes[host]
        if not self._others.weighs_members(self._directory.aggregates_of(node.host)):
            return 0
        group, known = self._spec.instance_group, self._host_manager._instance_info
        if host in self._states or node.host in (request_spec.group_hosts(self._spec) or ()):
            servers = {server for state in self.states([host]) for server in state.instances}
        else:  # A running scheduler has these lists from the computes.
            servers = known.get(node.host, {}).get("instances", {}).keys()
        return len(servers & set(group.members or ()))

    def states(self, hosts: Collection[str]) -> list[HostState]:
        """Load the hosts that are missing. Leave out those that Nova does not know."""
        if missing := [host for host in hosts if host not in self._states]:
            manager = self._host_manager
            self.adopt(manager.get_host_states_by_uuids(self.context, missing, self._spec))
        return [self._states[host] for host in hosts if host in self._states]

    def adopt(self, states: Iterable[HostState]) -> None:
        adopted = {state.uuid: state for state in states}
        self._states.update(adopted)
        self._heard_at.update(dict.fromkeys(adopted, self._cells.asked_at))

    def is_up(self, state: HostState) -> bool:
        service = unaged(state.service, self._heard_at[state.uuid])
        return bool(servicegroup.API().service_is_up(service))

    def ask(self, host: str, question: Callable[[Any], T]) -> T:
        """Ask the cell of a host that has been read. Raise ServiceError if it does not answer."""
        cell = self._cells.cell_of[host]
        if not (mapping := self._host_manager.cells.get(cell)):
            raise ServiceError(f"cell {cell} is newer than the scheduler's list of cells")
        return self._cells.ask(self.context, mapping, question)

    def by_cell(self, hosts: Iterable[str]) -> Iterable[list[str]]:
        found: dict[str, list[str]] = {}
        for host in hosts:
            found.setdefault(self._cells.cell_of[host], []).append(host)
        return found.values()

    def filter(self, candidates: Mapping[str, list[Candidate]]) -> dict[str, Sequence[Candidate]]:
        """Some filters run only once for a host, and Nova knows that by an index of 0."""
        states = self.states(candidates)
        for state in states:
            state.allocation_candidates = list(candidates[state.uuid])
        new = [state for state in states if state.uuid not in self._have_passed]
        known = [state for state in states if state.uuid in self._have_passed]
        now = timeutils.utcnow()
        for state in new:
            service = unaged(state.service, self._heard_at[state.uuid])
            if service is not state.service:
                state.service, self._heard_at[state.uuid] = service, now
        left: dict[str, Sequence[Candidate]] = {}
        for some, index in (new, 0), (known, 1):
            passed = self._host_manager.get_filtered_hosts(some, self._spec, index) if some else ()
            left.update({state.uuid: state.allocation_candidates for state in passed or ()})
        self._have_passed.update(left)
        left.update({state.uuid: () for state in states if not state.allocation_candidates})
        return left

    def weigh(self, hosts: Collection[Host], ours: Weights) -> Weighed:
        self.weights, self.weighed = ours, ()
        uuids = {host.uuid for host in hosts}
        states = Filtered(state for uuid, state in self._states.items() if uuid in uuids)
        # Nova's ties go by the order in which it loaded the hosts, which is left to chance. Where
        # we have a say, equal hosts fill in one order, so the same requests give the same fleet.
        if any(ours.values()):
            states.sort(key=lambda state: state.uuid)
        in_order = self.sort(states)
        self.weights = {}
        totals = self.total_weights()
        return {state.uuid: totals.get(state.uuid) for state in in_order}

    def total_weights(self) -> dict[str, float]:
        return {weighed.obj.uuid: weighed.weight for weighed in self.weighed}

    def with_candidates(self, options: Iterable[Option]) -> list[HostState]:
        """Return the options' hosts as Nova needs them. It claims a host's first candidate."""
        states = []
        for option in options:
            state = self._states[option.host.uuid]
            state.allocation_candidates = [option.candidate]
            states.append(state)
        return states

    def _facts(self, node: rows.Node, cell: str) -> HostFacts:
        facts = self._directory.facts(node.host, cell, node.report)
        members = self.count_members(node.uuid) if self._others.has_soft_policy else 0
        if not (members or node.fails_builds):
            return facts
        aggregates = self._directory.aggregates_of(node.host)
        return self._others.as_weighed(facts, aggregates, members, node.fails_builds)


def copy_for_filters(state: HostState) -> HostState:
    """Filters replace a host's candidates, and write into its limits."""
    clone = copy.copy(state)
    clone.limits = dict(state.limits)
    return clone


def watching(host_manager: Any, removed_by: dict[str, set[str]]) -> Any:
    """Return a stand-in for the host manager, whose filters keep ``removed_by`` up to date."""
    stand_in = copy.copy(host_manager)
    stand_in.enabled_filters = [_watched(real, removed_by) for real in host_manager.enabled_filters]
    return stand_in


def _watched(real: Any, removed_by: dict[str, set[str]]) -> Any:
    """The copy has the class of the real filter, so Nova's log lines stay as they are."""
    removed = removed_by.setdefault(type(real).__name__, set())

    def filter_all(hosts: Sequence[Any], spec: Any) -> list[Any] | None:
        # A host may come again with other candidates, and then only the new verdict counts.
        for earlier in filter(None, removed_by.values()):
            earlier.difference_update([host.uuid for host in hosts])
        passed = real.filter_all(hosts, spec)
        kept = list(passed or ())
        if len(kept) < len(hosts):
            removed.update({host.uuid for host in hosts} - {host.uuid for host in kept})
        return None if passed is None else kept

    watched = copy.copy(real)
    watched.filter_all = filter_all
    return watched
