"""What stops a refused server on one host."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import os_resource_classes as orc
import os_traits

from accel_sched.engine import phrases
from accel_sched.engine.cycle import Cycle
from accel_sched.engine.supply import Cloud, Need, Stock, Supply, needs_of
from accel_sched.model import causes
from accel_sched.model.classes import HOST_CLASSES, ResourceClasses
from accel_sched.model.decision import COMPUTE_FILTER
from accel_sched.model.options import Obstacle
from accel_sched.model.query import CandidateQuery, meets_required

_CODE_OF_CLASS = {
    orc.MEMORY_MB: causes.RAM,
    orc.VCPU: causes.CPUS,
    orc.PCPU: causes.CPUS,
    orc.DISK_GB: causes.DISK,
}
# Each of these filters has its code, and the words for the hosts that it removes.
_FILTERS = {
    "NUMATopologyFilter": (causes.NUMA, "whose NUMA nodes cannot hold the server"),
    "PciPassthroughFilter": (causes.FILTER, "whose free PCI devices do not suit the server"),
    "ServerGroupAffinityFilter": (causes.SERVER_GROUP, "that the server group forbids"),
    "ServerGroupAntiAffinityFilter": (causes.SERVER_GROUP, "that the server group forbids"),
    "AvailabilityZoneFilter": (causes.ZONE, "in another availability zone"),
    "AggregateMultiTenancyIsolation": (causes.PROJECT, "that are kept for other projects"),
}


class Verdict(NamedTuple):
    """What the cycle has made of a host that placement offered."""

    # This many servers have been imagined on the host, and the cloud's figures do not show them.
    servers: int = 0
    # One of Nova's filters removed it, or else one of our rules may have refused it.
    filter: str | None = None
    refusal: Obstacle | None = None
    # Nova left it out before any filter, as it does the source of a move.
    is_ruled_out: bool = False
    # Earlier servers have used up something that its candidates need.
    is_spent: bool = False
    # Nothing was held against it, so its claim must have failed.
    has_options: bool = False

    @classmethod
    def on(cls, cycle: Cycle, host: str, servers: int = 0) -> Verdict:
        removers = (name for name, hosts in cycle.screening.removed_by.items() if host in hosts)
        if name := next(removers, None):
            return cls(servers, name)
        if host in cycle.screening.rejected:
            return cls(servers, is_ruled_out=True)
        standing, is_spent = cycle.ranking.standing(host), not cycle.offers.with_room(host)
        refusal = min(standing.refusals, default=None) if standing.costs is None else None
        return cls(servers, None, refusal, False, is_spent, standing.costs is not None)


def verdicts_of(cycle: Cycle, imagined: Mapping[str, int] = {}) -> dict[str, Verdict]:
    """``imagined`` counts the servers on each host that the cloud's figures do not show."""
    return {host: Verdict.on(cycle, host, imagined.get(host, 0)) for host in cycle.offers.by_host}


class Blocker(NamedTuple):
    """What stops the server on one host."""

    code: str
    # These words follow "hosts", as in "that lack RAM".
    of_hosts: str
    # This says the same of one host, with figures where there are any.
    of_one: str
    filter: str | None = None
    for_tenant: str = ""


_DOWN = Blocker(causes.HOSTS_DOWN, "that are down", "the host is down")
_DISABLED = Blocker(causes.HOSTS_DOWN, "that are disabled", "the host is disabled")
_RULED_OUT = Blocker(
    causes.NAMED_HOST,
    "that the request rules out",
    "the request names another host or cell, or is a move from this one",
)
_NO_STORAGE = Blocker(causes.DISK, "whose shared storage is full", "its shared storage is full")
_OUTRUN = Blocker(
    causes.CLAIMS_LOST, "where other requests came first", "other requests came first"
)
_NOT_OFFERED = Blocker(
    causes.PLACEMENT,
    "that placement rules out, as for a max_unit or for groups that must share a card",
    "placement rules it out, as for a max_unit or for groups that must share a card",
)


