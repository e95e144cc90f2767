"""One request in the scheduler: from Nova's objects to the engine, and back to Nova and the log."""

from __future__ import annotations

import abc
import dataclasses
import functools
import random
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from nova.scheduler import utils
from oslo_log import log

from accel_sched import order
from accel_sched.clients.placement import MICROVERSION
from accel_sched.engine import deciding, verification
from accel_sched.engine.claims import Claims
from accel_sched.engine.cycle import Cycle, Services
from accel_sched.engine.diagnosis import Diagnosis, cause_in_flavor
from accel_sched.engine.facts import HostDirectory
from accel_sched.engine.fleet import Fleet
from accel_sched.engine.gathering import Gathering
from accel_sched.engine.ports import AskNova, Claimant, Regions, Result
from accel_sched.engine.ranking import Site
from accel_sched.engine.weights import Competition
from accel_sched.errors import ServiceError
from accel_sched.model import causes
from accel_sched.model.candidates import Candidate, Reply
from accel_sched.model.causes import Cause
from accel_sched.model.decision import ERROR, Decision
from accel_sched.model.locations import Domain, domain_at
from accel_sched.model.query import CandidateQuery
from accel_sched.model.request import AFFINITY, AcceleratorRequest, Request
from accel_sched.nova import request_spec, tenants, whereabouts
from accel_sched.nova.cells import Cells
from accel_sched.nova.competition import OtherWeighers
from accel_sched.nova.guard import Call
from accel_sched.nova.hosts import HostState, LoadedHosts
from accel_sched.nova.pci import PciReader
from accel_sched.nova.placement import RequestPlacement
from accel_sched.nova.racers import CloudRacers
from accel_sched.nova.regions import FpgaRequest
from accel_sched.nova.runtime import Runtime
from accel_sched.pci.tracker import PciTracker
from accel_sched.request import extra_specs, resolution
from accel_sched.text import printable

LOG = log.getLogger(__name__)

# A batch that must stay in one rack is started in this many racks at most.
MAX_RACKS_TRIED = 3
# Both are in seconds.
_SLOW_FAILURE = 2
_SEARCH_PAUSE = 60
_NO_RELEASE = "A failed claim may still be held in placement, and could not be released: {}."


@dataclasses.dataclass(frozen=True)
class Attempt:
    """How to go about a request. After a refusal, another way may be worth a try."""

    # Unless we rank, the request gets our refusals and Nova's own order of hosts.
    ranks: bool = True
    # These domains have turned out too small for the batch.
    too_small: frozenset[Domain] = frozenset()
    # The request has started again this often because of racers.
    restarts: int = 0
    # All attempts at a request share these.
    cells: Cells = dataclasses.field(default_factory=Cells)
    start: float = dataclasses.field(default_factory=time.monotonic)


def loaded(manager: Any) -> dict[str, Runtime]:
    """Return the role of each of our classes that this scheduler has loaded, with its runtime."""
    extensions = (*manager.host_manager.weighers, *manager.host_manager.enabled_filters)
    ours = (extension for extension in extensions if hasattr(extension, "accel_sched_role"))
    return {extension.accel_sched_role: extension.runtime for extension in ours}


