"""One request in the scheduler: from Nova's objects to the engine, and back to Nova and the log."""

from __future__ import annotations

import abc
import dataclasses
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
from accel_sched.fleet.locations import Domain, Topology, domain_at
from accel_sched.nova import request_spec, whereabouts
from accel_sched.nova.cells import Cells
from accel_sched.nova.competition import OtherWeighers
from accel_sched.nova.hosts import HostState, LoadedHosts, WatchedHosts
from accel_sched.nova.pci import PciReader
from accel_sched.nova.placement import RequestPlacement
from accel_sched.nova.racers import Racers
from accel_sched.nova.runtime import Runtime
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.affinity_room import AFFINITY
from accel_sched.rules.one_rack import required_levels
from accel_sched.schedule import choice, multipliers, wording
from accel_sched.schedule.decision import Decision
from accel_sched.schedule.multipliers import Multipliers
from accel_sched.schedule.services import AskNova, Peer, Services
from accel_sched.schedule.shadow import NovasChoice, Shadow
from accel_sched.schedule.state import HostFacts, RequestState
from accel_sched.schedule.steering import Steering
from accel_sched.schedule.verification import Race
from accel_sched.text import printable

LOG = log.getLogger(__name__)

# This is Nova's own _get_sorted_hosts, for the current server.
SortHosts = Callable[[list[HostState]], list[HostState]]


# A batch that must stay in one rack is started in this many racks at most.
MAX_RACKS_TRIED = 3


@dataclasses.dataclass(frozen=True)
class Attempt:
    """How to go about a request. After a refusal, another way may be worth a try."""

    # Unless we rank, the request gets our refusals and Nova's own order of hosts.
    ranks: bool = True
    # These domains have turned out too small for the batch.
    too_small: frozenset[Domain] = frozenset()
    race: Race = dataclasses.field(default_factory=Race)
    # All attempts at a request share these.
    cells: Cells = dataclasses.field(default_factory=Cells)
    start: float = dataclasses.field(default_factory=time.monotonic)


def loaded(manager: Any) -> dict[str, Runtime]:
    """Return the role of each of our classes that this scheduler has loaded, with its runtime."""
    extensions = (*manager.host_manager.weighers, *manager.host_manager.enabled_filters)
    ours = (extension for extension in extensions if hasattr(extension, "accel_sched_role"))
    return {extension.accel_sched_role: extension.runtime for extension in ours}


def begin(
    manager: Any, context: Any, spec: Any, servers: Any, attempt: Attempt
) -> ScheduledRequest | None:
    """Return None where Nova will claim nothing: for a rebuild, or if no server is named."""
    roles = loaded(manager)
    if not (spec and servers and roles) or utils.request_is_rebuild(spec):
        return None
    kind = WatchedRequest if next(iter(roles.values())).options.shadow else SteeredRequest
    return kind(manager, context, spec, list(servers), attempt)


