"""Where a flavor's servers would go and why, and what the reader should know besides."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

from accel_sched.clients.cyborg import Cyborg
from accel_sched.commands.check import keys
from accel_sched.commands.check.spelling import Proofread, profile_slips
from accel_sched.commands.explain import causes, rows, saved_reply
from accel_sched.commands.explain.rows import Row
from accel_sched.commands.shared import on_demand, query, slots
from accel_sched.commands.shared.aliases import KEY as ALIAS_KEY
from accel_sched.commands.shared.aliases import Aliases, Reading
from accel_sched.commands.shared.confirming import Confirmation, CyborgLists
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.trial import Setting, Trial
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, NovaRequest, PlacementRequest, View
from accel_sched.errors import BadInput, HttpError
from accel_sched.fleet.candidates import Reply, by_host
from accel_sched.request.bitstreams import Profile
from accel_sched.request.boot import HINT, Boot
from accel_sched.request.fit import Severity
from accel_sched.request.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.request.keys import CARD, Problem
from accel_sched.request.query import CandidateQuery
from accel_sched.rules.enforceable import unenforceable
from accel_sched.schedule import choice, weights
from accel_sched.schedule.decision import Decision
from accel_sched.schedule.folding import Fold, Offer
from accel_sched.schedule.state import RequestState

_NOT_RANKED = f"So no host is ranked. To rank them, {HOW_TO_SEE_ALL}."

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
    setting: Setting
    aliases: Aliases
    on_demand: on_demand.Setup
    # These are the values of the scheduler hint.
    function_names: Sequence[str]

    def live(self, view: View, project: str | None) -> Explanation:
        placement, specs = view.apis.placement, self.flavor.specs
        profile, pci = self._profile(), self.aliases.read(specs)
        if pci.problem:
            return Explanation([], self._errors([pci.problem]))
        is_seen = view.sees_tracker and not pci.is_unknown
        named = query.request_groups(specs, profile)
        if not is_seen and (unseen := self._unseen(named, pci)):
            return unseen
        # Nova could make no request with an alias that these files lack.
        known = {k: v for k, v in specs.items() if not (pci.is_unknown and k == ALIAS_KEY)}
        request = view.request(dataclasses.replace(self.flavor, specs=known), profile, project)
        trial = self._trial(request)
        state = trial.state
        left_out = self._drop_unknown_domains(state)
        try:
            trial.ask(placement, is_enough=lambda: _has_room(trial))
        except HttpError as error:
            if error.status != 400:
                raise
            return self._nothing(causes.why_none(placement, trial) or [str(error)])
        if not any(map(state.options, state.offers)) and not any(state.removed_by.values()):
            return self._nothing(causes.why_none(placement, trial))
        left_out += [] if view.sees_tracker else self._guess_slots(state)
        confirmation = Confirmation(state, placement, CyborgLists(Cyborg(view.apis.cyborg)))
        confirmation.demote_runners_up()
        explanation = self._explain(trial, left_out, confirmation)
        explanation.notes += [*confirmation.notes, *self._boot_notes(request.groups)]
        asked = {name for one in request.queries for s in one.groups() for name in one.amounts(s)}
        explanation.notes += [
            f"Nova ignores {name}, which is neither a standard class nor a CUSTOM_ one."
            for name in sorted({name for group in named for name in group.resources} - asked)
        ]
        explanation.notes += [] if is_seen else _pci_notes(pci)
        explanation.notes += _listing_notes(trial)
        return explanation

    def saved(self, path: str, has_cloud: bool) -> Explanation:
        """A cloud, if there is one, gives only names, aggregates and the device profile."""
        reply = saved_reply.read(path)
        if not reply["allocation_requests"]:
            return self._nothing(["the saved reply is empty, and only a cloud can say why"])
        specs = self.flavor.specs
        asked = query.request_groups(specs, self._profile() if has_cloud else ())
        groups = saved_reply.groups(reply, asked)
        pci = self.aliases.read(specs)
        if pci.is_tracked and (unseen := self._unseen(groups, pci)):
            return unseen
        trial = self._trial(PlacementRequest.of(self.flavor, groups))
        state, fold = trial.state, Fold(CandidateQuery(()))
        left_out = self._drop_unknown_domains(state)
        state.fleet.update(reply["provider_summaries"])
        hosts = by_host(Reply(reply["allocation_requests"], state.fleet.summaries))
        state.learn(fold, {host: Offer(fold, found) for host, found in hosts.items()})
        trial.survey()
        explanation = self._explain(trial, [*left_out, *self._guess_slots(state)], None)
        if not has_cloud and any(group.profile_index is not None for group in groups):
            explanation.notes.append("Without a cloud, the device profile's own keys are unknown.")
        if any(group.cyborg_binds for group in state.groups):
            explanation.notes.append("Cyborg is not asked about the regions of a saved reply.")
        explanation.notes += self._boot_notes(groups)
        explanation.notes += _pci_notes(pci) if pci.is_tracked else []
        return explanation

    def _trial(self, request: NovaRequest) -> Trial:
        return Trial(self.setting, self.flavor.specs, request, self.servers, self.function_names)

    def _unseen(self, groups: Sequence[Group], pci: Reading) -> Explanation | None:
        """Rank no hosts if the choice turns on PCI devices that placement is not asked for.

        To rank it as a plain server would lead away from the very hosts that it needs.
        """
        if not (pci.is_unknown or pci.is_tracked):
            return None
        request = self.setting.catalog.resolve(self.flavor.specs, [*groups, *pci.groups])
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
        profile = self.setting.catalog.profile_of(self.flavor.specs)
        if profile is None:
            name = self.flavor.specs[DEVICE_PROFILE_KEY]
            raise BadInput(f"Cyborg has no device profile named {name!r}")
        return profile

    def _boot_notes(self, groups: Sequence[Group]) -> Iterator[str]:
        """Say where the hint changes nothing, and where loading on demand would."""
        specs, setup = self.flavor.specs, self.on_demand
        hinted, unhinted = (
            self.setting.catalog.resolve(specs, groups, Boot(names, on_demand=True))
            for names in (self.function_names, ())
        )
        if self.function_names and hinted.groups == unhinted.groups:
            yield f"Ignored: the hint {HINT} applies only to an FPGA group that names no function."
        if setup.is_on or not any(group.on_demand for group in hinted.groups):
            return
        if setup.is_known:
            yield f"Loading on demand is off: {setup.cause}. To turn it on, {setup.fix}."
        else:
            yield on_demand.ASSUMED_OFF

    def _explain(
        self, trial: Trial, left_out: list[str], confirmation: Confirmation | None
    ) -> Explanation:
        """A saved reply has no ``confirmation``, and nothing is asked about its hosts."""
        state, name_of = trial.state, self.setting.name_of
        notes = self._errors(state.problems)
        notes += [f"Ignored: {problem}" for problem in state.request.overruled]
        notes += left_out
        decisions: list[Decision] = []
        while not state.all_placed:
            is_first = not state.placed
            # A correction makes the state forget a host's options, so list them each time.
            for host in list(state.offers) if is_first and _takes_one_device(state) else ():
                state.add_options(host, _MAX_SINGLE_DEVICES)
            if confirmation:
                _rank_hosts_that_pass(trial, is_first)
            made = choice.choose(state, list_every_option=is_first or state.nova_order == {})
            best = made.ranking[0] if made.ranking else None
            if confirmation and confirmation.check(best):
                continue
            decisions.append(made)
            if best is None:
                break
            trial.take(best)
        placed = sum(made.choice is not None for made in decisions)
        if not placed:
            notes.append("No valid host: every candidate is refused.")
        elif placed < self.servers:
            notes.append(f"No valid host: only {placed} of {self.servers} servers fit.")
        return Explanation(list(rows.of(decisions, name_of)), notes, placed == self.servers)

    def _drop_unknown_domains(self, state: RequestState) -> list[str]:
        """Return notes on the keys left out."""
        cause = "without the scheduler's --config-file, topology_keys is not known"
        cause = "the aggregates were not read" if self.on_demand.is_known else cause
        units = (one.unit for one in state.request.together if not one.is_about_devices)
        return _leave_out(state, set(units) - set(state.topology.keys), cause)

    def _guess_slots(self, state: RequestState) -> list[str]:
        """Without the PCI tracker, the providers' names must show which devices share a card."""
        name_of = self.setting.name_of
        unknown = {CARD} if slots.unknown(state.fleet, name_of) else set()
        reports = slots.reports(state.fleet, name_of).items()
        state.note_facts(
            {host: state.facts(host)._replace(report=found) for host, found in reports}
        )
        cause = "the providers' names do not show which PCI devices share a slot"
        notes = _leave_out(state, unknown, cause)
        state.forget(state.offers)
        return notes

    def _nothing(self, causes: Iterable[str]) -> Explanation:
        notes = ["No valid host: placement has no candidates.", *(f"  {c}" for c in causes)]
        return Explanation([], notes + self._errors([]))

    def _errors(self, problems: list[Problem]) -> list[str]:
        """Add the keys that the scheduler or Nova silently ignores to these problems."""
        specs = self.flavor.specs
        misspelled = Proofread(specs, self.setting.catalog.vocabulary).problems
        ignored = filter(None, itertools.starmap(keys.ignored_by_nova, specs.items()))
        by_key = {problem.key: problem for problem in (*ignored, *misspelled)}
        profile = self.setting.catalog.profile_of(specs) or ()
        slips = (slip for group in profile for slip in profile_slips(group))
        return [f"Error in {problem}" for problem in (*problems, *by_key.values(), *slips)]


