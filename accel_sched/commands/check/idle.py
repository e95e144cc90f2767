"""Flavors that could not boot even on an idle cloud, found by running the scheduler's cycle."""

from __future__ import annotations

import collections
import functools
from collections.abc import Hashable, Iterator

from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.local_placement import LocalPlacement, without_use
from accel_sched.commands.shared.trial import Setting, Trial
from accel_sched.commands.shared.view import View
from accel_sched.engine.supply import Cloud
from accel_sched.errors import RefusedByNova
from accel_sched.fpga.catalog.direct import DirectCatalog
from accel_sched.model import causes
from accel_sched.model.candidates import Summary, by_root
from accel_sched.model.causes import Cause
from accel_sched.model.groups import ALIAS_KEY, DEVICE_PROFILE_KEY, NOVA_KEY
from accel_sched.model.hosts import Report
from accel_sched.model.keys import CARD, LINK, Together
from accel_sched.model.options import Option
from accel_sched.model.rule import ObstacleRule
from accel_sched.model.vocabulary import LINK_PREFIX
from accel_sched.request.boot_options import BootOptions

_FIXES = {
    causes.NO_SUCH_HOST: "change the flavor or its alias to what some host has",
    causes.TRAITS: "give some host the traits, or take them out of the flavor",
    causes.FILTER: "give some host what the filter looks for, such as an aggregate's metadata",
    causes.FLAVOR: "correct the flavor's keys",
}
_OTHERWISE = "change the flavor; accel-sched explain shows each host's cause"
# These filters go by the flavor and the host alone. Another may pass a boot with the right hint.
_STEADY_FILTERS = (
    "AggregateInstanceExtraSpecsFilter",
    "AggregateTypeAffinityFilter",
    "ComputeCapabilitiesFilter",
    "PciPassthroughFilter",
)


class IdleCloud:
    """The cloud's hosts with no server on them, all in service and open to the project."""

    def __init__(self, view: View, catalog: DirectCatalog) -> None:
        self._setting = Setting.of(view, catalog, BootOptions(), is_live=False)
        self._view = view.when_idle()
        busy = view.cloud
        nodes = {
            uuid: node._replace(is_up=True, is_disabled=False, report=node.idle or Report())
            for uuid, node in busy.nodes.items()
        }
        self._cloud = busy._replace(nodes=nodes, summaries=without_use(view.whole_summaries()))
        self._every_host = LocalPlacement(self._cloud, nodes)
        # A device that is taken may be unknown, and then nothing is concluded from its lack.
        self._knows_tracker = all(n.idle or not n.report.pools for n in busy.nodes.values())

    def findings(self, flavor: Flavor) -> Iterator[Finding]:
        """Regions change as they are loaded, so what they hold is left to the other checks."""
        pci = self._view.deployment.aliases.read(flavor.specs)
        is_seen = self._view.sees_tracker and self._knows_tracker
        is_unseen = pci.is_unknown or flavor.is_bare_metal or (pci.is_tracked and not is_seen)
        if is_unseen or not self._cloud.nodes:
            return
        try:
            trial, option = self._try(flavor)
        except RefusedByNova as error:
            if flavor.id:  # Keys without a flavor have no real size.
                yield _finding(flavor, Cause(error.code, str(error).rstrip(".")))
            return
        if option:
            found = self._not_together(flavor, trial, False) if _is_split(trial, option) else []
        else:
            found = self._refusals(flavor, trial)
        is_sure = self._view.has_every_host
        yield from (finding if is_sure else finding._replace(level=WARNING) for finding in found)

    def _refusals(self, flavor: Flavor, trial: Trial) -> list[Finding]:
        cause = trial.diagnosis(self._cloud._replace(placement=self._every_host)).cause()
        if cause.code == causes.FUNCTION or (cause.code == causes.NUMA and not flavor.id):
            return []
        by_key = self._not_together(flavor, trial, True) if cause.code == causes.TOGETHER else []
        return by_key or [_finding(flavor, cause)]

    def _not_together(self, flavor: Flavor, trial: Trial, is_required: bool) -> list[Finding]:
        """Try each together key without the others, to find those that no host could meet."""
        keys = [key for key in trial.accelerators.together if key.required == is_required]
        tried = ((key, *self._try(flavor, key.unit)) for key in keys)
        return [_unmet(key) for key, alone, best in tried if not best or _is_split(alone, best)]

    def _try(self, flavor: Flavor, unit: str | None = None) -> tuple[Trial, Option | None]:
        """Return the best option. With ``unit``, the other together keys are left out."""
        profile = self._setting.catalog.profile_of(flavor.specs) or ()
        # Most flavors fit, and one host of each kind shows that at a fraction of the cost.
        for placement in self._one_of_each_kind, self._every_host:
            request = self._view.request(flavor, profile, self._setting.boot)
            request.queries = [query.setting("limit", None) for query in request.queries]
            trial = Trial(self._setting, flavor.specs, request, placement)
            # One server is always in one rack.
            kept = {unit} if unit else {LINK, CARD}
            trial.leave_out({key.unit for key in trial.accelerators.together} - kept, "")
            trial.ask()
            if ranking := trial.cycle.place().ranking:
                return trial, ranking[0]
        return trial, None

    @functools.cached_property
    def _one_of_each_kind(self) -> LocalPlacement:
        return LocalPlacement(self._cloud, list(_kinds(self._cloud).values()))


def _kinds(cloud: Cloud) -> dict[Hashable, str]:
    """Return one host for each set of hardware and traits."""
    kinds: dict[Hashable, str] = {}
    trees = by_root(cloud.summaries)
    for host, node in cloud.nodes.items():
        providers = collections.Counter(map(_hardware, trees.get(host, {}).values()))
        kinds[node.idle, frozenset(providers.items())] = host
    return kinds


def _hardware(provider: Summary) -> Hashable:
    sizes = frozenset((name, own["capacity"]) for name, own in provider["resources"].items())
    return sizes, frozenset(provider["traits"])


def _finding(flavor: Flavor, cause: Cause) -> Finding:
    is_sure = cause.code != causes.FILTER or cause.filter in _STEADY_FILTERS
    about_devices = (
        key
        for key in flavor.specs
        if key in (ALIAS_KEY, DEVICE_PROFILE_KEY) or (NOVA_KEY.fullmatch(key) and key[0] == "r")
    )
    key = next(about_devices, "")
    is_said = cause.code in (causes.NO_SUCH_HOST, causes.FLAVOR)
    return Finding(
        ERROR if is_sure else WARNING,
        cause.reason if is_said else f"on an idle cloud, {cause.reason}",
        _FIXES.get(cause.code, _OTHERWISE),
        cause.code,
        key,
        flavor.specs.get(key, ""),
    )


def _is_split(trial: Trial, option: Option) -> bool:
    """A preference that the best host of an idle cloud leaves unmet is met nowhere."""
    ranking = trial.cycle.ranking
    return any(
        any(rule.obstacles(ranking.context, option))
        for rule in ranking.rules
        if isinstance(rule, ObstacleRule) and rule.cause == causes.TOGETHER
    )


def _unmet(key: Together) -> Finding:
    unit = "link group" if key.unit == LINK else key.unit
    cause = f"no {unit} in the cloud could hold all of these accelerators"
    fix = "ask for fewer, or remove the key"
    if key.unit == LINK:
        fix = f"give linked devices a trait {LINK_PREFIX}<id>, {fix}"
    level = ERROR if key.required else WARNING
    return Finding(level, cause, fix, "not-together", key.key, key.value)
