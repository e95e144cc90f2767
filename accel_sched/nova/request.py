"""One request in the scheduler: from Nova's objects to the engine, and back to Nova and the log."""

from __future__ import annotations

import abc
import functools
import itertools
import random
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from nova.scheduler import utils
from oslo_log import log

from accel_sched.fleet.candidates import Candidate, Reply
from accel_sched.fleet.fragmentation import Shape
from accel_sched.nova import request_spec
from accel_sched.nova.competition import OtherWeighers
from accel_sched.nova.hosts import HostState, LoadedHosts, WatchedHosts
from accel_sched.nova.placement import RequestPlacement
from accel_sched.nova.runtime import Runtime
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.affinity_room import AFFINITY
from accel_sched.schedule import choice, multipliers, wording
from accel_sched.schedule.decision import Decision
from accel_sched.schedule.multipliers import Multipliers
from accel_sched.schedule.services import AskNova, Services
from accel_sched.schedule.shadow import NovasChoice, Shadow
from accel_sched.schedule.state import HostFacts, RequestState
from accel_sched.schedule.steering import Steering
from accel_sched.text import printable

LOG = log.getLogger(__name__)

# This is Nova's own _get_sorted_hosts, for the current server.
SortHosts = Callable[[list[HostState]], list[HostState]]


def loaded(manager: Any) -> dict[str, Runtime]:
    """Return the role of each of our classes that this scheduler has loaded, with its runtime."""
    extensions = (*manager.host_manager.weighers, *manager.host_manager.enabled_filters)
    ours = (extension for extension in extensions if hasattr(extension, "accel_sched_role"))
    return {extension.accel_sched_role: extension.runtime for extension in ours}


def begin(
    manager: Any, context: Any, spec: Any, servers: Any, ranks: bool = True
) -> ScheduledRequest | None:
    """Return None where Nova will claim nothing: for a rebuild, or if no server is named."""
    roles = loaded(manager)
    if not (spec and servers and roles) or utils.request_is_rebuild(spec):
        return None
    kind = WatchedRequest if next(iter(roles.values())).options.shadow else SteeredRequest
    return kind(manager, context, spec, list(servers), ranks)


class ScheduledRequest(abc.ABC):
    """Nova calls ``candidates``, then ``sort`` and ``claim`` for each server, then ``finish``."""

    hosts_class = LoadedHosts
    hosts: LoadedHosts
    _engine: Steering | Shadow

    def __init__(
        self, manager: Any, context: Any, spec: Any, servers: list[str], ranks: bool
    ) -> None:
        """Unless it ``ranks``, the request gets our refusals and Nova's own order of hosts."""
        self.ranks = ranks
        self._start = time.monotonic()
        self._context = context
        self._spec = spec
        roles = loaded(manager)
        self._runtime = runtime = next(iter(roles.values()))
        self._placement = RequestPlacement(context.global_id, runtime.stored_traits, runtime.sweeps)
        self._groups, self._boot = request_spec.groups(spec), request_spec.boot(spec)
        if not runtime.options.mark_regions:  # Only marks keep servers apart during a load.
            self._boot = self._boot._replace(on_demand=False)
        others, ours = OtherWeighers(manager, spec), _OurMultipliers(runtime, roles)
        # Shadow mode must not draw Nova's random numbers. Otherwise a seed repeats a simulation.
        salt = (random.Random() if runtime.options.shadow else random).getrandbits(32)
        self._state = state = RequestState(
            runtime.catalog.resolve(request_spec.extra_specs(spec), self._groups, self._boot),
            runtime.catalog.vocabulary,
            Shape(spec.memory_mb, spec.vcpus),
            ours.defaults,
            servers,
            others.server_group(),
            is_move=request_spec.is_move(spec),
            reads_marks=runtime.options.mark_regions,
            history=runtime.history,
            tie_break=lambda name: hash((salt, zlib.crc32(name.encode()))),
        )
        if state.request.groups and ranks:
            state.competition = others.competition(ours.on, servers)
        self.hosts = self.hosts_class(
            manager, context, spec, functools.partial(_facts, ours, others)
        )
        self.hosts.fills_in_order = bool(state.request.groups)
        self._services = Services(
            self._placement, runtime.stored_traits, self.hosts, runtime.read_record, runtime.warner
        )

    @abc.abstractmethod
    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply | None: ...

    @abc.abstractmethod
    def sort(self, hosts: list[HostState], sort_hosts: SortHosts) -> list[HostState]: ...

    @abc.abstractmethod
    def claim(self, server: str, candidate: Candidate, attempt: Callable[[], object]) -> bool: ...

    @abc.abstractmethod
    def follow_claim(self, candidate: Candidate, won: bool) -> None: ...

    def finish(self, succeeded: bool) -> None:
        decisions = self._engine.finish(succeeded)
        for problem in decisions[0].problems:
            LOG.warning("Flavor %r: %s", request_spec.flavor_name(self._spec), printable(problem))
        for made in decisions if succeeded else decisions[:1]:
            _log(made)
        seconds = time.monotonic() - self._start
        self._runtime.recorder.record(self._context, self._spec, seconds, decisions)
        self._placement.sweep_if_due()