class ScheduledRequest(abc.ABC):
    """Nova calls ``candidates``, then ``sort`` and ``claim`` for each server, then ``finish``."""

    hosts_class = LoadedHosts
    hosts: LoadedHosts
    _engine: Steering | Shadow

    def __init__(
        self, manager: Any, context: Any, spec: Any, servers: list[str], attempt: Attempt
    ) -> None:
        self.ranks = attempt.ranks
        self._attempt = attempt
        self._context = context
        self._spec = spec
        roles = loaded(manager)
        self._runtime = runtime = next(iter(roles.values()))
        self._placement = RequestPlacement(context.global_id, runtime.stored_traits, runtime.sweeps)
        self._groups, self._boot = request_spec.groups(spec), request_spec.boot(spec, servers)
        if not runtime.options.mark_regions:  # Only marks keep servers apart during a load.
            self._boot = self._boot._replace(on_demand=False)
        others, ours = OtherWeighers(manager, spec), _OurMultipliers(runtime, roles)
        # Shadow mode must not draw Nova's random numbers. Otherwise a seed repeats a simulation.
        salt = (random.Random() if runtime.options.shadow else random).getrandbits(32)
        pci_reader = PciReader(spec, runtime.history.shapes.packer().counts_nodes)
        groups = [*self._groups, *pci_reader.tracked_groups()]
        request = runtime.catalog.resolve(request_spec.extra_specs(spec), groups, self._boot)
        self._state = state = RequestState(
            request,
            runtime.catalog.vocabulary,
            pci_reader.shape(),
            ours.defaults,
            servers,
            others.server_group(),
            is_move=request_spec.is_move(spec),
            reads_marks=runtime.options.mark_regions,
            history=runtime.history,
            tie_break=lambda name: hash((salt, zlib.crc32(name.encode()))),
            pci_requests=pci_reader.requests,
            topology=_topology(manager, runtime.options.topology_keys if request.groups else ()),
            too_small=attempt.too_small,
        )
        self.removed_by = state.removed_by
        if state.request.groups and self.ranks:
            state.competition = others.competition(ours.on, servers)
        facts_of = functools.partial(_facts, ours, others, pci_reader)
        self.hosts = self.hosts_class(manager, context, spec, attempt.cells, facts_of)
        self._racers = Racers(
            spec,
            servers,
            self.hosts,
            self._placement,
            runtime.ledgers,
            pci_reader.forget,
            steers=not runtime.options.shadow,
        )
        self._services = Services(
            self._placement,
            runtime.stored_traits,
            self.hosts,
            self._racers,
            runtime.read_record,
            runtime.warner,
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
        seconds = time.monotonic() - self._attempt.start
        self._runtime.recorder.record(self._context, self._spec, seconds, self._state, decisions)
        self._placement.sweep_if_due()

    def _find_whereabouts(self) -> None:
        """Each lookup costs a call, so it is made only where its answer counts."""
        state = self._state
        if state.placement_answered:  # This is Nova's second question for a pinned server.
            return
        hosts = request_spec.group_hosts(self._spec) or []
        if peer := self._engine.search.gathering.find(hosts):
            self._join(peer)
            hosts.append(peer.host)
        state.peer_hosts = hosts if state.topology else ()
        names_domain = any(not asked.is_about_devices for asked in state.request.together)
        stays_put = names_domain and not state.peer_hosts
        claims_pci = any(not request.is_tracked for request in state.pci_requests)
        if (stays_put or claims_pci) and (
            origin := whereabouts.of_server(self.hosts.context, self._spec, self._attempt.cells)
        ):
            state.peer_hosts = [origin.host] if stays_put else state.peer_hosts
            state.compute_repicks = claims_pci and not origin.is_live_migration

    @abc.abstractmethod
    def _join(self, peer: Peer) -> None:
        """Let Nova's filters and weighers know of a member that they would miss."""


class SteeredRequest(ScheduledRequest):
    _engine: Steering

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        seal = functools.partial(request_spec.seal, self._groups, self._boot)
        self._engine = Steering(
            self._state, self._services, self._attempt.race, seal if self._boot.on_demand else None
        )
        # These are the hosts as Nova is trying them for the current server, and its place in them.
        self._queue: list[HostState] = []
        self._place = 0

    def next_attempt(self) -> Attempt | None:
        """After a refusal, return another way to go about the request, if one may succeed."""
        attempt = self._in_other_hosts()
        if not attempt and (race := self._engine.next_race()):
            attempt = dataclasses.replace(self._attempt, race=race)
        # Nova would add the next claim to one that could not be released.
        return attempt if attempt and self._engine.abandon() else None

    def _in_other_hosts(self) -> Attempt | None:
        """Our choice for a batch's first server may be the cause of its refusal.

        Placement does not show all that limits a host, such as IoOpsFilter. So the host that we
        chose for an affinity group, or a required rack, may turn out too small for the batch.
        Racers may also have taken the rest of that rack.
        """
        state = self._state
        group, first = state.server_group, next(iter(state.placed), None)
        if not (first and self.ranks):
            return None
        was_filtered = first in state.rejected_hosts or first in state.rejected_candidates
        levels = required_levels(state)
        domain = domain_at(state.location(first), levels[0]) if levels else None
        if group.policy == AFFINITY and not group.has_hosts and was_filtered:
            return dataclasses.replace(self._attempt, ranks=False, too_small=frozenset())
        if domain and not state.peer_hosts and len(state.too_small) + 1 < MAX_RACKS_TRIED:
            return dataclasses.replace(self._attempt, too_small=state.too_small | {domain})
        return None

    def _join(self, peer: Peer) -> None:
        state = self._state
        self._racers.expect(peer)
        if state.server_group.policy == AFFINITY:
            self._spec.instance_group.hosts = [peer.host]
            state.server_group = state.server_group._replace(has_hosts=True)

    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply:
        """Nova loads the hosts that the summaries name, so it may get just the leading ones."""
        state = self._state
        self._find_whereabouts()
        self._engine.search.ask(query, ask_nova)
        leading = self._engine.search.leading_candidates()
        hosts = state.offers if state.needs_every_host else leading
        summaries = {host: state.fleet.summaries[host] for host in hosts}
        return Reply(list(map(_Uncopied, leading.values())), summaries)

    def sort(self, hosts: list[HostState], sort_hosts: SortHosts) -> list[HostState]:
        if not self._state.placed:
            self.hosts.adopt(hosts)
        self.hosts.sort = sort_hosts
        self._queue, self._place = self.hosts.with_candidates(self._engine.next_options()), 0
        return self._queue

    def claim(self, server: str, candidate: Candidate, attempt: Callable[[], object]) -> bool:
        assert self._queue[self._place].allocation_candidates[0] is candidate
        self._place += 1
        if won := self._engine.claim(server, attempt):
            self._racers.own_claims[server] = candidate
        return won

    def follow_claim(self, candidate: Candidate, won: bool) -> None:
        """Nova iterates over the very list that it was given, and takes the alternates from it."""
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
        self._find_whereabouts()
        reply = ask_nova()
        self._engine.see_reply(query, reply)
        return reply

    def _join(self, peer: Peer) -> None:
        """Nova is to decide as it would without us, so only the rules learn of the member."""

    def sort(self, hosts: list[HostState], sort_hosts: SortHosts) -> list[HostState]:
        self.hosts.weighed = ()
        # Only Nova's own filtering explains a refusal, so what ours removes is thrown away.
        self.removed_by = self._state.removed_by
        self._queue = passed = sort_hosts(hosts)
        self.removed_by = {}
        self._weights = self.hosts.total_weights()
        state = self._state
        asks_placement = state.folded_classes or any(not group.tracked for group in state.groups)
        self.hosts.watch(hosts, passed, is_same_question=not asks_placement)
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


def _facts(
    ours: _OurMultipliers, others: OtherWeighers, pci_reader: PciReader, host: HostState
) -> HostFacts:
    members, fails_builds, report = (
        others.count_members(host),
        others.shuns(host),
        pci_reader.report(host),
    )
    return HostFacts(host.host, ours.on(host), members, fails_builds, host.cell_uuid, report)


def _topology(manager: Any, keys: Sequence[str]) -> Topology:
    aggregates = list(manager.host_manager.aggs_by_id.values()) if keys else []
    return Topology(keys, ((one.metadata, one.hosts) for one in aggregates))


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
