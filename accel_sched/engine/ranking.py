"""Step 2, Rank: what the rules make of every host. This asks no service.

Most of a fleet's hosts are alike, and those are judged once. What has been worked out about a host
is kept until the fleet says that the host has changed.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import logging
import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple, TypeVar

import os_traits

from accel_sched.engine.fleet import Fleet
from accel_sched.engine.history import History
from accel_sched.engine.offers import Offers
from accel_sched.engine.options import Judge, Judged
from accel_sched.engine.weights import Competition, Costs, Scale
from accel_sched.model.candidates import Candidate, identity
from accel_sched.model.fragmentation import PackingCosts
from accel_sched.model.hosts import Host
from accel_sched.model.locations import Topology
from accel_sched.model.options import Obstacle
from accel_sched.model.pool_use import Room
from accel_sched.model.pools import Pool
from accel_sched.model.request import GroupRequest, Request, shapes_of
from accel_sched.model.rule import Context, FleetRule, FleetView, HardwareRule, Order, Rule

LOG = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)

# When all of a host's likely options are refused, this many others are judged too.
SECOND_CHANCES = 16


class Site(NamedTuple):
    """What a worker knows before any request."""

    order: Order
    topology: Topology
    competition: Competition
    history: History
    # This names a host in a decision. The commands show its compute node's name instead.
    label: Callable[[Host], str] = operator.attrgetter("name")


class Standing(NamedTuple):
    """How a host ranks."""

    # The costs of its best option, or None if every option is refused.
    costs: Costs | None
    refusals: frozenset[Obstacle]


_UNJUDGED, _WITHOUT_OPTIONS = Standing((), frozenset()), Standing(None, frozenset())


class Ranking:
    """The rules' verdicts on the hosts that placement offers to one request."""

    context: Context

    def __init__(self, request: Request, site: Site, fleet: Fleet, offers: Offers) -> None:
        self.fleet = fleet
        self.offers = offers
        # The host of each earlier server of the batch.
        self.placed: list[Host] = []
        self.packer = site.history.shapes.packer()
        self.label = site.label
        # These hosts have been given a server, in this batch or in an imagined one before it.
        self._used: set[str] = set()
        self._request = request
        self._site = site
        self._basis: object = None
        self.update()

    def update(self, unusable: Set[str] = frozenset()) -> Collection[str]:
        """Take in the fleet's changes, and return the hosts whose options must be judged again.

        ``unusable`` has the hosts that Nova's filters or lost claims have ruled out.
        """
        fleet, sharing = self.fleet, os_traits.MISC_SHARES_VIA_AGGREGATE
        changed, fleet.changed = fleet.changed, set()
        classes = frozenset(fleet.accelerator_classes), frozenset(fleet.companion_classes)
        served = sum(map(len, fleet.tracker.serving.values()))
        basis = classes, served, len(fleet.pools), self.packer, not self.placed
        # Shared storage serves other hosts too, so a change to it is a change to them all.
        if basis != self._basis or any(sharing in fleet.hosts[host].traits for host in changed):
            self._basis = basis
            self._start_afresh()
            self._survey(unusable)
            return fleet.hosts
        for host in changed:
            self.kinds.forget(host)
            self._options.pop(host, None)
            self._revised.pop(host, None)
            self._is_filled.pop(host, None)
        is_stale = changed or unusable != self._view.unusable or fleet.rooms != self._view.rooms
        if is_stale and (revised := self._survey(unusable)):
            self._note_revised(revised)
            return fleet.hosts
        return changed

    def note_placed(self, host: Host) -> None:
        self.placed.append(host)
        self._used.add(host.uuid)

    def end_batch(self) -> None:
        """Judge the next server as a request of its own. The earlier ones keep what they took."""
        self.placed.clear()

    def groups(self) -> list[GroupRequest]:
        """Return the groups that the hosts so far show to ask for accelerators."""
        shown = (_as_shown(group, self.fleet) for group in self._request.accelerators.groups)
        return list(filter(None, shown))

    def view(self) -> FleetView:
        self._view.hosts, self._view.placed = self._hosts_on_offer(), tuple(self.placed)
        return self._view

    def standing(self, host: str) -> Standing:
        if not self.rules:  # This is a plain server in a cloud without accelerators.
            return _UNJUDGED if self.options(host) else _WITHOUT_OPTIONS
        kind = self.kinds.of(host)
        if not (standing := self._standings.get(kind)):
            judged = self.options(host)
            costs = judged[0].costs if judged and not judged[0].refusal else None
            refusals = frozenset([option.refusal for option in judged if option.refusal])
            standing = self._standings[kind] = Standing(costs, refusals)
        return standing

    def options(self, host: str) -> list[Judged]:
        """Return the host's options so far, the best first and the refused ones last."""
        if host not in self._options:
            self._options[host] = []
            self._add(host, self.judge.likely_candidates(host))
            if self.offers.folded_classes and all(found.refusal for found in self._options[host]):
                self._add_others(host, SECOND_CHANCES)
        elif revised := self._revised.pop(host, None):
            self._judge_again(self._options[host], revised)
        return self._options[host]

    def add_options(self, host: str, count: int) -> None:
        """Judge more of the host's candidates than the likely ones."""
        self._add_others(host, count)
        self.kinds.set_apart(host)

    def reject(self, host: str, rejected: Sequence[Judged]) -> None:
        """Drop these options, which Nova's filters have removed."""
        gone = set(map(id, rejected))
        self._options[host] = [judged for judged in self.options(host) if id(judged) not in gone]
        self.offers.rejected[host].update(identity(judged.option.candidate) for judged in rejected)
        self.kinds.set_apart(host)

    def _start_afresh(self) -> None:
        self._findings: dict[Rule, Any] = {}
        # Surveys ask for a host's room, so that is counted without the rules that survey.
        counting = self._read_context()
        in_order = sorted(self._site.order.items(), key=lambda item: item[0].value)
        rules = [(tier, rule) for tier, own in in_order for rule in own if rule.applies(counting)]
        local = [(tier, rule) for tier, rule in rules if not isinstance(rule, FleetRule)]
        self.rules = [rule for _, rule in rules]
        if self.offers.by_host:
            LOG.debug("Ranking by %s.", ", ".join(type(rule).__name__ for rule in self.rules))
        self.kinds = Kinds(self.fleet, self.offers, self.rules)
        self._local_judge = Judge(counting, local, self.fleet, self.offers)
        rooms = _Rooms(self._local_judge, self.kinds)
        self.context = context = dataclasses.replace(counting, room=rooms.count)
        self.scale = Scale(rules, self._site.competition, len(context.groups))
        self.judge = Judge(context, rules, self.fleet, self.offers)
        self._view = _FleetView(context)
        # This says of each used host whether it has no room left.
        self._is_filled: dict[str, bool] = {}
        self._options: dict[str, list[Judged]] = {}
        # These rules have new findings since the host's options were judged.
        self._revised: dict[str, set[Rule]] = {}
        self._standings: dict[object, Standing] = {}

    def _read_context(self) -> Context:
        request, fleet = self._request, self.fleet
        groups = self.groups()
        shape = shapes_of(request.size, groups)[0]
        return Context(
            request,
            groups,
            shape,
            classes=request.accelerators.classes.union(*fleet.tracker.serving.values()),
            accelerator_classes=frozenset(fleet.accelerator_classes),
            companion_classes=frozenset(fleet.companion_classes),
            pools=tuple(fleet.pools),
            roles=fleet.vocabulary.classes,
            topology=self._site.topology,
            is_first_server=not self.placed,
            packing=PackingCosts(self.packer, shape),
            room=lambda host, most: most,
            lineage=fleet.lineage,
            findings=self._findings,
        )

    def _survey(self, unusable: Set[str]) -> list[Rule]:
        """Let each FleetRule sum up the fleet, and return those whose result has changed."""
        self._view.unusable, self._view.rooms = frozenset(unusable), self.fleet.rooms
        surveyors = [rule for rule in self.rules if isinstance(rule, FleetRule)]
        if not surveyors:
            return []
        view = self.view()
        findings: dict[Rule, Any] = {rule: rule.survey(self.context, view) for rule in surveyors}
        revised: list[Rule] = [r for r in surveyors if findings[r] != self._findings.get(r)]
        self._findings.update(findings)
        return revised

    def _hosts_on_offer(self) -> list[Host]:
        """Leave out the hosts that earlier servers have filled, as placement would by now."""
        is_filled, candidates = self._is_filled, self._local_judge.likely_candidates
        for host in self._used - is_filled.keys():
            is_filled[host] = not any(candidates(host))
        return [self.fleet.hosts[host] for host in self.offers.hosts if not is_filled.get(host)]

    def _note_revised(self, revised: Collection[Rule]) -> None:
        """Mark these rules' verdicts as stale. A host is judged again when it is next looked at."""
        self._standings.clear()
        if self.context.picks_several_devices() or self.context.picks_companions():
            self._options.clear()  # The rules have had a say in which combinations are likely.
        self._revised = {host: {*self._revised.get(host, ()), *revised} for host in self._options}

    def _judge_again(self, options: list[Judged], revised: Collection[Rule]) -> None:
        places = [(place, rule) for place, rule in enumerate(self.rules) if rule in revised]
        may_refuse = any(rule.may_refuse for rule in revised)
        for index, (option, earlier, refusal) in enumerate(options):
            costs = list(earlier)
            for place, rule in places:
                costs[place] = rule.score(self.context, option).cost
            refusal = self.judge.refusal(option) if may_refuse else refusal
            options[index] = Judged(option, tuple(costs), refusal)
        options.sort(key=_best_first)

    def _add_others(self, host: str, count: int) -> None:
        known = {identity(judged.option.candidate) for judged in self.options(host)}
        known |= self.offers.rejected.get(host, set())
        others = (new for new in self.judge.other_candidates(host) if identity(new) not in known)
        self._add(host, itertools.islice(others, count))

    def _add(self, host: str, candidates: Iterable[Candidate]) -> None:
        if rejected := self.offers.rejected.get(host):
            candidates = (new for new in candidates if identity(new) not in rejected)
        options = self._options[host]
        options += [self.judge.judge(host, candidate) for candidate in candidates]
        options.sort(key=_best_first)