class Blockers:
    """Holds each host to the request, in the order in which Nova and placement would."""

    def __init__(self, cycle: Cycle, cloud: Cloud, verdicts: Mapping[str, Verdict]) -> None:
        self._context = context = cycle.ranking.context
        self._queries = [fetcher.fold.query for fetcher in cycle.fetchers]
        has_models = len(_gpu_models(cloud, context.roles)) > 1
        self._needs = [
            [
                need._replace(is_one_of_several_models=has_models)
                for need in needs_of(query, context)
            ]
            for query in self._queries
        ]
        self._cloud = cloud
        self._verdicts = verdicts
        names_any = any(key.startswith("member_of") for key, _ in self._queries[0].params)
        self._aggregates = {own.uuid: own for own in cloud.aggregates} if names_any else {}
        self._members = {uuid: set(own.hosts or ()) for uuid, own in self._aggregates.items()}
        self.needs = self._needs[0]
        # These are the server's devices, licences and the like.
        self.devices = [need for need in self.needs if need.resource_class not in HOST_CLASSES]
        in_placement = (need.resource_class for need in self.devices if not need.tracked)
        self.supply = Supply(cloud, cycle.fleet.tracker, next(in_placement, None))

    def needs_on(self, host: str) -> Sequence[Need]:
        return self._needs[self._query_for(host)]

    def left(self, need: Need, host: str) -> Stock | None:
        """Count what is free once the imagined servers have taken their share."""
        stock, verdict = self.supply.free(need, host), self._verdicts.get(host)
        if not (stock and verdict and verdict.servers):
            return stock
        return Stock(*(max(count - verdict.servers * need.amount, 0) for count in stock))

    def lacks(self, need: Need, host: str) -> bool:
        stock = self.left(need, host)
        return stock is not None and stock.usable < need.amount

    def out_of_service(self, host: str) -> Blocker | None:
        node = self._cloud.nodes[host]
        return _DOWN if not node.is_up else _DISABLED if node.is_disabled else None

    def first(self, host: str) -> Blocker:
        """Where nothing shows against a host, placement has a reason of its own."""
        return next(self._all(host), _NOT_OFFERED)

    def _all(self, host: str) -> Iterator[Blocker]:
        verdict, query = self._verdicts.get(host), self._queries[self._query_for(host)]
        if not verdict:
            yield from self._outside_query(query, host)
        elif verdict.is_ruled_out and self._cloud.nodes[host].is_up:
            yield _RULED_OUT
        if blocker := self.out_of_service(host):
            yield blocker
        needs = self.needs_on(host)
        yield from (self._shortage(need, host) for need in needs if self.lacks(need, host))
        disk = query.amounts("").get(orc.DISK_GB)
        if disk and self.supply.tree(host) and not self.supply.has_own_disk(host):
            is_full = verdict.is_spent if verdict else self.supply.lacks_shared_disk(disk)
            if is_full:
                yield _NO_STORAGE
        if verdict:
            yield from _judged(verdict)

    def _query_for(self, host: str) -> int:
        """Nova's second query is for the hosts that report no dedicated CPUs."""
        if not self._queries[1:]:
            return 0
        tree = self.supply.tree(host).values()
        return int(not any(orc.PCPU in summary["resources"] for summary in tree))

    def _outside_query(self, query: CandidateQuery, host: str) -> Iterator[Blocker]:
        tree = self.supply.tree(host)
        named = [value for key, value in query.params if key.startswith("in_tree")]
        if any(provider != host and provider not in tree for provider in named):
            yield _RULED_OUT
        for value in dict.fromkeys(v for key, v in query.params if key.startswith("member_of")):
            if blocker := self._outside_aggregates(value, self._cloud.nodes[host].host):
                yield blocker
        root = tree.get(host)
        if not (root and root["resources"]):
            return
        classes = query.amounts("").keys()
        serving = (summary for summary in tree.values() if classes & summary["resources"].keys())
        traits = {trait for summary in serving for trait in summary["traits"]}
        for name, held in ("root_required", set(root["traits"])), ("required", traits):
            for asked in _unmet(held, query.values(name)):
                is_disabled = asked == f"!{os_traits.COMPUTE_STATUS_DISABLED}"
                yield (self.out_of_service(host) or _DISABLED) if is_disabled else _traits(asked)

    def _outside_aggregates(self, member_of: str, host_name: str) -> Blocker | None:
        """Nova's request filters ask for aggregates, whose metadata shows which filter it was."""
        uuids = member_of.lstrip("!").removeprefix("in:").split(",")
        if not self._members.keys() >= set(uuids):
            return None
        own = [self._aggregates[uuid] for uuid in uuids if host_name in self._members[uuid]]
        if member_of.startswith("!"):
            return _isolated(own[0]) if own else None
        if own:
            return None
        listed = [self._aggregates[uuid].metadata for uuid in uuids]
        zone = self._context.request.availability_zone
        if zone and all(metadata.get("availability_zone") == zone for metadata in listed):
            return _of_hosts(causes.ZONE, f"outside the availability zone {zone}")
        if all(any(key.startswith("filter_tenant_id") for key in keys) for keys in listed):
            return _of_hosts(causes.PROJECT, "outside the project's aggregates")
        names = " or ".join(sorted(self._aggregates[uuid].name for uuid in uuids)[:3])
        return _of_hosts(causes.AGGREGATE, f"outside the aggregate {names}")

    def _shortage(self, need: Need, host: str) -> Blocker:
        name, stock = need.resource_class, self.left(need, host)
        if need.traits and not self.lacks(need._replace(traits=()), host):
            tree = self.supply.tree(host).values()
            devices = (summary for summary in tree if name in summary["resources"])
            unmet = (asked for device in devices for asked in _unmet(device["traits"], need.traits))
            return _traits(next(unmet, need.traits[0]))
        code = _CODE_OF_CLASS.get(name, causes.RESOURCES)
        detail = phrases.shortage(need, stock.units if stock else 0, self._context.roles)
        return Blocker(code, f"that lack {phrases.resource(need)}", detail)


