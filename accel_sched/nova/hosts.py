"""Nova's host states for one request: loading, filtering and weighing the ones that we ask for."""

from __future__ import annotations

import copy
import datetime
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import nova.conf
from nova import servicegroup
from oslo_utils import timeutils

from accel_sched.errors import ServiceError
from accel_sched.fleet.candidates import Candidate
from accel_sched.nova.cells import Cells, unaged
from accel_sched.rules.base import Option
from accel_sched.schedule.services import Weights
from accel_sched.schedule.state import HostFacts

CONF = nova.conf.CONF
T = TypeVar("T")

# This is Nova's HostState.
HostState = Any


class Filtered(list[HostState]):
    """The seam lets these hosts past Nova's filters, because they have just been through them."""


class LoadedHosts:
    """The hosts that Nova has loaded for one request. Each is loaded once."""

    def __init__(
        self,
        manager: Any,
        context: Any,
        spec: Any,
        cells: Cells,
        facts_of: Callable[[HostState], HostFacts],
    ) -> None:
        self.subset_size: int = CONF.filter_scheduler.host_subset_size
        self.max_attempts: int = CONF.scheduler.max_attempts
        self.facts_of = facts_of
        # Our weighers hand these weights to Nova, and leave its WeighedHosts here.
        self.weights: Weights = {}
        self.weighed: Sequence[Any] = ()
        # This is Nova's own sort, which has its random picks. The seam sets it.
        self.sort: Callable[[list[HostState]], list[HostState]] = list
        self.context = context.elevated()
        self._host_manager = manager.host_manager
        self._cells = cells
        self._spec = spec
        self._states: dict[str, HostState] = {}
        self._have_passed: set[str] = set()
        # This is when each host's heartbeat was read. Time that passes later must not age it.
        self._heard_at: dict[str, datetime.datetime] = {}

    def adopt(self, states: Iterable[HostState]) -> None:
        adopted = {state.uuid: state for state in states}
        self._states.update(adopted)
        self._heard_at.update(dict.fromkeys(adopted, self._cells.asked_at))

    def states(self, hosts: Collection[str]) -> list[HostState]:
        """Load the hosts that are missing. Leave out those that Nova does not know."""
        if missing := [host for host in hosts if host not in self._states]:
            manager = self._host_manager
            self.adopt(manager.get_host_states_by_uuids(self.context, missing, self._spec))
        return [self._states[host] for host in hosts if host in self._states]

    def state_of(self, host: str) -> HostState:
        return self._states[host]

    def is_up(self, state: HostState) -> bool:
        service = unaged(state.service, self._heard_at[state.uuid])
        return bool(servicegroup.API().service_is_up(service))

    def load(self, hosts: Collection[str]) -> dict[str, HostFacts]:
        return {state.uuid: self.facts_of(state) for state in self.states(hosts)}

    def ask(self, cell: str, question: Callable[[Any], T]) -> T:
        """Ask the cell of a loaded host. Raise ServiceError if it does not answer."""
        if not (mapping := self._host_manager.cells.get(cell)):
            raise ServiceError(f"cell {cell} is newer than the scheduler's list of cells")
        return self._cells.ask(self.context, mapping, question)

    def filter(self, candidates: Mapping[str, list[Candidate]]) -> dict[str, Sequence[Candidate]]:
        """Some filters run only once for a host, and Nova knows that by an index of 0."""
        states = self._in_order(candidates)
        for state in states:
            state.allocation_candidates = list(candidates[state.uuid])
        new = [state for state in states if state.uuid not in self._have_passed]
        known = [state for state in states if state.uuid in self._have_passed]
        now = timeutils.utcnow()
        for state in new:
            state.service = unaged(state.service, self._heard_at[state.uuid])
            self._heard_at[state.uuid] = now
        left: dict[str, Sequence[Candidate]] = {}
        for some, index in (new, 0), (known, 1):
            passed = self._host_manager.get_filtered_hosts(some, self._spec, index) if some else ()
            left.update({state.uuid: state.allocation_candidates for state in passed or ()})
        self._have_passed.update(left)
        left.update({state.uuid: () for state in states if not state.allocation_candidates})
        return left

    def weigh(self, hosts: Collection[str], ours: Weights) -> dict[str, float | None]:
        self.weights, self.weighed = ours, ()
        states = Filtered(self._in_order(hosts))
        # Nova's ties go by the order in which it loaded the hosts, which is left to chance. Where
        # we have a say, equal hosts fill in one order, so the same requests give the same fleet.
        if any(ours.values()):
            states.sort(key=lambda state: state.uuid)
        in_order = self.sort(states)
        self.weights = {}
        totals = self.total_weights()
        return {state.uuid: totals.get(state.uuid) for state in in_order}

    def total_weights(self) -> dict[str, float]:
        return {one.obj.uuid: one.weight for one in self.weighed}

    def with_candidates(self, options: Iterable[Option]) -> list[HostState]:
        """Return the options' hosts as Nova needs them. It claims a host's first candidate."""
        states = []
        for option in options:
            state = self._states[option.host.uuid]
            state.allocation_candidates = [option.candidate]
            states.append(state)
        return states

    def _in_order(self, hosts: Collection[str]) -> list[HostState]:
        return [state for uuid, state in self._states.items() if uuid in hosts]


class WatchedHosts(LoadedHosts):
    """In shadow mode we work on copies, and draw none of Nova's random numbers."""

    # This has what Nova's own filtering left, if Nova was asked the same question as we.
    _verdicts: dict[str, list[Candidate]] | None = None

    def watch(
        self, loaded: Sequence[HostState], passed: Sequence[HostState], is_same_question: bool
    ) -> None:
        """Take up the hosts as they are after Nova's own sort for a server."""
        if is_same_question:
            self._verdicts = {state.uuid: state.allocation_candidates for state in passed}
        self.sort = self._sort_by_weight
        self.adopt(map(copy_for_filters, loaded))
        self._have_passed.update(state.uuid for state in passed)

    def filter(self, candidates: Mapping[str, list[Candidate]]) -> dict[str, Sequence[Candidate]]:
        if self._verdicts is None:
            return super().filter(candidates)
        return {
            host: [candidate for candidate in ours if candidate in self._verdicts[host]]
            for host, ours in candidates.items()
            if host in self._verdicts
        }

    def _sort_by_weight(self, states: list[HostState]) -> list[HostState]:
        return [one.obj for one in self._host_manager.get_weighed_hosts(states, self._spec)]


def copy_for_filters(state: HostState) -> HostState:
    """Filters replace a host's candidates, and write into its limits."""
    clone = copy.copy(state)
    clone.limits = dict(state.limits)
    return clone