class Kinds:
    """Sorts hosts into kinds that no rule and no offer can tell apart."""

    def __init__(self, fleet: Fleet, offers: Offers, rules: Iterable[Rule]) -> None:
        self._fleet = fleet
        self._offers = offers
        self._rules = [rule for rule in rules if type(rule).key is not HardwareRule.key]
        self._by_host: dict[str, object] = {}
        self._by_likeness: dict[Hashable, object] = {}

    def likeness(self, uuid: str) -> Hashable | None:
        """Return a value that is equal for the hosts of one kind, or None for a kind by itself."""
        host = self._fleet.hosts[uuid]
        keys = [rule.key(host) for rule in self._rules]
        offers = self._offers.likeness(uuid) if None not in keys else None
        return None if offers is None else (host.hardware, offers, *keys)

    def of(self, host: str) -> object:
        """Return a token that stands for the host's likeness, and is quicker to look up."""
        if not (kind := self._by_host.get(host)):
            kind = object()
            if (likeness := self.likeness(host)) is not None:
                kind = self._by_likeness.setdefault(likeness, kind)
            self._by_host[host] = kind
        return kind

    def set_apart(self, host: str) -> None:
        self._by_host[host] = object()

    def forget(self, host: str) -> None:
        self._by_host.pop(host, None)


