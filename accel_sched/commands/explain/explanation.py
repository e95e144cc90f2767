"""Where a flavor's servers would go and why, and what the reader should know besides."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from accel_sched.catalog.direct import DirectCatalog
from accel_sched.clients.cyborg import Cyborg
from accel_sched.clients.placement import PlacementClient
from accel_sched.clients.rest import HttpError
from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.commands.check import keys
from accel_sched.commands.check.spelling import Proofread, profile_slips
from accel_sched.commands.explain import rows, saved_reply
from accel_sched.commands.explain.asking import Candidates
from accel_sched.commands.explain.confirming import Confirmation
from accel_sched.commands.explain.hosts import HostSettings
from accel_sched.commands.explain.rows import Row
from accel_sched.commands.shared import query, slots
from accel_sched.commands.shared.aliases import Aliases, Reading
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.on_demand import Setup
from accel_sched.errors import BadInput
from accel_sched.fleet.candidates import Reply, by_host
from accel_sched.fleet.fragmentation import Shape
from accel_sched.request.bitstreams import Profile
from accel_sched.request.boot import HINT, Boot
from accel_sched.request.fit import Severity
from accel_sched.request.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.request.keys import CARD, Problem
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.base import Option
from accel_sched.rules.enforceable import unenforceable
from accel_sched.schedule import choice
from accel_sched.schedule.decision import Decision
from accel_sched.schedule.folding import Fold, Offer
from accel_sched.schedule.multipliers import Competition
from accel_sched.schedule.state import HostFacts, RequestState

LEFT_OUT = [
    "This leaves out Nova's other filters and weighers, and the workers' demand history.",
    "In the scheduler, ties go by chance.",
]
IN_SHADOW = "[accel_sched] shadow is on, so Nova places servers without regard to any of this."
_NOT_RANKED = "So no host is ranked. After a boot, accel-sched why shows the scheduler's reasons."

# A flavor of one device lists this many more of a host's devices, however alike they are.
_MAX_SINGLE_DEVICES = 1000


@dataclasses.dataclass
class Explanation:
    choices: list[Row] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    # Whether every server has a place.
    fits: bool = False


@dataclasses.dataclass(frozen=True)
class Explainer:
    flavor: Flavor
    servers: int
    catalog: DirectCatalog
    hosts: HostSettings
    reads_marks: bool
    aliases: Aliases
    on_demand: Setup
    # These are the values of the scheduler hint.
    function_names: Sequence[str]

    def live(self, placement: SchedulingPlacement, cyborg: Cyborg, limit: int) -> Explanation:
        profile, pci = self._profile(), self.aliases.read(self.flavor.specs)
        if pci.problem:
            return Explanation([], self._errors([pci.problem]))
        asked = query.of_flavor(self.flavor, profile, pci.groups)
        if unseen := self._unseen(asked.groups, pci):
            return unseen
        name_of = _namer(placement)
        state = self._state(asked.groups, name_of)
        candidates = Candidates(placement, state, asked, limit)
        try:
            if not candidates.find():
                return self._nothing(candidates.why_none())
        except HttpError as error:
            if error.status != 400:
                raise
            return self._nothing(candidates.why_none() or [str(error)])
        confirmation = Confirmation(state, placement, cyborg)
        confirmation.demote_runners_up()
        explanation = self._explain(state, name_of, candidates.check_stacking, confirmation.check)
        explanation.notes += [*confirmation.notes, *self._boot_notes(asked.groups)]
        named = _classes(query.request_groups(self.flavor.specs, profile))
        explanation.notes += [
            f"Nova ignores {name}, which is neither a standard class nor a CUSTOM_ one."
            for name in sorted(named - _classes(asked.groups))
        ]
        explanation.notes += _pci_notes(pci)
        explanation.notes += candidates.notes()
        if state.groups and state.folded_classes and not _takes_one_device(state):
            explanation.notes.append("These are a few of each host's best combinations.")
        return explanation

    def saved(self, path: str, placement: PlacementClient | None) -> Explanation:
        """``placement``, if there is a cloud, only gives the providers their names."""
        reply = saved_reply.read(path)
        if not reply["allocation_requests"]:
            return self._nothing(["the saved reply is empty, and only a cloud can say why"])
        specs = self.flavor.specs
        asked = query.request_groups(specs, self._profile() if placement else ())
        groups = saved_reply.groups(reply, asked)
        pci = self.aliases.read(specs)
        if pci.is_tracked and (unseen := self._unseen(groups, pci)):
            return unseen
        name_of = _namer(placement) if placement else str
        state, fold = self._state(groups, name_of), Fold(CandidateQuery(()))
        state.fleet.update(reply["provider_summaries"])
        hosts = by_host(Reply(reply["allocation_requests"], state.fleet.summaries))
        state.learn(fold, {host: Offer(fold, found) for host, found in hosts.items()})
        state.history.shapes.record(state.shape)
        explanation = self._explain(state, name_of)
        if not placement and any(group.profile_index is not None for group in groups):
            explanation.notes.append("Without a cloud, the device profile's own keys are unknown.")
        if any(group.cyborg_binds for group in state.groups):
            explanation.notes.append("Cyborg is not asked about the regions of a saved reply.")
        explanation.notes += self._boot_notes(groups)
        explanation.notes += _pci_notes(pci) if pci.is_tracked else []
        return explanation

    def _unseen(self, groups: Sequence[Group], pci: Reading) -> Explanation | None:
        """Rank no hosts if the choice turns on PCI devices that placement is not asked for.

        To rank it as a plain server would lead away from the very hosts that it needs.
        """
        if not (pci.is_unknown or pci.is_tracked):
            return None
        request = self.catalog.resolve(self.flavor.specs, [*groups, *pci.groups])
        if request.groups and not any(group.tracked for group in request.groups):
            return None
        if pci.is_unknown:
            return Explanation([], [pci.note])
        notes = [
            f"{'No valid host' if one.severity is Severity.UNSAFE else 'Ignored'}: {one.reason}."
            for one in unenforceable(request.groups, request.together, len(pci.groups))
        ]
        return Explanation([], [*self._errors(request.problems), *notes, pci.note, _NOT_RANKED])

    def _profile(self) -> Profile:
        profile = self.catalog.profile_of(self.flavor.specs)
        if profile is None:
            name = self.flavor.specs[DEVICE_PROFILE_KEY]
            raise BadInput(f"Cyborg has no device profile named {name!r}")
        return profile

    def _boot_notes(self, groups: Sequence[Group]) -> Iterator[str]:
        """Say where the hint changes nothing, and where loading on demand would."""
        specs, setup = self.flavor.specs, self.on_demand
        hinted, unhinted = (
            self.catalog.resolve(specs, groups, Boot(names, on_demand=True))
            for names in (self.function_names, ())
        )
        if self.function_names and hinted.groups == unhinted.groups:
            yield f"Ignored: the hint {HINT} applies only to an FPGA group that names no function."
        if setup.is_on or not any(group.on_demand for group in hinted.groups):
            return
        if setup.is_known:
            yield f"Loading on demand is off: {setup.cause}. To turn it on, {setup.fix}."
        else:
            yield (
                "No configuration is named, so this assumes that nothing loads on demand. "
                "If nova-conductor does, give its --config-file."
            )

    def _state(self, groups: Sequence[Group], name_of: Callable[[str], str]) -> RequestState:
        boot = Boot(self.function_names, on_demand=self.on_demand.is_on)
        return RequestState(
            self.catalog.resolve(self.flavor.specs, groups, boot),
            self.catalog.vocabulary,
            Shape(self.flavor.ram_mebibytes, self.flavor.vcpus),
            self.hosts.multipliers(""),
            [str(number) for number in range(1, self.servers + 1)],
            # Nova's own weighers are left out, so nothing competes with the rules.
            competition=Competition.of(0, [self.hosts.multipliers("")]),
            reads_marks=self.reads_marks,
            topology=self.hosts.topology(name_of),
        )

    def _explain(
        self,
        state: RequestState,
        name_of: Callable[[str], str],
        check_options: Callable[[], None] = lambda: None,
        confirm: Callable[[Option | None], bool] = lambda _: False,
    ) -> Explanation:
        state.tie_break = name_of
        state.problems = state.request.all_problems(state.fleet.regions().values())
        left_out = self._describe_hosts(state, name_of)
        unlisted = list(state.offers) if _takes_one_device(state) else []
        notes = self._errors(state.problems)
        notes += [f"Ignored: {problem}" for problem in state.request.overruled]
        notes += left_out
        decisions: list[Decision] = []
        while not state.all_placed:
            # A correction makes the state forget a host's options, so list them each time.
            for host in unlisted:
                state.add_options(host, _MAX_SINGLE_DEVICES)
            check_options()
            made = choice.choose(state, list_every_option=True)
            best = made.ranking[0] if made.ranking else None
            if confirm(best):
                continue
            decisions.append(made)
            if best is None:
                break
            state.take(best)
            unlisted = []
        placed = sum(made.choice is not None for made in decisions)
        if not placed:
            notes.append("No valid host: every candidate is refused.")
        elif placed < self.servers:
            notes.append(f"No valid host: only {placed} of {self.servers} servers fit.")
        return Explanation(list(rows.of(decisions, name_of)), notes, placed == self.servers)

    def _describe_hosts(self, state: RequestState, name_of: Callable[[str], str]) -> list[str]:
        """Tell the state what the scheduler has from Nova. Return notes on the keys left out."""
        request, notes = state.request, []
        for asked in request.together:
            if asked.unit == CARD and slots.unknown(state.fleet, name_of):
                cause = "the providers' names do not show which PCI devices share a slot"
            elif asked.is_about_devices or asked.unit in state.topology.keys:
                continue
            elif self.on_demand.is_known:
                cause = "the aggregates were not read"
            else:
                cause = "without the scheduler's --config-file, topology_keys is not known"
            request.together = tuple(one for one in request.together if one != asked)
            risk = " The scheduler may refuse what is offered here." * asked.required
            notes.append(f"together:{asked.unit} is left out, because {cause}.{risk}")
        state.forget(state.offers)
        reports = slots.reports(state.fleet, name_of)
        facts = {
            host: HostFacts(name_of(host), self.hosts.multipliers(host), report=reports.get(host))
            for host in state.offers
        }
        state.note_facts(facts)
        return notes

    def _nothing(self, causes: Iterable[str]) -> Explanation:
        notes = ["No valid host: placement has no candidates.", *(f"  {c}" for c in causes)]
        return Explanation([], notes + self._errors([]))

    def _errors(self, problems: list[Problem]) -> list[str]:
        """Add the keys that the scheduler or Nova silently ignores to these problems."""
        specs = self.flavor.specs
        misspelled = Proofread(specs, self.catalog.vocabulary).problems
        ignored = filter(None, itertools.starmap(keys.ignored_by_nova, specs.items()))
        by_key = {problem.key: problem for problem in (*ignored, *misspelled)}
        profile = self.catalog.profile_of(specs) or ()
        slips = (slip for group in profile for slip in profile_slips(group))
        return [f"Error in {problem}" for problem in (*problems, *by_key.values(), *slips)]


def _pci_notes(pci: Reading) -> list[str]:
    if pci.is_tracked:
        return [pci.note, "A host that is offered here may lack them."]
    return [pci.note] if pci.note else []


def _takes_one_device(state: RequestState) -> bool:
    return len(state.groups) == 1 and not state.asks_for_companions


def _classes(groups: Iterable[Group]) -> set[str]:
    return {name for group in groups for name in group.resources}


def _namer(placement: PlacementClient) -> Callable[[str], str]:
    names = {provider.uuid: provider.name for provider in placement.providers()}
    return lambda uuid: names.get(uuid, uuid)
