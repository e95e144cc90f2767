"""The live cloud for the search, whose questions go to the scheduler's own cycle."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import os_resource_classes as orc

from accel_sched.clients.concurrency import progress
from accel_sched.commands.plan.hosts import Hosts
from accel_sched.commands.plan.servers import Roster
from accel_sched.commands.plan.states import Move, Server, Size, Spot, State
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.local_placement import LocalPlacement, without_use
from accel_sched.commands.shared.trial import Setting, Trial
from accel_sched.commands.shared.view import SchedulerView
from accel_sched.engine.accounts import Books, PoolRecords, Tenant
from accel_sched.engine.supply import Cloud
from accel_sched.errors import BadInput, Error
from accel_sched.model import moves
from accel_sched.model.candidates import Summaries, free_of
from accel_sched.model.causes import Cause
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Profile
from accel_sched.model.pools import Pool
from accel_sched.nova.dry_request import DryRequest
from accel_sched.request.boot_options import BootOptions


class _Asked(NamedTuple):
    """All that makes a server's request."""

    flavor: Flavor
    profile: Profile
    boot: BootOptions
    # This is its request to the cloud before any move.
    request: DryRequest


class CloudWorld:
    """The search's World on the live cloud. No server moves to a host that is ``closed``."""

    def __init__(self, view: SchedulerView, closed: Collection[str]) -> None:
        view.expect_arrivals()
        self._view, self._nodes = view, view.cloud.nodes
        self._setting = Setting.of(view, view.catalog(), BootOptions())
        self._records = view.pool_records(self._setting.catalog)
        self.roster = Roster(view, self._records)
        self.hosts = Hosts(view, self.roster.residents)
        self._open = [host for host in self._nodes if host in view.states and host not in closed]
        serving = (h for h in self._open if self._nodes[h].is_up and not self._nodes[h].is_disabled)
        self.free: Mapping[str, Size] = {host: self._free(host) for host in serving}
        self._asked: dict[Server, _Asked] = {}
        now = self._cloud(map(Spot, self._open))
        self._idle = LocalPlacement(now._replace(summaries=without_use(now.summaries)), ())
        self._pools = view.aggregates().pools()
        self.questions = (number for number in progress(itertools.count(), None, "question"))

    def servers(self, host: str) -> Sequence[Server]:
        return self.roster.on(host)

    def movable(self, host: str) -> Sequence[Server]:
        return [own for own in self.roster.on(host) if own.id not in self.roster.obstacles]

    def new_servers(self, flavor: Flavor, boot: BootOptions, count: int) -> list[Server]:
        """Raise BadInput if Nova would refuse to make the request."""
        asked = self._ask_for(flavor, boot)
        groups = self._setting.catalog.resolve(flavor.specs, asked.request.groups).groups
        kinds = (group.amounts[:1] if group.tracked else group.amounts for group in groups)
        devices = tuple([((name,), amount) for amounts in kinds for name, amount in amounts])
        new = self.roster.imagine(flavor, devices, asked.request.details["project"], count)
        self._asked.update(dict.fromkeys(new, asked))
        return new

    def could_serve(self, server: Server, host: str) -> bool:
        if not ((asked := self._asks(server)) and self._is_in_reach(server, host)):
            return False
        request, idle = asked.request, self._nodes[host].idle
        has_devices = not idle or all(
            sum(pool.free for pool in idle.pools if pci.id in request.serves(pool)) >= pci.devices
            for pci in request.pci_requests
            if not pci.is_port
        )
        return has_devices and any(self._idle.may_serve(host, own) for own in request.queries)

    def accepting(self, server: Server, spots: Sequence[Spot], state: State) -> Iterator[Spot]:
        if server.id in self.roster.obstacles or not self._asks(server):
            return
        by_host = {spot.host: spot for spot in spots if self._is_in_reach(server, spot.host)}
        next(self.questions, None)
        trial, request = self._trial(server, by_host.values(), state)
        while option := next(iter(trial.cycle.place().ranking), None):
            host, candidate = option.host.uuid, option.candidate
            built = request.built(host, candidate, server.id)
            self.hosts.note_arrival(by_host[host], server, built, candidate)
            yield by_host[host]
            trial.cycle.screening.give_up(host)

    def bearing(self, server: Server, state: State) -> Hashable:
        group = self._group(server)

        def bears(move: Move) -> bool:
            is_peer = bool(group and self._group(move.server) == group)
            return is_peer or not move.server.host or self._changes_a_pool(move)

        return frozenset(filter(bears, state.moves))

    def why_not(self, server: Server, state: State) -> str:
        """Say in a sentence why a server has not moved."""
        if server.id in self.roster.obstacles or not self._asks(server):
            return f"It {self.roster.obstacles[server.id]}."
        if not self._reach(server):
            return "No other host that is to stay in use has its cell and a suitable hypervisor."
        cause = self.cause(server, state)
        return f"No other host takes it ({cause.code}): {cause.reason}."

    def cause(self, server: Server, state: State) -> Cause:
        reach = self._reach(server)
        spots = [state.spot(host) for host in reach]
        trial, request = self._trial(server, spots, state)
        trial.cycle.place()
        cloud, reports = self._cloud(spots), request.reports(reach)
        nodes = {host: cloud.nodes[host]._replace(report=reports[host]) for host in reach}
        placement = LocalPlacement(cloud, reach)
        return trial.diagnosis(cloud._replace(nodes=nodes, placement=placement)).cause()

    def _trial(
        self, server: Server, spots: Iterable[Spot], state: State
    ) -> tuple[Trial, DryRequest]:
        """Return the server's cycle, to which placement has offered only these hosts."""
        roster, offered = self.roster, {spot.host: spot for spot in spots}
        changed = (spot for spot in {**state.spots, **offered}.values() if spot.gone or spot.came)
        new = {move.server.id: move.to for move in state.moves if not move.server.host}
        view = self._view.with_states({s.host: self.hosts[s].state for s in changed}, new)
        flavor, profile, boot, _ = self._asked[server]
        request = view.request(flavor, profile, boot)
        request.queries = [own.setting("limit", None) for own in request.queries]
        if not server.host:  # The new servers are one batch, which may have to share a rack.
            peers = request.details["peer_hosts"]
            request.details["peer_hosts"] = [*peers, *map(roster.name_of, new.values())]
        elif roster.residents[server.id].method == moves.MIGRATE:
            request.details["compute_repicks"] = any(not p.is_tracked for p in request.pci_requests)
        moved = {own.id: roster.tenants[own.id]._replace(host=to) for own, to in state.moves}
        records = _AfterMoves(roster, self._records, moved)
        setting = dataclasses.replace(self._setting, boot=boot, pools=records)
        placement = LocalPlacement(self._cloud(offered.values()), offered, shares_always=False)
        trial = Trial(setting, flavor.specs, request, placement)
        trial.ask()
        return trial, request

    def _asks(self, server: Server) -> _Asked | None:
        """Return None if the server's request cannot be made. The plan goes on for the others."""
        if server not in self._asked and server.id not in self.roster.obstacles:
            try:
                self._asked[server] = self._ask_for(*self._view.stored_request(server.id))
            except Error as error:
                self.roster.obstacles[server.id] = f"cannot be scheduled: {str(error).rstrip('.')}"
        return self._asked.get(server)

    def _ask_for(self, flavor: Flavor, boot: BootOptions) -> _Asked:
        if (profile := self._setting.catalog.profile_of(flavor.specs)) is None:
            name = flavor.specs[DEVICE_PROFILE_KEY]
            raise BadInput(f"Cyborg has no device profile named {name!r}")
        return _Asked(flavor, profile, boot, self._view.request(flavor, profile, boot))

    def _group(self, server: Server) -> str | None:
        asked = self._asks(server)
        return next(iter(asked.boot.hints.get("group", ())), None) if asked else None

    def _changes_a_pool(self, move: Move) -> bool:
        ends = [self.roster.name_of(host or "") for host in (move.server.host, move.to)]
        inside = ((pool, sum(name in pool.hosts for name in ends)) for pool in self._pools)
        return any(count == 1 or (count and pool.whole_hosts) for pool, count in inside)

    def _reach(self, server: Server) -> list[str]:
        return [h for h in self._open if h != server.host and self._is_in_reach(server, h)]

    def _is_in_reach(self, server: Server, host: str) -> bool:
        return not server.host or bool(self.roster.method(server, host))

    def _free(self, host: str) -> Size:
        resources = self.hosts[Spot(host)].providers.get(host, {}).get("resources", {})
        free = {name: free_of(own) for name, own in resources.items()}
        cpus = free.get(orc.VCPU, 0) + free.get(orc.PCPU, 0)
        return self.roster.free_accelerators(host), free.get(orc.MEMORY_MB, 0), cpus

    def _cloud(self, spots: Iterable[Spot]) -> Cloud:
        trees = [*(self.hosts[spot].providers for spot in spots), *self.hosts.storage]
        summaries = {provider: summary for tree in trees for provider, summary in tree.items()}
        return self._view.cloud._replace(summaries=summaries)


@dataclasses.dataclass(frozen=True)
class _AfterMoves:
    """The pools' records as they will be after some moves."""

    roster: Roster
    before: PoolRecords
    moved: Mapping[str, Tenant]

    def books(self, pools: Collection[Pool]) -> Books:
        books = self.roster.books(pools)
        staying = (tenant for tenant in books.tenants if tenant.server not in self.moved)
        return books._replace(tenants=[*staying, *self.moved.values()])

    def summaries(self, pools: Collection[Pool]) -> Summaries:
        return self.before.summaries(pools)

    def hosts_of(self, server: str) -> Collection[str]:
        return self.before.hosts_of(server)
