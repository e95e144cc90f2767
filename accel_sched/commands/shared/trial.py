"""One request, run through the scheduler's own cycle with claims that are only imagined."""

from __future__ import annotations

import collections
import dataclasses
import functools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence

from accel_sched import order
from accel_sched.clients.cyborg import Cyborg, CyborgRequest, Deployable
from accel_sched.commands.shared import slots
from accel_sched.commands.shared.aggregates import HostSettings
from accel_sched.commands.shared.view import NovaRequest, View
from accel_sched.engine import weights
from accel_sched.engine.accounts import PoolRecords
from accel_sched.engine.blockers import verdicts_of
from accel_sched.engine.cycle import Cycle, Services
from accel_sched.engine.diagnosis import Diagnosis
from accel_sched.engine.fleet import Fleet
from accel_sched.engine.history import History
from accel_sched.engine.ports import Claimant, PlacementReads, Weighed, Weights
from accel_sched.engine.ranking import Site
from accel_sched.engine.supply import Cloud
from accel_sched.engine.weights import Competition
from accel_sched.errors import HttpError
from accel_sched.fpga.boot import HINT, Boot
from accel_sched.fpga.catalog.direct import DirectCatalog
from accel_sched.fpga.confirmation import Confirmer
from accel_sched.fpga.fit import Fit
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.records import Records
from accel_sched.fpga.regions import Record, Region
from accel_sched.fpga.scheduling import RequestRegions
from accel_sched.model import causes
from accel_sched.model.candidates import Candidate, Reply, amounts_in, with_use
from accel_sched.model.causes import Cause
from accel_sched.model.hosts import Host, HostFacts
from accel_sched.model.keys import CARD
from accel_sched.model.options import Option
from accel_sched.model.query import CandidateQuery, Params
from accel_sched.model.request import Request
from accel_sched.pci.tracker import PciTracker
from accel_sched.request.boot_options import BootOptions

_UNASKED = (
    "Cyborg could not be asked about the regions: {}. This goes by their marks, so the scheduler "
    "may refuse a region that is offered here, or take one whose mark and function trait disagree."
)


class CyborgLists:
    """The scheduler asks about one region at a time. A command reads Cyborg's whole lists."""

    def __init__(self, placement: RegionPlacement, client: Cyborg) -> None:
        self.placement = placement
        self.client = client

    @functools.cached_property
    def both(self) -> tuple[list[CyborgRequest], dict[str, Deployable]]:
        return self.client.requests(), self.client.deployables()


@dataclasses.dataclass(frozen=True)
class Setting:
    """What a command knows before any request, as a worker of the scheduler would."""

    catalog: DirectCatalog
    hosts: HostSettings
    name_of: Callable[[str], str]
    reads_marks: bool
    loads_on_demand: bool
    boot: BootOptions
    # Neither of these is read for a saved reply, or for an idle cloud.
    cyborg: CyborgLists | None = None
    pools: PoolRecords | None = None

    @classmethod
    def of(
        cls, view: View, catalog: DirectCatalog, boot: BootOptions, is_live: bool = True
    ) -> Setting:
        deployment, apis = view.deployment, view.apis
        return cls(
            catalog,
            HostSettings(deployment.options, view.aggregates, view.weighers),
            view.name_of,
            deployment.options.mark_regions,
            deployment.on_demand.is_on,
            boot,
            CyborgLists(apis.placement, Cyborg(apis.cyborg)) if is_live else None,
            view.pool_records(catalog) if is_live and view.sees_tracker else None,
        )