class _Rooms:
    """Counts each kind of host's room once."""

    def __init__(self, judge: Judge, kinds: Kinds) -> None:
        self._judge = judge
        self._kinds = kinds
        self._counted: dict[tuple[object, int], int] = {}

    def count(self, host: Host, most: int) -> int:
        key = self._kinds.of(host.uuid), most
        if key not in self._counted:
            self._counted[key] = self._judge.count_room(host, most)
        return self._counted[key]


class _FleetView:
    """The fleet as a FleetRule's survey sees it."""

    def __init__(self, context: Context) -> None:
        self.hosts: Sequence[Host] = ()
        self.placed: Sequence[Host] = ()
        self.rooms: Mapping[Pool, Room] = {}
        self.unusable: frozenset[str] = frozenset()
        self._context = context
        # For each function, this has its total, and what it yielded for each host.
        self._tallies: dict[object, tuple[Any, dict[str, tuple[Host, list[Any]]]]] = {}

    def is_usable(self, host: Host) -> bool:
        return host.uuid not in self.unusable

    def tally(self, count: Callable[[Context, Host], Iterable[K]]) -> collections.Counter[K]:
        total, counted = self._tallies.setdefault(count, (collections.Counter(), {}))
        current = {host.uuid: host for host in self.hosts}
        for uuid in [uuid for uuid, (host, _) in counted.items() if current.get(uuid) is not host]:
            total.subtract(counted.pop(uuid)[1])
        new = {
            u: (h, list(count(self._context, h))) for u, h in current.items() if u not in counted
        }
        counted.update(new)
        total.update(item for _, items in new.values() for item in items)
        result: collections.Counter[K] = +total
        return result


def _best_first(judged: Judged) -> tuple[bool, Costs]:
    return judged.refusal is not None, judged.costs


def _as_shown(group: GroupRequest, fleet: Fleet) -> GroupRequest | None:
    """Return the group without the custom classes that the hosts show to be no accelerators."""
    amounts, shown = group.amounts, fleet.accelerator_classes
    is_accelerator = fleet.vocabulary.classes.is_accelerator
    if not group.tracked:
        amounts = tuple((name, n) for name, n in amounts if name in shown or is_accelerator(name))
    elif served := fleet.tracker.serving.get(group.tracked):
        # The tracker may keep a pool that is empty, and no host then shows a device of its class.
        names = served & shown or {name for name in served if is_accelerator(name, nested=True)}
        amounts = tuple((name, 1) for name in sorted(names))
    return dataclasses.replace(group, amounts=amounts) if amounts else None
