"""Placement as it would answer on an idle cloud or after some moves, which it cannot be asked."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterator, Mapping

import os_resource_classes as orc
import os_traits

from accel_sched.engine.supply import Cloud
from accel_sched.model.candidates import (
    Candidate,
    Reply,
    Summaries,
    Summary,
    by_root,
    candidate_of,
    free_of,
)
from accel_sched.model.query import CandidateQuery, Params, meets_required

# The cycle asks about one request group at a time, unless some are tied together. These bound the
# search among those.
MAX_TRIES = 20_000
MAX_ON_A_HOST = 512

# One provider gives these amounts to the request group with this suffix.
_Share = tuple[str, str, Mapping[str, int]]


def without_use(summaries: Summaries) -> dict[str, Summary]:
    """A host that is disabled, or a device that is reserved, is taken to be so only for a while."""
    return {
        provider: {
            **summary,
            "resources": {
                name: {"capacity": own["capacity"] or max(own["used"], 1), "used": 0}
                for name, own in summary["resources"].items()
            },
            "traits": [t for t in summary["traits"] if t != os_traits.COMPUTE_STATUS_DISABLED],
        }
        for provider, summary in summaries.items()
    }


class LocalPlacement:
    """Where it cannot tell what placement would say, as of shared storage, it offers the host."""

    def __init__(self, cloud: Cloud, hosts: Collection[str], shares_always: bool = True) -> None:
        """It offers only ``hosts``. Without ``shares_always``, a host with a disk must use that."""
        self._cloud, self._hosts, self._shares_always = cloud, hosts, shares_always
        self._members = {own.uuid: set(own.hosts) for own in cloud.aggregates}
        self._trees = collections.defaultdict(dict, by_root(cloud.summaries))
        sharing = os_traits.MISC_SHARES_VIA_AGGREGATE
        self._storage = {u: own for u, own in cloud.summaries.items() if sharing in own["traits"]}

    def find(self, query: CandidateQuery) -> Reply:
        candidates: list[Candidate] = []
        summaries = dict(self._storage)
        for host in (host for host in self._hosts if self._suits(host, query)):
            if own := list(itertools.islice(self._candidates(host, query), MAX_ON_A_HOST)):
                candidates += own
                summaries.update(self._trees[host])
        return Reply(candidates, summaries)

    def providers_matching(self, params: Params) -> set[str]:
        query = CandidateQuery(params)
        amounts, required = query.amounts(""), query.values("required")
        trees = [self._storage, *(self._trees[host] for host in self._hosts)]
        return {uuid for tree in trees for uuid in self._serving(tree, amounts, required)}

    def may_serve(self, host: str, query: CandidateQuery) -> bool:
        """Say whether some provider of the host could serve each request group by itself."""
        return self._suits(host, query) and all(self._choices(self._reach(host), query))

    def _suits(self, host: str, query: CandidateQuery) -> bool:
        for value in query.values("member_of"):
            aggregates = value.lstrip("!").removeprefix("in:").split(",")
            name = self._cloud.nodes[host].host
            is_member = any(name in self._members.get(uuid, ()) for uuid in aggregates)
            if is_member == value.startswith("!"):
                return False
        root = self._trees[host].get(host)
        return bool(root and meets_required(root["traits"], query.values("root_required")))

    def _reach(self, host: str) -> Summaries:
        tree = self._trees[host]
        has_disk = any(orc.DISK_GB in summary["resources"] for summary in tree.values())
        return {**self._storage, **tree} if self._shares_always or not has_disk else tree

    def _choices(self, tree: Summaries, query: CandidateQuery) -> list[list[_Share]]:
        choices: list[list[_Share]] = []
        for suffix in query.groups():
            amounts, required = query.amounts(suffix), query.values(f"required{suffix}")
            # The unsuffixed group may take each class from another provider.
            for part in [amounts] if suffix else [dict([item]) for item in amounts.items()]:
                serving = self._serving(tree, part, required if suffix else ())
                choices.append([(suffix, provider, part) for provider in serving])
        return choices

    def _candidates(self, host: str, query: CandidateQuery) -> Iterator[Candidate]:
        tree = self._reach(host)
        choices = self._choices(tree, query)
        isolates = query.values("group_policy") == ["isolate"]
        for shares in itertools.islice(itertools.product(*choices), MAX_TRIES):
            numbered = [provider for suffix, provider, _ in shares if suffix]
            traits = {t for suffix, uuid, _ in shares if not suffix for t in tree[uuid]["traits"]}
            is_apart = not isolates or len(set(numbered)) == len(numbered)
            if is_apart and meets_required(traits, query.values("required")):
                yield from _if_it_fits(shares, tree)

    def _serving(
        self, tree: Summaries, amounts: Mapping[str, int], required: Collection[str]
    ) -> list[str]:
        def has(provider: str, name: str, amount: int) -> bool:
            node = self._cloud.nodes.get(provider)
            most = node.largest.get(name, amount) if node else amount
            own = tree[provider]["resources"].get(name)
            is_local = name != orc.DISK_GB or provider not in self._storage
            return bool(own) and amount <= free_of(own) and (amount <= most or not is_local)

        return [
            provider
            for provider, summary in tree.items()
            if all(has(provider, *item) for item in amounts.items())
            if meets_required(summary["traits"], required)
        ]


def _if_it_fits(shares: Collection[_Share], tree: Summaries) -> Iterator[Candidate]:
    mappings: dict[str, list[str]] = collections.defaultdict(list)
    taken: collections.Counter[tuple[str, str]] = collections.Counter()
    for suffix, provider, amounts in shares:
        mappings[suffix] = list(dict.fromkeys([*mappings[suffix], provider]))
        taken.update({(provider, name): amount for name, amount in amounts.items()})
    if all(n <= free_of(tree[uuid]["resources"][name]) for (uuid, name), n in taken.items()):
        yield candidate_of(((*key, amount) for key, amount in taken.items()), mappings)