class Trial:
    """A request's cycle, for which this plays Nova's hosts. Only ``take`` places a server."""

    subset_size = max_attempts = 1

    def __init__(
        self,
        setting: Setting,
        specs: Mapping[str, str],
        request: NovaRequest,
        placement: PlacementReads,
        servers: int = 1,
        screens_all: bool = False,
    ) -> None:
        self.request = request
        self.removed_by = request.removed_by
        # These say what the trial leaves out.
        self.notes: list[str] = []
        # Whether Nova's limit cut placement's reply.
        self.was_cut = False
        self._setting = setting
        self._placement = _WithImaginedClaims(placement)
        vocabulary = setting.catalog.vocabulary
        names, guests = setting.boot.hints.get(HINT, ()), setting.boot.guests_function
        boot = Boot(names, lambda: guests, on_demand=setting.loads_on_demand)
        self.accelerators = asked = setting.catalog.resolve(specs, request.groups, boot)
        self._regions = RequestRegions(asked, vocabulary, setting.reads_marks, self._confirmer())
        is_tracked = any(group.tracked for group in asked.groups)
        # Nova's own weighers matter only to a listing, which screens every host in any case.
        competition = Competition.of(0, [setting.hosts.multipliers([])])
        ids = [str(number) for number in range(1, servers + 1)]
        # The pools must know a server that moves, so as not to count it twice.
        ids[0] = setting.boot.stored.instance_uuid if setting.boot.stored else ids[0]
        self.cycle = Cycle(
            Request(
                asked,
                request.size,
                ids,
                request.pci_requests,
                **request.details,
                tie_break=setting.name_of,
            ),
            Site(order.ORDER, setting.hosts.topology, competition, History(), self._node_name),
            Fleet(
                vocabulary,
                PciTracker(vocabulary.classes, request.serves, is_tracked),
                self._regions,
            ),
            Services(self._placement, self, Claimant(), pools=setting.pools),
            screens_all,
        )

    def ask(self) -> bool:
        """Say whether any host has an option. Raise HttpError if placement refuses the query."""
        asks = [
            (query, functools.partial(self._ask_as_nova, query)) for query in self.request.queries
        ]
        return sum(self.cycle.ask(*ask) for ask in asks) > 0

    def take(self, option: Option) -> None:
        self.request.build(option.host.uuid, option.candidate)
        self._placement.imagine(option.candidate)
        self.cycle.take(option)

    def diagnosis(self, cloud: Cloud) -> Diagnosis:
        """Explain the hosts as they are after the servers that have been taken so far."""
        taken = collections.Counter(host.uuid for host in self.cycle.ranking.placed)
        return Diagnosis(self.cycle, cloud, verdicts_of(self.cycle, taken))

    def cause_of_error(self, error: HttpError, cloud: Cloud) -> Cause:
        """Placement refuses a query with a class or a trait that it has never stored."""
        if error.status != 400:
            raise error
        self.cycle.refusal()
        cause = self.diagnosis(cloud).cause()
        if cause.code in (causes.FLAVOR, causes.TRAITS, causes.NO_SUCH_HOST):
            return cause
        return Cause(causes.FLAVOR, f"placement refuses the query: {str(error).rstrip('.')}")

    def confirm_regions(self, counts: Callable[[Fit, Fit], bool]) -> None:
        """Ask Cyborg about each region with room. ``counts`` says which findings to believe."""
        fleet = self.cycle.fleet
        changed = self._regions.correct(fleet.hosts.values(), lambda d: d.region.has_room, counts)
        fleet.read(again=changed)

    def leave_out(self, units: Collection[str], cause: str) -> None:
        """Drop the together keys of these units. This must come before any host is judged."""
        keys = self.accelerators.together
        self.accelerators.together = tuple(key for key in keys if key.unit not in units)
        risk = " The scheduler may refuse what is offered here."
        self.notes += [
            f"together:{key.unit} is left out, because {cause}.{risk * key.required}"
            for key in keys
            if key.unit in units
        ]

    def read(self, hosts: Collection[str]) -> Mapping[str, HostFacts]:
        fleet, name_of = self.cycle.fleet, self._setting.name_of
        reports = self.request.reports(hosts)
        if reports is None:  # The providers' names must then show which devices share a card.
            reports = slots.reports(fleet, hosts, name_of)
            if slots.unknown(fleet, hosts, name_of):
                self.leave_out(
                    [CARD], "the providers' names do not show which PCI devices share a slot"
                )
        facts = {h: self._setting.hosts.facts(h, name_of(h), found) for h, found in reports.items()}
        return {host: self.request.with_novas_facts(host, own) for host, own in facts.items()}

    def filter(
        self, candidates: Mapping[str, list[Candidate]]
    ) -> Mapping[str, Sequence[Candidate]]:
        return self.request.filter(candidates)

    def weigh(self, hosts: Collection[Host], ours: Weights) -> Weighed:
        """Without Nova's own weighers, the hosts' names settle ties."""
        totals = weights.totals(hosts, ours)
        novas = self.request.weigh(totals) if self.cycle.screening.screens_all else None
        novas = novas or {host.uuid: 0.0 for host in sorted(hosts, key=self._node_name)}
        totals = {host: totals[host] + weight for host, weight in novas.items()}
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def _node_name(self, host: Host) -> str:
        return self._setting.name_of(host.uuid)

    def _ask_as_nova(self, query: CandidateQuery) -> Reply:
        reply = self._placement.find(query)
        self.was_cut |= len(reply.candidates) == query.limit
        return reply

    def _confirmer(self) -> Confirmer | None:
        if not (cyborg := self._setting.cyborg):
            return None
        vocabulary = self._setting.catalog.vocabulary
        records = Records(cyborg.placement, cyborg.client, vocabulary)

        def read_record(provider: str, region: Region) -> Record | None:
            requests, deployables = cyborg.both
            deployable = deployables.get(provider)
            return deployable and records.of(provider, region, deployable, requests)

        return Confirmer(
            cyborg.placement,
            read_record,
            vocabulary,
            self.accelerators.function_of,
            lambda cause: self.notes.append(_UNASKED.format(cause.rstrip("."))),
            self._setting.reads_marks,
            regions_wanted=sys.maxsize,  # With the lists at hand, a question costs no call.
        )


class _WithImaginedClaims:
    """Placement as it would answer if the trial's servers had been claimed."""

    def __init__(self, placement: PlacementReads) -> None:
        self._placement = placement
        self._taken: dict[str, collections.Counter[str]] = {}

    def imagine(self, candidate: Candidate) -> None:
        for provider, name, amount in amounts_in(candidate):
            self._taken.setdefault(provider, collections.Counter())[name] += amount

    def providers_matching(self, params: Params) -> set[str]:
        return self._placement.providers_matching(params)

    def find(self, query: CandidateQuery) -> Reply:
        candidates, shown = self._placement.find(query)
        return Reply(candidates, with_use(shown, self._taken))
