"""One request, taken as far as the scheduler would take it, short of claiming anything."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence

from accel_sched.catalog.direct import DirectCatalog
from accel_sched.commands.shared.aggregates import HostSettings
from accel_sched.commands.shared.view import NovaRequest
from accel_sched.fleet.candidates import Candidate, Reply
from accel_sched.request.boot import Boot
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.base import Option
from accel_sched.schedule import inquiry
from accel_sched.schedule.inquiry import Inquiry
from accel_sched.schedule.multipliers import Competition
from accel_sched.schedule.retries import Retries
from accel_sched.schedule.screening import Screening
from accel_sched.schedule.services import PlacementReads
from accel_sched.schedule.state import HostFacts, RequestState


@dataclasses.dataclass(frozen=True)
class Setting:
    """What a worker of the scheduler knows before any request."""

    catalog: DirectCatalog
    hosts: HostSettings
    name_of: Callable[[str], str]
    reads_marks: bool
    loads_on_demand: bool


class Trial:
    """It stands in for Nova's hosts too, so that the scheduler's own screening can run."""

    subset_size = 1
    _placement: PlacementReads

    def __init__(
        self,
        setting: Setting,
        specs: Mapping[str, str],
        request: NovaRequest,
        servers: int = 1,
        function_names: Sequence[str] = (),
    ) -> None:
        self.request = request
        self._setting = setting
        boot = Boot(function_names, on_demand=setting.loads_on_demand)
        self.state = RequestState(
            setting.catalog.resolve(specs, request.groups, boot),
            setting.catalog.vocabulary,
            request.size,
            setting.hosts.multipliers(""),
            [str(number) for number in range(1, servers + 1)],
            # Nova's own weighers are left out, so nothing competes with the rules.
            competition=Competition.of(0, [setting.hosts.multipliers("")]),
            reads_marks=setting.reads_marks,
            tie_break=setting.name_of,
            pci_requests=request.pci_requests,
            topology=setting.hosts.topology(setting.name_of),
        )
        self.state.removed_by = request.removed_by
        self.inquiries: list[Inquiry] = []
        # Whether Nova's limit cut placement's reply.
        self.was_cut = False
        # These hosts have the devices, but placement was not asked whether the rest fits there.
        self.unasked: set[str] = set()

    def ask(self, placement: PlacementReads, is_enough: Callable[[], bool] = lambda: False) -> None:
        """Ask until the offers are enough, or until nothing more can be learned.

        This must end before a server is placed, because no later reply would count that server.
        Raise HttpError if placement refuses the query.
        """
        state, self._placement = self.state, placement
        for query in self.request.queries:
            ask_as_nova_would = functools.partial(self._ask_as_nova_would, placement, query)
            self.inquiries.append(Inquiry(state, placement, query, ask_as_nova_would))
            self.inquiries[-1].begin()
        self.survey()
        retries = Retries(state, placement)
        self._complete_offers(retries)
        while not is_enough() and any(one.try_harder() for one in self.inquiries):
            state.note_facts(self.load(state.offers.keys() - state.loaded.keys()))
            self._complete_offers(retries)

    def survey(self) -> None:
        """Load every host on offer, and count the request's shape before any packing is judged."""
        state = self.state
        state.note_facts(self.load(state.offers))
        state.remember_shape()
        state.problems = state.request.all_problems(state.fleet.regions().values())

    def screen(self) -> None:
        """Put every host on offer through Nova's filters."""
        screening = Screening(self.state, self, self._placement)
        while waiting := screening.waiting():
            screening.screen(waiting)

    def drop_filtered_options(self) -> None:
        """Screening stops at a host's best option. This also tries the rest that are listed."""
        state = self.state
        while inquiry.check_stacking(state, self._placement, self._listed()):
            self.screen()
        safe = {host: [j for j in state.options(host) if not j.refusal] for host in state.passed}
        left = self.filter({host: [j.option.candidate for j in safe[host]] for host in safe})
        for host, judged in safe.items():
            if gone := [one for one in judged if one.option.candidate not in left.get(host, ())]:
                state.reject_options(host, gone)

    def take(self, option: Option) -> None:
        self.request.build(option.host.uuid, option.candidate)
        self.state.take(option)

    def load(self, hosts: Collection[str]) -> Mapping[str, HostFacts]:
        setting = self._setting
        return {
            host: HostFacts(setting.name_of(host), setting.hosts.multipliers(host), report=report)
            for host, report in self.request.reports(hosts).items()
        }

    def filter(
        self, candidates: Mapping[str, list[Candidate]]
    ) -> Mapping[str, Sequence[Candidate]]:
        return self.request.filter(candidates)

    def _listed(self) -> list[Candidate]:
        return [j.option.candidate for host in self.state.offers for j in self.state.options(host)]

    def _complete_offers(self, retries: Retries) -> None:
        """Where a limit cut off the groups that cannot be folded, ask the best hosts one by one."""
        state = self.state
        costs = {host: state.standing(host).costs for host in state.outdated}
        for host in sorted(costs, key=lambda host: (costs[host] is None, costs[host], host)):
            if host in state.outdated and not retries.renew(host):
                self.unasked.add(host)
                state.renew(host, [])

    def _ask_as_nova_would(self, placement: PlacementReads, query: CandidateQuery) -> Reply:
        reply = placement.find(query)
        self.was_cut |= len(reply.candidates) == query.limit
        return reply