class SteeredRequest(ScheduledRequest):
    _engine: Steering

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        seal = functools.partial(request_spec.seal, self._groups, self._boot)
        self._engine = Steering(self._state, self._services, seal if self._boot.on_demand else None)
        # These are the hosts as Nova is trying them for the current server, and its place in them.
        self._queue: list[HostState] = []
        self._place = 0

    def give_way(self) -> bool:
        """After a refusal, return whether Nova's own choice of host might have done better.

        Placement does not show all that limits a host, such as its NUMA nodes or IoOpsFilter. So
        the host that we chose for an affinity group may turn out too small for the batch.
        """
        state = self._state
        group, first = state.server_group, next(iter(state.placed), None)
        was_filtered = first in state.rejected_hosts or first in state.rejected_candidates
        if not (group.policy == AFFINITY and not group.has_hosts and was_filtered and self.ranks):
            return False
        self._engine.abandon()
        return True

    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply:
        """Nova loads the hosts that the summaries name, so it gets only the leading ones."""
        self._engine.search.ask(query, ask_nova)
        leading, summaries = self._engine.search.leading_candidates(), self._state.fleet.summaries
        return Reply(list(map(_Uncopied, leading.values())), {h: summaries[h] for h in leading})

    def sort(self, hosts: list[HostState], sort_hosts: SortHosts) -> list[HostState]:
        if not self._state.placed:
            self.hosts.adopt(hosts)
        self.hosts.sort = sort_hosts
        self._queue, self._place = self.hosts.with_candidates(self._engine.next_options()), 0
        return self._queue

    def claim(self, server: str, candidate: Candidate, attempt: Callable[[], object]) -> bool:
        assert self._queue[self._place].allocation_candidates[0] is candidate
        self._place += 1
        return self._engine.claim(server, attempt)

    def follow_claim(self, candidate: Candidate, won: bool) -> None:
        """Nova iterates over the very list that it was given, and takes the alternates from it."""
        self.hosts.forget_untried()
        following = self.hosts.with_candidates(self._engine.follow_claim())
        self._queue[self._place :] = following
        if won:  # The hosts that lost a claim are no alternates.
            del self._queue[: self._place - 1]


class WatchedRequest(ScheduledRequest):
    """Nova's hosts, candidates and claims stay as they would be without us."""

    hosts_class = WatchedHosts
    hosts: WatchedHosts
    _engine: Shadow

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._engine = Shadow(self._state, self._services)
        self._queue: Sequence[HostState] = ()
        self._weights: dict[str, float] = {}

    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply | None:
        reply = ask_nova()
        self._engine.see_reply(query, reply)
        return reply

    def sort(self, hosts: list[HostState], sort_hosts: SortHosts) -> list[HostState]:
        self.hosts.weighed = ()
        self._queue = passed = sort_hosts(hosts)
        self._weights = self.hosts.total_weights()
        self.hosts.watch(hosts, passed, is_same_question=self._state.is_plain)
        self._engine.decide()
        return passed

    def claim(self, server: str, candidate: Candidate, attempt: Callable[[], object]) -> bool:
        return bool(attempt())

    def follow_claim(self, candidate: Candidate, won: bool) -> None:
        if not won:
            self._engine.see_lost_claim(candidate)
            return
        usable = (host for host in self._queue if host.allocation_candidates)
        in_line = itertools.dropwhile(lambda h: h.allocation_candidates[0] is not candidate, usable)
        self._engine.see_claim(
            [
                NovasChoice(
                    host.uuid,
                    self.hosts.facts_of(host),
                    host.allocation_candidates[0],
                    self._weights.get(host.uuid),
                )
                for host in itertools.islice(in_line, 1 + choice.RUNNERS_UP)
            ]
        )


class _Uncopied(Candidate):
    """Nova deep-copies each host's candidates, though nothing writes inside one."""

    def __deepcopy__(self, memo: object) -> Candidate:
        return dict(self)


class _OurMultipliers:
    def __init__(self, runtime: Runtime, roles: dict[str, Runtime]) -> None:
        self._runtime = runtime
        pairs = zip(Multipliers._fields, multipliers.OPTIONS)
        # A weigher that is not loaded has no option.
        self._options = [option if role in roles else None for role, option in pairs]
        defaults = runtime.default_multipliers
        self.defaults = Multipliers(*(defaults[o] if o else 0.0 for o in self._options))

    def on(self, host: HostState) -> Multipliers:
        if not host.aggregates:
            return self.defaults
        return Multipliers(
            *(self._runtime.multiplier(o, host) if o else 0.0 for o in self._options)
        )


def _facts(ours: _OurMultipliers, others: OtherWeighers, host: HostState) -> HostFacts:
    members, fails_builds = others.count_members(host), others.shuns(host)
    return HostFacts(host.host, ours.on(host), members, fails_builds, host.cell_uuid)


def _log(made: Decision) -> None:
    if made.choice and made.choice.devices:
        host, reason = printable(made.choice.host), wording.reason(made.choice)
        LOG.info("Server %s goes to %s: %s", made.server, host, reason)
    elif not (made.choice or made.shadow) and made.refusals:
        refusals = "; ".join(map(wording.refusal, made.refusals))
        LOG.info("accel-sched refused devices: %s", refusals)
    if made.would_do_better:
        ours = made.would_choose
        instead = f"chosen {printable(ours.host)}: {wording.reason(ours)}" if ours else "refused it"
        LOG.info("Shadow mode: for server %s we would have %s", made.server, instead)