def _gpu_models(cloud: Cloud, roles: ResourceClasses) -> set[str]:
    """Return the products that an alias could name. A card's audio function is none of them."""
    reports = (node.idle or node.report for node in cloud.nodes.values())
    products = {pool.resource_class for report in reports for pool in report.pools}
    return {name for name in products if phrases.is_gpu(name) and roles.is_accelerator(name, True)}


def _judged(verdict: Verdict) -> Iterator[Blocker]:
    if verdict.filter == COMPUTE_FILTER:
        yield _DOWN
    elif name := verdict.filter:
        code, words = _FILTERS.get(name, (causes.FILTER, ""))
        words = f"{words} ({name})" if words else f"that {name} removes"
        yield Blocker(code, words, f"Nova's {name} removes the host", name)
    elif refusal := verdict.refusal:
        words = f"where the scheduler refuses them ({refusal.reason})"
        code = refusal.cause or refusal.code.replace("-", "_")
        yield Blocker(code, words, refusal.reason, for_tenant=refusal.for_tenant)
    elif verdict.has_options:
        yield _OUTRUN


def _unmet(held: Any, required: Sequence[str]) -> Iterator[str]:
    """Yield each trait, forbidden trait or list of choices that stands against these traits."""
    for value in required:
        parts = [value] if value.startswith("in:") else value.split(",")
        yield from (part for part in parts if not meets_required(held, [part]))


def _traits(asked: str) -> Blocker:
    if asked.startswith("!"):
        return _of_hosts(causes.TRAITS, f"with the forbidden trait {asked[1:]}")
    return _of_hosts(causes.TRAITS, f"without the trait {asked.removeprefix('in:')}")


def _isolated(aggregate: Any) -> Blocker:
    return _of_hosts(causes.TRAITS, f"in the isolated aggregate {aggregate.name}")


def _of_hosts(code: str, words: str) -> Blocker:
    """Make a Blocker of words that suit one host as well as several."""
    return Blocker(code, words, f"it is a host {words}")