class ScheduledRequest(abc.ABC):
    """Nova calls ``candidates``, then ``sort`` and ``claim`` for each server, then ``finish``."""

    hosts_class = LoadedHosts
    hosts: LoadedHosts

    def __init__(
        self, manager: Any, context: Any, spec: Any, servers: list[str], attempt: Attempt
    ) -> None:
        roles = loaded(manager)
        self.ranks = attempt.ranks
        # After a refusal this may have a better message than Nova's own.
        self.message_for_tenant = ""
        # This is the microversion of placement's candidates.
        self.version = MICROVERSION
        self._manager, self._context, self._spec = manager, context, spec
        self._servers, self._attempt = servers, attempt
        self._runtime = runtime = next(iter(roles.values()))
        self._placement = RequestPlacement(context.global_id, runtime.stored_traits, runtime.sweeps)
        self._pci = PciReader(spec)
        self._cycle: Cycle | None = None
        self._fpga: FpgaRequest | None = None
        self._accelerators = self._resolve()
        self._others = OtherWeighers(manager.host_manager, spec)
        self._multipliers_in = functools.partial(runtime.multipliers, roles)
        aggregates = list(manager.host_manager.aggs_by_id.values())
        self._directory = directory = HostDirectory(
            aggregates, runtime.options.topology_keys, self._multipliers_in, runtime.note_bad_key
        )
        self._topology = directory.topology
        self.hosts = self.hosts_class(
            manager.host_manager, context, spec, attempt.cells, directory, self._others
        )
        self._racers = CloudRacers(spec, servers, self.hosts, self._placement, self._pci, runtime)

    @property
    def cycle(self) -> Cycle:
        """Making it may look up other servers, so it waits until Nova has accepted the request."""
        # Before Python 3.12, a cached_property would make all requests wait for one lock.
        self._cycle = self._cycle or self._make_cycle()
        return self._cycle

    def _make_cycle(self) -> Cycle:
        runtime, classes = self._runtime, self._runtime.vocabulary.classes
        request, gathering = self._with_whereabouts(self._request())
        competition = (
            self._others.competition(self._multipliers_in) if self.ranks else Competition()
        )
        is_tracked = any(group.tracked for group in self._accelerators.groups)
        fleet = Fleet(
            runtime.vocabulary,
            PciTracker(classes, self._pci.serves, counts_come_from_tracker=is_tracked),
            self._fpga.regions if self._fpga else Regions(),
        )
        rivals = verification.Rivals(self._racers, self._attempt.restarts, gathering)
        pools = tenants.TenantReader(
            self.hosts.context,
            self._manager.host_manager.cells,
            functools.partial(self._attempt.cells.ask, self.hosts.context),
            self._placement,
            runtime.profile,
            runtime.known_servers,
            runtime.warner(tenants.UNREAD),
        )
        return Cycle(
            request,
            Site(order.ORDER, self._topology, competition, runtime.history),
            fleet,
            Services(self._placement, self.hosts, self._claimant(fleet), rivals, pools),
        )

    @property
    def removed_by(self) -> dict[str, set[str]]:
        """Return where to note the hosts that each of Nova's filters removes now."""
        return self.hosts.removed_by

    @abc.abstractmethod
    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply | None: ...

    @abc.abstractmethod
    def sort(self, call: Call) -> list[HostState]: ...

    @abc.abstractmethod
    def claim(self, call: Call) -> bool: ...

    def finish(self, succeeded: bool) -> None:
        """Log and record a decision for each server. Nova places all of them or none."""
        decisions = self._decisions(succeeded)
        if cause := None if succeeded else self._diagnose(decisions[0]):
            decisions = [dataclasses.replace(made, diagnosis=cause) for made in decisions]
            self.message_for_tenant = "" if decisions[0].shadow else cause.for_tenant
        for problem in decisions[0].problems:
            LOG.warning("Flavor %r: %s", request_spec.flavor_name(self._spec), printable(problem))
        for made in decisions if succeeded else decisions[:1]:
            _log(made)
        if recorder := self._runtime.recorder:
            recorder.record(self._context, self._spec, self._seconds(), self.cycle, decisions)
        if self._fpga:
            self._fpga.finish(succeeded)

    def _diagnose(self, refused: Decision) -> Cause | None:
        """Find the cause for a server that has accelerators, or that a rule has refused.

        Nova's message stands if that fails.
        """
        cycle = self.cycle
        groups = cycle.ranking.groups() if cycle.offers.by_host else self._accelerators.groups
        is_ours = (groups or refused.refusals) and cycle.fetchers
        if not is_ours or refused.cause == ERROR or refused.would_choose:
            return None
        if cause := cause_in_flavor(cycle):
            return cause
        # A placement that hangs is not waited for again. One that refuses a query does so at once.
        has_hung = not cycle.offers.is_answered and self._seconds() > _SLOW_FAILURE
        start, runtime = time.monotonic(), self._runtime
        if has_hung or start < runtime.no_search_until or request_spec.is_bare_metal(self._spec):
            return None
        try:
            cause = Diagnosis(cycle, self.hosts.whole_cloud(cycle.fleet, self._placement)).cause()
        except ServiceError as error:
            if time.monotonic() - start > _SLOW_FAILURE:  # A storm of refusals must not all wait.
                runtime.no_search_until = time.monotonic() + _SEARCH_PAUSE
            LOG.info("The cause of a refusal could not be found: %s", printable(str(error)))
            return None
        except Exception:  # The refusal must still be recorded.
            LOG.exception("accel-sched failed to find the cause of a refusal.")
            return None
        return cause if cycle.offers.is_answered or cause.code != causes.PLACEMENT else None

    def _seconds(self) -> float:
        return time.monotonic() - self._attempt.start

    @abc.abstractmethod
    def _claimant(self, fleet: Fleet) -> Claimant: ...

    @abc.abstractmethod
    def _decisions(self, succeeded: bool) -> Sequence[Decision]: ...

    def _resolve(self) -> AcceleratorRequest:
        spec, vocabulary = self._spec, self._runtime.vocabulary
        groups = [*request_spec.groups(spec), *self._pci.tracked_groups()]
        if resolution.needs_catalog(groups, vocabulary):
            self._fpga = FpgaRequest(self._runtime, self._placement, spec, self._servers, groups)
            return self._fpga.request
        suffixes = {group.suffix for group in groups}
        parsed = extra_specs.parse(request_spec.extra_specs(spec), suffixes, vocabulary)
        return resolution.resolve(groups, parsed, vocabulary)

    def _request(self) -> Request:
        spec = self._spec
        # Shadow mode must not draw Nova's random numbers. Otherwise a seed repeats a simulation.
        salt = (random if self._racers.steers else random.Random()).getrandbits(32)
        return Request(
            self._accelerators,
            self._pci.shape(),
            self._servers,
            self._pci.requests,
            self._others.server_group(),
            **request_spec.details(spec),
            too_small=self._attempt.too_small,
            tie_break=functools.cache(lambda name: hash((salt, zlib.crc32(name.encode())))),
        )

    def _with_whereabouts(self, request: Request) -> tuple[Request, Gathering | None]:
        """Find the server's group and its old host. Each lookup is made only where it counts."""
        group, gathering = request.server_group, None
        has_racks = bool(self._accelerators.groups and self._topology)
        peers = list(group.hosts)
        if group.exists:
            gathering = Gathering(request, self._topology if has_racks else None, self._racers)
            if not gathering.is_open():
                gathering = None
            elif peer := gathering.follow(is_repeat=bool(self._attempt.restarts)):
                peers.append(peer.host)
                if self._racers.expect(peer):
                    group = group._replace(hosts=(peer.host,))
        peers = peers if has_racks else []
        stays_put = not peers and any(
            not key.is_about_devices for key in self._accelerators.together
        )
        repicks = any(not pci.is_tracked for pci in request.pci_requests)
        origin = None
        if request.is_move and (stays_put or repicks):
            origin = whereabouts.of_server(self.hosts.context, self._spec, self._attempt.cells)
        return dataclasses.replace(
            request,
            server_group=group,
            peer_hosts=[origin.host] if origin and stays_put else peers,
            compute_repicks=bool(repicks and origin and not origin.is_live_migration),
        ), gathering