def _pci_notes(pci: Reading) -> list[str]:
    if pci.is_tracked:
        return [pci.note, "A host that is offered here may lack them."]
    return [pci.note] if pci.note else []


def _takes_one_device(state: RequestState) -> bool:
    return len(state.groups) == 1 and not state.asks_for_companions


def _has_room(trial: Trial) -> bool:
    """Say whether the hosts that are known so far could safely take all the servers."""
    state, needed = trial.state, len(trial.state.servers)
    trial.screen()
    rooms = itertools.accumulate(state.room(host, needed) for host in state.passed)
    return any(room >= needed for room in rooms)


def _rank_hosts_that_pass(trial: Trial, lists_every_option: bool) -> None:
    """Our own weights take the place of Nova's order, and the hosts' names settle ties."""
    state = trial.state
    trial.screen()
    if lists_every_option:
        trial.drop_filtered_options()
    totals = weights.totals(state, {host: best.costs for host, best in state.passed.items()})
    in_order = sorted(totals, key=lambda host: (-totals[host], state.tie_break(host)))
    state.nova_order = {host: totals[host] for host in in_order}


def _leave_out(state: RequestState, units: set[str], cause: str) -> list[str]:
    asked = state.request.together
    state.request.together = tuple(one for one in asked if one.unit not in units)
    risk = " The scheduler may refuse what is offered here."
    return [
        f"together:{one.unit} is left out, because {cause}.{risk * one.required}"
        for one in asked
        if one.unit in units
    ]


def _listing_notes(trial: Trial) -> Iterator[str]:
    state = trial.state
    if trial.was_cut and not state.groups:
        yield (
            "Placement's reply stopped at [scheduler] max_placement_results "
            f"({trial.request.queries[0].limit}), as it does for any server without accelerators."
        )
    if trial.unasked:
        yield f"Lower-ranked hosts that were left out: {len(trial.unasked)}."
    if state.groups and state.folded_classes and not _takes_one_device(state):
        yield "These are a few of each host's best combinations."
