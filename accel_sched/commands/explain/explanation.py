"""Where a flavor's servers would go and why, and what the reader should know besides."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accel_sched.commands.check import keys
from accel_sched.commands.check.spelling import Proofread, profile_slips
from accel_sched.commands.explain import rows, saved_reply
from accel_sched.commands.explain.rows import Row
from accel_sched.commands.shared import on_demand, query
from accel_sched.commands.shared.aliases import Aliases, Reading
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.trial import Setting, Trial
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, NovaRequest, PlacementRequest, View
from accel_sched.engine.blockers import Blocker
from accel_sched.engine.ports import PlacementReads
from accel_sched.engine.supply import Cloud
from accel_sched.errors import BadInput, HttpError, RefusedByNova
from accel_sched.fpga.boot import HINT, Boot
from accel_sched.fpga.fit import Fit
from accel_sched.hostlist import natural_order
from accel_sched.model import causes
from accel_sched.model.candidates import Reply
from accel_sched.model.causes import Cause
from accel_sched.model.decision import Decision
from accel_sched.model.groups import ALIAS_KEY, DEVICE_PROFILE_KEY, Group, Profile
from accel_sched.model.keys import Problem
from accel_sched.model.options import Severity
from accel_sched.model.query import CandidateQuery, Params
from accel_sched.pci.rules import unenforceable

_NOT_RANKED = f"So no host is ranked. To rank them, {HOW_TO_SEE_ALL}."
_IN_DOUBT = (
    f"Nova may refuse these hosts. That depends on {{}}, which no API shows: {HOW_TO_SEE_ALL}."
)


@dataclasses.dataclass
class Explanation:
    choices: list[Row] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    # Whether every server has a place.
    fits: bool = False


@dataclasses.dataclass(frozen=True)
class Explainer:
    """Explains one request, from a live cloud or from a saved reply."""

    flavor: Flavor
    servers: int
    setting: Setting
    aliases: Aliases
    on_demand: on_demand.Setup

    def live(self, view: View) -> Explanation:
        placement, specs = view.apis.placement, self.flavor.specs
        # A server's own request has its devices, whatever aliases these files have.
        profile, boot = self._profile(), self.setting.boot
        pci = Reading() if boot.stored else self.aliases.read(specs)
        if pci.problem:
            return self._refused(Cause(causes.FLAVOR, f"error in {pci.problem}"), [])
        is_seen = view.sees_tracker and not pci.is_unknown
        named = query.request_groups(specs, profile)
        if not is_seen and (unseen := self._unseen(named, pci)):
            return unseen
        # Nova could make no request with an alias that these files lack.
        known = {k: v for k, v in specs.items() if not (pci.is_unknown and k == ALIAS_KEY)}
        flavor = dataclasses.replace(self.flavor, specs=known)
        try:
            request = view.request(flavor, profile, boot)
        except RefusedByNova as error:
            return self._refused(Cause(error.code, str(error).rstrip(".")), [])
        trial = self._trial(request, placement)
        try:
            trial.ask()
        except HttpError as error:
            return self._refused(trial.cause_of_error(error, view.cloud), [])
        # The scheduler never learns that a runner-up is better than it looks, so nor must we.
        trial.confirm_regions(_is_worse)
        explanation = self._explain(trial, view.cloud)
        if request.doubt and explanation.fits:
            explanation.notes.append(_IN_DOUBT.format(request.doubt))
        explanation.notes += self._boot_notes(request.groups)
        asked = {name for own in request.queries for s in own.groups() for name in own.amounts(s)}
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
            note = "No valid host: the saved reply is empty, and only a cloud can say why."
            return Explanation([], [note, *self._errors([])])
        specs = self.flavor.specs
        asked = query.request_groups(specs, self._profile() if has_cloud else ())
        groups = saved_reply.groups(reply, asked)
        pci = self.aliases.read(specs)
        if pci.is_tracked and (unseen := self._unseen(groups, pci)):
            return unseen
        placement = _SavedPlacement(
            Reply(reply["allocation_requests"], reply["provider_summaries"])
        )
        request = PlacementRequest.of(self.flavor, self.setting.boot, groups, [CandidateQuery(())])
        trial = self._trial(request, placement)
        trial.ask()
        explanation = self._explain(trial, None)
        if not has_cloud and any(group.profile_index is not None for group in groups):
            explanation.notes.append("Without a cloud, the device profile's own keys are unknown.")
        if any(group.cyborg_binds for group in trial.accelerators.groups):
            explanation.notes.append("Cyborg is not asked about the regions of a saved reply.")
        explanation.notes += self._boot_notes(groups)
        explanation.notes += _pci_notes(pci) if pci.is_tracked else []
        return explanation

    def _trial(self, request: NovaRequest, placement: PlacementReads) -> Trial:
        trial = Trial(self.setting, self.flavor.specs, request, placement, self.servers, True)
        cause = "without the scheduler's --config-file, topology_keys is not known"
        cause = "the aggregates were not read" if self.on_demand.is_known else cause
        units = {key.unit for key in trial.accelerators.together if not key.is_about_devices}
        trial.leave_out(units.difference(self.setting.hosts.topology.keys), cause)
        return trial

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
        obstacles = unenforceable(request.groups, request.together, len(pci.groups))
        notes = [
            f"{'No valid host' if severity is Severity.UNSAFE else 'Ignored'}: {reason}."
            for severity, _, reason, *_ in obstacles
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
        function_names = self.setting.boot.hints.get(HINT, ())
        hinted, unhinted = (
            self.setting.catalog.resolve(specs, groups, Boot(names, on_demand=True))
            for names in (function_names, ())
        )
        if function_names and hinted.groups == unhinted.groups:
            yield f"Ignored: the hint {HINT} applies only to an FPGA group that names no function."
        if setup.is_on or not any(group.on_demand for group in hinted.groups):
            return
        if setup.is_known:
            yield f"Loading on demand is off: {setup.cause}. To turn it on, {setup.fix}."
        else:
            yield on_demand.ASSUMED_OFF

    def _explain(self, trial: Trial, cloud: Cloud | None) -> Explanation:
        """Without a cloud, nothing is known of the hosts that placement left out."""
        decisions = [trial.cycle.place()]
        blockers = self._blockers(trial, cloud, decisions[0]) if cloud else {}
        while decisions[-1].choice and len(decisions) < self.servers:
            trial.take(decisions[-1].ranking[0])
            decisions.append(trial.cycle.place())
        listed = rows.with_blockers(list(rows.of(decisions, self.setting.name_of)), blockers)
        problems = trial.cycle.problems
        if decisions[-1].choice:
            explanation = Explanation(listed, self._errors(problems), fits=True)
        elif cloud:
            cause = trial.diagnosis(cloud).cause()
            explanation = self._refused(cause, listed, problems, len(decisions))
        else:
            fitting = f"only {len(decisions) - 1} of {self.servers} servers fit"
            why = fitting if decisions[1:] else "every candidate is refused"
            explanation = Explanation(listed, [*self._errors(problems), f"No valid host: {why}."])
        explanation.notes += [f"Ignored: {problem}" for problem in trial.accelerators.overruled]
        explanation.notes += trial.notes
        return explanation

    def _blockers(self, trial: Trial, cloud: Cloud, first: Decision) -> dict[str, Blocker]:
        """Return what stops the server on each host that is not ranked, by the host's name."""
        if trial.cycle.refuses_flavor:
            return {}
        ranked = {option.host.uuid for option in first.ranking}
        others = sorted(
            cloud.nodes.keys() - ranked, key=lambda h: natural_order(cloud.nodes[h].name)
        )
        return {
            cloud.nodes[host].name: blocker
            for host, blocker in trial.diagnosis(cloud).by_host(others)
            # Nothing may be wrong with a host that Nova's limit cut from the reply.
            if not (trial.was_cut and blocker.code == causes.PLACEMENT)
        }

    def _refused(
        self, cause: Cause, listed: list[Row], problems: Sequence[Problem] = (), server: int = 1
    ) -> Explanation:
        notes = [*self._errors(problems), f"No valid host ({cause.code}): {cause.reason}."]
        return Explanation([*listed, Row.of_cause(server, cause)], notes)

    def _errors(self, problems: Sequence[Problem]) -> list[str]:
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


def _is_worse(confirmed: Fit, shown: Fit) -> bool:
    return confirmed.severity > shown.severity or (shown.warm and not confirmed.warm)


def _listing_notes(trial: Trial) -> Iterator[str]:
    context = trial.cycle.ranking.context
    if trial.was_cut and not context.groups:
        yield (
            "Placement's reply stopped at [scheduler] max_placement_results "
            f"({trial.request.queries[0].limit}), as it does for any server without accelerators."
        )
    takes_several = len(context.groups) > 1 or context.asks_for_companions()
    if context.groups and trial.cycle.offers.folded_classes and takes_several:
        yield "These are a few of each host's best combinations."


class _SavedPlacement(NamedTuple):
    """This gives one reply to every question."""

    reply: Reply

    def find(self, query: CandidateQuery) -> Reply:
        return self.reply

    def providers_matching(self, params: Params) -> set[str]:
        return set(self.reply.summaries)