class SteeredRequest(ScheduledRequest):
    """A request that we decide. The cycle runs in place of Nova's sort, and makes Nova's claim."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._made: list[Decision] = []
        self._has_begun = False

    def candidates(self, query: CandidateQuery, ask_nova: AskNova) -> Reply:
        """Nova loads the hosts that the summaries name, so it gets none, and a token candidate."""
        has_option = self.cycle.ask(query, ask_nova)
        offers = (offer for own in self.cycle.offers.by_host.values() for offer in own)
        return Reply([next(offers).bases[0]] if has_option else [], {})

    def sort(self, call: Call) -> list[HostState]:
        """Return the host that the server has claimed, and then the others in order."""
        cycle, servers, self._has_begun = self.cycle, len(self._servers), True
        self.hosts.sort = lambda states: call.proceed(host_states=states)
        self._claims.call = call
        self._claims.claim_resources = functools.partial(
            utils.claim_resources,
            self.hosts.context,
            self._manager.placement_client,
            self._spec,
            allocation_request_version=self.version,
        )
        claimed: Sequence[Any] = ()
        if len(self._made) < servers:
            self._made.append(made := cycle.place())
            if not made.choice:
                return []
            self._racers.own_claims[made.server] = made.ranking[0].candidate
            if servers > 1:  # Nova sorts once more for a batch's alternates.
                return self.hosts.with_candidates(made.ranking)
            claimed = made.ranking[:1]
        alternates = cycle.alternates(self._made[-1])
        if self._fpga:
            alternates = self._fpga.alternates(alternates, cycle.ranking.placed)
        return self.hosts.with_candidates([*claimed, *alternates])

    def claim(self, call: Call) -> bool:
        """When Nova comes to claim the first host, the cycle has done so already."""
        held = self._racers.own_claims.get(call.arguments["instance_uuid"])
        return held is call.arguments["alloc_req"] or bool(call.proceed())

    def next_attempt(self) -> Attempt | None:
        """After a refusal, return another way to go about the request, if one may succeed."""
        attempt = self._in_other_hosts()
        if not attempt and self.cycle.is_worth_a_restart(bool(self._directory.pools())):
            verification.pause(self._attempt.restarts)
            attempt = dataclasses.replace(self._attempt, restarts=self._attempt.restarts + 1)
        # Nova would add the next claim to one that could not be released.
        return attempt if attempt and self._abandon() else None

    def _in_other_hosts(self) -> Attempt | None:
        """Our choice for a batch's first server may be the cause of its refusal.

        Placement does not show all that limits a host, such as IoOpsFilter. So the host that we
        chose for an affinity group, or a required rack, may turn out too small for the batch.
        Racers may also have taken the rest of that rack.
        """
        cycle, request = self.cycle, self.cycle.request
        group, first = request.server_group, next(iter(cycle.ranking.placed), None)
        if not (first and self.ranks):
            return None
        was_filtered = first.uuid in cycle.screening.rejected or first.uuid in cycle.offers.rejected
        levels = cycle.ranking.context.required_levels
        domain = domain_at(first.location, levels[0]) if levels else None
        if group.policy == AFFINITY and not group.hosts and was_filtered:
            return dataclasses.replace(self._attempt, ranks=False, too_small=frozenset())
        if domain and not request.peer_hosts and len(request.too_small) + 1 < MAX_RACKS_TRIED:
            return dataclasses.replace(self._attempt, too_small=request.too_small | {domain})
        return None

    def _claimant(self, fleet: Fleet) -> Claimant:
        warn = self._runtime.warner(_NO_RELEASE)
        self._claims = _NovasClaims(self._placement, fleet.root, warn, self.hosts)
        return self._claims

    def _abandon(self) -> bool:
        are_released = self._claims.abandon()
        if self._fpga:
            self._fpga.regions.abandon()
        return are_released

    def _decisions(self, succeeded: bool) -> Sequence[Decision]:
        if succeeded:
            return self._made
        is_refused = self._made and not self._made[-1].choice
        refused = self._made[-1] if is_refused else self.cycle.refusal()
        if (
            self._has_begun and not is_refused
        ):  # There was a host, so Nova must have raised an error.
            refused = dataclasses.replace(refused, cause=ERROR, filters=())
        self._abandon()
        return [dataclasses.replace(refused, server=server) for server in self._servers]


class _NovasClaims(Claims):
    """Nova's own claims. They tell the guard what to answer Nova if a fault of ours follows one."""

    # These are Nova's call of its sort, within which the claims are made, and its claim.
    call: Call
    claim_resources: Callable[[str, Candidate], object]

    def __init__(
        self,
        placement: RequestPlacement,
        root_of: Callable[[str], str],
        warn: Callable[[str], None],
        hosts: LoadedHosts,
    ) -> None:
        super().__init__(placement, root_of, warn)
        self._hosts = hosts

    def attempt(self, server: str, host: str, candidate: Candidate) -> object:
        [state] = self._hosts.states([host])
        state.allocation_candidates = [candidate]
        self.call.settle([state])  # Claiming the same candidate again does no harm.
        try:
            return self.claim_resources(server, candidate)
        except Exception as error:
            self.call.fail(error)

    def settle(self, server: str, host: str, candidate: Candidate, result: Result) -> None:
        super().settle(server, host, candidate, result)
        self.call.repeatable = result is not Result.WON


def _log(made: Decision) -> None:
    if made.choice and made.choice.devices:
        host, reason = printable(made.choice.host), deciding.reason_for(made.choice)
        LOG.info("Server %s goes to %s: %s", made.server, host, reason)
    elif not (made.choice or made.shadow) and made.refusals:
        refusals = "; ".join(map(deciding.refusal_in_words, made.refusals))
        LOG.info("accel-sched refused devices: %s", refusals)
    if cause := made.diagnosis:
        LOG.info("Server %s has no host (%s): %s", made.server, cause.code, printable(cause.reason))
    if made.would_do_better:
        reasons = "; ".join(map(deciding.refusal_in_words, made.refusals))
        instead = f"refused it: {reasons}" if reasons else "refused it"
        if ours := made.would_choose:
            instead = f"chosen {printable(ours.host)}: {deciding.reason_for(ours)}"
        LOG.info("Shadow mode: for server %s we would have %s", made.server, instead)
