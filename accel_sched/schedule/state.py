"""All that is known about one request.

It changes when placement or Nova says more, and when a server is placed. What the rules make of it
is worked out on demand, and kept until the next change.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from accel_sched import rules
from accel_sched.fleet import regions
from accel_sched.fleet.candidates import Candidate, identity
from accel_sched.fleet.fleet import Fleet
from accel_sched.fleet.fragmentation import Packer, Shape
from accel_sched.fleet.hosts import Device
from accel_sched.fleet.locations import Domain, Location, Topology
from accel_sched.fleet.regions import FunctionOfMark, Region
from accel_sched.fleet.sources.pci_tracker import Report
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request import fit, pci
from accel_sched.request.accelerators import AcceleratorRequest, GroupRequest
from accel_sched.request.fit import Fit, Obstacle
from accel_sched.request.pci import PciRequest
from accel_sched.request.resolution import UNKNOWN_NAME
from accel_sched.rules.base import Option, Rule
from accel_sched.schedule import likeness, options
from accel_sched.schedule.folding import Fold, Offer
from accel_sched.schedule.history import History
from accel_sched.schedule.multipliers import Competition, Multipliers
from accel_sched.schedule.options import Judged

T = TypeVar("T")

# When all of a host's likely options are refused, this many others are judged too.
SECOND_CHANCES = 16


class ServerGroup(NamedTuple):
    policy: str | None = None
    has_hosts: bool = False
    # The site's quota limits the members. This default is Nova's.
    max_members: int = 10
    # A group exists even where the site has turned its soft policy off.
    exists: bool = False
    # This is the rule max_server_per_host of an anti-affinity group.
    max_per_host: int = 1


class HostFacts(NamedTuple):
    """What only Nova knows about a host. Until it is loaded, a host has the defaults."""

    name: str
    multipliers: Multipliers
    group_members: int = 0
    # Nova's own weighers put such a host behind every other.
    fails_builds: bool = False
    cell: str | None = None
    report: Report | None = None


class Standing(NamedTuple):
    """How a host ranks. Hosts that are alike share one."""

    # This is its best option that no rule refuses, or that of a host like it.
    best: Judged | None
    refusals: frozenset[Obstacle]

    @property
    def costs(self) -> tuple[float, ...] | None:
        return self.best.costs if self.best else None


@dataclasses.dataclass(eq=False)
class RequestState:
    request: AcceleratorRequest
    vocabulary: Vocabulary
    # These are each server's RAM, CPUs and NUMA cells.
    size: Shape
    multipliers: Multipliers
    servers: Sequence[str] = ("1",)
    server_group: ServerGroup = dataclasses.field(default_factory=ServerGroup)
    competition: Competition = dataclasses.field(default_factory=Competition)
    is_move: bool = False
    # On a resize or an evacuation, nova-compute picks the PCI devices again, whatever was claimed.
    compute_repicks: bool = False
    reads_marks: bool = True
    history: History = dataclasses.field(default_factory=History)
    # This orders hosts and devices that tie. The scheduler's differs for each request.
    tie_break: Callable[[str], Any] = str
    pci_requests: Sequence[PciRequest] = ()
    topology: Topology = dataclasses.field(default_factory=Topology)
    # These name the hosts whose rack the servers are to share.
    peer_hosts: Sequence[str] = ()
    # An earlier try at this batch found these domains too small.
    too_small: frozenset[Domain] = frozenset()

    def __post_init__(self) -> None:
        asks_tracker = any(group.tracked for group in self.request.groups)
        self.fleet = Fleet({}, self.vocabulary, self.function_of, asks_tracker)
        self.demand = functools.cache(self.history.demand.share)
        self.problems = list(self.request.problems)
        self.placement_answered = False
        self.offers: dict[str, list[Offer]] = {}
        self.folded_classes: set[str] = set()
        self.is_pinned = False
        # Whether usage has changed since the offers were made.
        self.has_changed = False
        # These hosts' offers must be renewed before they are used.
        self.outdated: set[str] = set()
        # For a class and an amount, these are the providers whose max_unit allows it.
        self.can_take: dict[tuple[str, int], set[str] | None] = {}
        self.placed: list[str] = []

        # While some host passes Nova's filters, no more hosts than this are tried.
        self.max_hosts = 0
        self.loaded: dict[str, HostFacts] = {}
        # Nova's filters have removed these hosts, and these candidates of other hosts.
        self.rejected_hosts: set[str] = set()
        self.rejected_candidates: dict[str, set[Hashable]] = collections.defaultdict(set)
        # Each of Nova's filters, in Nova's order, has the hosts that it was the one to remove.
        self.removed_by: dict[str, set[str]] = {}
        # These of them were gone before the current server's turn.
        self.removed_earlier: set[str] = set()
        # These hosts have no option left to try, because of Nova's filters or of lost claims.
        self.failing_hosts: set[str] = set()
        # The rest is about the current server. It has each host's best option that passed Nova's
        # filters, and those hosts in Nova's order with their weights. Without Nova that is None.
        self.passed: dict[str, Judged] = {}
        self.nova_order: dict[str, float | None] | None = None
        self.lost_claims = 0
        self._read_request()

    @property
    def function_of(self) -> FunctionOfMark | None:
        return self.request.function_of if self.reads_marks else None

    @property
    def server(self) -> str:
        return self.servers[min(len(self.placed), len(self.servers) - 1)]

    @property
    def is_plain(self) -> bool:
        """Such a request goes through Nova's filters with just the candidates of Nova's query."""
        return not (self.groups or self.folded_classes)

    @property
    def needs_every_host(self) -> bool:
        """Say whether placement's reply is too little to rank by, so Nova must load them all."""
        layout_counts = self.shape.cells or self.request.together or self.compute_repicks
        is_about_layout = bool(self.pci_requests and layout_counts)
        return bool(self.groups and (self.asks_tracker or is_about_layout or self.topology))

    @property
    def all_placed(self) -> bool:
        return len(self.placed) == len(self.servers)

    @property
    def refuses_flavor(self) -> bool:
        """A running server's flavor cannot be edited, so a plain server is never refused.

        Nor is a move refused for a name, which a worker may never have known if its image is gone.
        """
        fatal = (one for one in self.problems if one.code != UNKNOWN_NAME or not self.is_move)
        return bool(self.groups) and any(fatal)

    @functools.cached_property
    def packer(self) -> Packer:
        return self.history.shapes.packer()

    def remember_shape(self) -> None:
        """Packing is to keep room for a request like this, even if this one finds no host."""
        # Until a reply shows otherwise, a custom class is taken for an accelerator.
        groups = self.groups if self.offers else self.request.groups
        # An alias that matches several models is a demand for each of them.
        for shape in pci.shape_of_each_model(self.size, groups):
            self.history.shapes.record(shape)
        vars(self).pop("packer", None)

    def pci_request(self, suffix: str) -> PciRequest | None:
        return next((request for request in self.pci_requests if request.owns(suffix)), None)

    def location(self, host: str) -> Location:
        return self.topology.locate(self.loaded[host].name if host in self.loaded else "")

    def group(self, suffix: str) -> GroupRequest | None:
        return next((group for group in self.groups if group.suffix == suffix), None)

    def facts(self, host: str) -> HostFacts:
        return self.loaded.get(host) or HostFacts(host, self.multipliers)

    def fit(self, group: GroupRequest, region: Region) -> Fit:
        key = group.suffix, region
        if key not in self._fits:
            self._fits[key] = fit.of_region(group, region)
        return self._fits[key]

    def derived(self, compute: Callable[[RequestState], T]) -> T:
        """Return a rule's own summary of the fleet, which is computed once until that changes."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        result: T = self._derived[compute]
        return result

    def about_host(self, host: str, key: Hashable, compute: Callable[[], T]) -> T:
        """Return something that a rule works out about a host, once until the host changes."""
        known = self._about_hosts.setdefault(host, {})
        if key not in known:
            known[key] = compute()
        result: T = known[key]
        return result

    def may_stack(self, provider: str, amounts: Mapping[str, int]) -> bool:
        """No summary shows max_unit, so an amount is allowed until placement says otherwise."""
        known = (self.can_take.get(item) for item in amounts.items())
        return all(providers is None or provider in providers for providers in known)

    def judge_device(
        self, host: str, group: GroupRequest, device: Device
    ) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return options.judge_device(self, host, group, device)

    def room(self, host: str, most: int) -> int:
        def count() -> int:
            key = likeness.of_host(self, host), host in self.loaded, most
            if key not in self._rooms:
                self._rooms[key] = options.count_room(self, host, most)
            return self._rooms[key]

        return self.about_host(host, ("room", most), count)

    def options(self, host: str) -> list[Judged]:
        """Return the host's options so far, the best first and the refused ones last."""
        if host not in self._options:
            self._options[host] = []
            self._add(host, options.likely_candidates(self, host))
            if self.folded_classes and all(one.refusal for one in self._options[host]):
                self.add_options(host, SECOND_CHANCES)
        return self._options[host]

    def add_options(self, host: str, count: int) -> None:
        known = {identity(one.option.candidate) for one in self.options(host)}
        known |= self.rejected_candidates.get(host, set())
        others = (one for one in options.other_candidates(self, host) if identity(one) not in known)
        self._add(host, itertools.islice(others, count))

    def standing(self, host: str) -> Standing:
        if host not in self._standings:
            is_known = host in self._options or host in self.rejected_candidates
            is_ordinary = bool(self.groups) and not is_known
            key = is_ordinary and (likeness.of_host(self, host), likeness.of_facts(self, host))
            if not (standing := self._by_likeness.get(key)):
                judged = self.options(host)
                best = judged[0] if judged and not judged[0].refusal else None
                standing = Standing(best, frozenset([j.refusal for j in judged if j.refusal]))
                if is_ordinary:
                    self._by_likeness[key] = standing
            self._standings[host] = standing
        return self._standings[host]

    def learn(self, fold: Fold, offers: Mapping[str, Offer]) -> None:
        """Replace the offers for one query. The fleet must already have their summaries."""
        self.placement_answered = True
        self.is_pinned |= fold.is_pinned
        self.folded_classes.update(name for pool in fold.pools for name in pool.amounts)
        self.has_changed |= bool(self.offers)
        kept = {
            host: others
            for host, earlier in self.offers.items()
            if (others := [offer for offer in earlier if offer.fold is not fold])
        }
        self.offers = {host: [*kept.pop(host, ()), offer] for host, offer in offers.items()} | kept
        self.outdated = {
            host for host, some in self.offers.items() if not all(o.is_complete for o in some)
        }
        self._read_request()

    def renew(self, host: str, offers: list[Offer]) -> None:
        self.offers[host] = offers
        self.has_changed = True
        self.outdated.discard(host)
        self.forget([host])

    def correct(self, provider: str, shown: Region, confirmed: Region) -> None:
        """Cyborg says that a region is not as placement shows it."""
        self.fleet.correct(provider, shown, confirmed)
        self.forget([self.fleet.root(provider)])

    def note_facts(self, loaded: Mapping[str, HostFacts]) -> None:
        """A report that is known already is not read again, as it lacks our own claims since."""
        reports = {
            host: facts.report
            for host, facts in loaded.items()
            if facts.report and facts.report is not self.facts(host).report
        }
        before = [likeness.of_facts(self, host) for host in loaded]
        self.loaded.update(loaded)
        classes = self._classes_seen()
        self.fleet.track(reports)
        if classes != self._classes_seen():
            fleet = self.fleet
            self.history.shapes.leave_out(fleet.companion_classes - fleet.accelerator_classes)
            vars(self).pop("packer", None)
            self._read_request()
        elif changed := [
            host
            for host, facts in zip(loaded, before)
            if host in reports or facts != likeness.of_facts(self, host)
        ]:
            self.forget(changed)

    def reopen(self, host: str) -> None:
        """Other servers have come to the host or left it, so earlier verdicts on it are void."""
        self.rejected_candidates.pop(host, None)
        for hosts in (self.rejected_hosts, self.failing_hosts, *self.removed_by.values()):
            hosts.discard(host)
        self.forget([host])

    def note_failing(self, failed: Iterable[str], passed: Iterable[str] = ()) -> None:
        failing = self.failing_hosts.union(failed).difference(passed)
        if failing != self.failing_hosts:
            self.failing_hosts = failing
            self._judge_fleet_again()

    def reject_options(self, host: str, rejected: Sequence[Judged]) -> None:
        self.rejected_candidates[host].update(identity(one.option.candidate) for one in rejected)
        gone = set(map(id, rejected))
        left = [one.option.candidate for one in self.options(host) if id(one) not in gone]
        self._options[host] = []
        self._add(host, left)

    def take(self, option: Option) -> None:
        """Place the current server. Later ones see what it took and what it will load."""
        host = option.host.uuid
        loading = {
            share.device.provider: self._once_loaded(share.fit)
            for share in option.shares
            if share.fit
        }
        devices = [*(share.device for share in option.shares), *option.companions]
        self.fleet.tracker.take(host, self.shape, option.build.seating, devices)
        touched = self.fleet.take(option.candidate, loading)
        facts = self.facts(host)
        self.loaded[host] = facts._replace(group_members=facts.group_members + 1)
        self.placed.append(host)
        self.removed_earlier = set().union(*self.removed_by.values())
        self.has_changed, self.lost_claims = True, 0
        self.passed = {}
        self.nova_order = None if self.nova_order is None else {}
        # Shared storage is in a tree of its own, and serves other hosts too.
        if touched != {host} or self.rules != self._rules_that_apply():
            self._read_request()
        else:
            self.forget([host, *self._hosts_now_worse()])

    def forget(self, hosts: Iterable[str]) -> None:
        """These hosts have changed, so they must be judged and filtered again."""
        self._by_likeness.clear()
        self._rooms.clear()
        for host in hosts:
            for known in (self._options, self._standings, self._about_hosts, self.passed):
                known.pop(host, None)
        self._judge_fleet_again()

    def _judge_fleet_again(self) -> None:
        """Only some rules need this. What has passed Nova's filters need not pass them again."""
        if not any(rule.looks_at_whole_fleet for rule in self.rules):
            return
        for known in (self._derived, self._options, self._standings, self._by_likeness):
            known.clear()
        judged = {host: options.judge(self, one.option) for host, one in self.passed.items()}
        self.passed = {host: one for host, one in judged.items() if not one.refusal}
        self.nova_order = None if self.nova_order is None else {}

    def _hosts_now_worse(self) -> list[str]:
        """Such costs only rise, so a host whose best option costs the same still ranks the same."""
        watching = [(i, rule) for i, rule in enumerate(self.rules) if rule.looks_at_other_hosts]
        if not watching:
            return []
        self._derived.clear()
        bests = {host: self.standing(host).best for host in {*self._standings, *self._options}}
        distinct = {id(best): best for best in bests.values() if best}
        worse = {
            key
            for key, best in distinct.items()
            if any(rule.score(self, best.option).cost != best.costs[i] for i, rule in watching)
        }
        return [host for host, best in bests.items() if id(best) in worse]

    def _read_request(self) -> None:
        fleet, classes = self.fleet, self.vocabulary.classes
        self.groups = [
            group for asked in self.request.groups if (group := _on_devices(asked, fleet))
        ]
        self.shape = next(pci.shape_of_each_model(self.size, self.groups))
        self.asks_tracker = any(group.tracked for group in self.groups)
        # These are the classes that the server asks for, or that its PCI requests match.
        self.classes = self.request.classes.union(*fleet.tracker.serving.values())
        self.asks_for_regions = any(name in classes.fpgas for name, *_ in self.shape.devices)
        self.asks_for_companions = not self.classes.isdisjoint(fleet.companion_classes)
        self.rules = self._rules_that_apply()
        self.refusing_rules = [r for r in self.rules if type(r).refuses is not Rule.refuses]
        self.passed = {}
        self._fits: dict[tuple[str, Region], Fit] = {}
        self._derived: dict[Callable[[RequestState], Any], Any] = {}
        self._options: dict[str, list[Judged]] = {}
        self._standings: dict[str, Standing] = {}
        self._by_likeness: dict[Hashable, Standing] = {}
        self._about_hosts: dict[str, dict[Hashable, Any]] = {}
        self._rooms: dict[Hashable, int] = {}

    def _classes_seen(self) -> Hashable:
        fleet = self.fleet
        served = sum(map(len, fleet.tracker.serving.values()))
        return len(fleet.accelerator_classes), len(fleet.companion_classes), served

    def _rules_that_apply(self) -> tuple[Rule, ...]:
        return tuple(rule for rule in rules.ORDER if rule.applies(self))

    def _add(self, host: str, candidates: Iterable[Candidate]) -> None:
        if rejected := self.rejected_candidates.get(host):
            candidates = (one for one in candidates if identity(one) not in rejected)
        judged = self._options[host]
        judged += [options.judge(self, options.option_of(self, host, one)) for one in candidates]
        if len(judged) > 1:
            judged.sort(key=lambda one: (one.refusal is not None, one.costs))
        self._standings.pop(host, None)

    def _once_loaded(self, taken: Fit) -> Region:
        region, function = taken.region, taken.group.function
        if region.flat and taken.loads and function:
            return region._replace(published=region.published | function.functions)
        if taken.loads:  # The load settles what was in doubt.
            region = region._replace(fault=None, skipped=None)
        if taken.changes_marks:
            return regions.with_marks(region, taken.marks, self.request.function_of)
        return region


def _on_devices(group: GroupRequest, fleet: Fleet) -> GroupRequest | None:
    """Return the group without the custom classes that the hosts show to be no accelerators."""
    amounts = group.amounts
    if not group.tracked:
        is_accelerator = fleet.vocabulary.classes.is_accelerator
        amounts = tuple(
            one for one in amounts if one[0] in fleet.accelerator_classes or is_accelerator(one[0])
        )
    elif served := fleet.tracker.serving.get(group.tracked):
        amounts = tuple((name, 1) for name in sorted(served & fleet.accelerator_classes))
    return dataclasses.replace(group, amounts=amounts) if amounts else None
