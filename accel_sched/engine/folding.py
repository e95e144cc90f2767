"""Splitting Nova's query into questions whose replies grow only with the number of devices.

Placement lists every way to deal a host's devices among the request groups, which is 40,320
candidates for eight GPUs. Asked about one group it lists eight, and we combine those ourselves.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import os_resource_classes as orc

from accel_sched.engine.fleet import Fleet
from accel_sched.model.candidates import Candidate, Reply, amounts_in, by_host, candidate_of
from accel_sched.model.classes import HOST_CLASSES
from accel_sched.model.query import CandidateQuery, Params, format_amounts, meets_required


class Pool(NamedTuple):
    """Request groups that are identical to placement, so that one question serves them all.

    The device of the unsuffixed group is a pool by itself, with the suffix "".
    """

    suffixes: tuple[str, ...]
    amounts: Mapping[str, int]


@dataclasses.dataclass
class Offer:
    """What placement offers on one host, in answer to one of Nova's queries."""

    fold: Fold
    # Each base is a candidate for everything but the pools.
    bases: list[Candidate]
    # Each pool has the providers that can serve one of its groups.
    providers: tuple[set[str], ...] = ()
    # The bases of an incomplete offer lack the groups that could not be folded.
    is_complete: bool = True

    @property
    def serves_every_pool(self) -> bool:
        return all(self.providers)


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """A query with its pools. Without any, placement's candidates are used as they come."""

    query: CandidateQuery
    pools: tuple[Pool, ...] = ()
    # These groups must be asked about together, and so keep Nova's limit.
    unfolded: frozenset[str] = frozenset()

    @classmethod
    def of(cls, query: CandidateQuery) -> Fold:
        groups = query.groups()
        lacks_policy = len(groups.keys() - {""}) > 1 and not query.values("group_policy")
        names_host = query.amounts("").keys() & {orc.MEMORY_MB, orc.VCPU, orc.PCPU}
        if lacks_policy or not names_host:  # Placement must refuse the first kind itself.
            return cls(query)
        amounts = {suffix: query.amounts(suffix) for suffix in groups}
        amounts[""] = {name: n for name, n in amounts[""].items() if name not in HOST_CLASSES}
        unfolded = _inseparable(query, amounts)
        alike: dict[Hashable, list[str]] = collections.defaultdict(list)
        for suffix in sorted(groups.keys() - unfolded):
            if amounts[suffix]:
                alike[groups[suffix] if suffix else None].append(suffix)
        pools = tuple(Pool(tuple(some), amounts[some[0]]) for some in alike.values())
        return cls(query, pools, frozenset(unfolded))

    @property
    def has_identical_groups(self) -> bool:
        return any(len(pool.suffixes) > 1 for pool in self.pools)

    @property
    def isolates(self) -> bool:
        return self.query.values("group_policy") == ["isolate"]

    @functools.cached_property
    def is_pinned(self) -> bool:
        return orc.PCPU in self.query.amounts("")

    @property
    def unfolded_numbered(self) -> list[str]:
        """Return the numbered groups that placement must deal out itself."""
        pooled = {suffix for pool in self.pools for suffix in pool.suffixes}
        return sorted(self.query.groups().keys() - pooled - {""})

    def host_query(self) -> CandidateQuery:
        """Ask about the host alone, with no device."""
        return self._without_devices(self.query.without_groups(self.query.groups().keys() - {""}))

    def pool_query(self, pool: Pool) -> CandidateQuery:
        first = pool.suffixes[0]
        query = self.query.without_groups(self.query.groups().keys() - {"", first})
        return self._without_devices(query) if first else query

    def unfolded_query(self) -> CandidateQuery:
        query = self.query.without_groups(self.query.groups().keys() - {"", *self.unfolded})
        return query if "" in self.unfolded else self._without_devices(query)

    def as_one_group(self) -> Fold | None:
        """Return the only pool as a part of the unsuffixed group, without the traits it requires.

        Return None if that would change what the rest of the query means.
        """
        [pool] = self.pools
        keys = {key for key, _ in self.query.groups()[pool.suffixes[0]]}
        if (
            self.query.values("required")
            or len(pool.amounts) > 1
            or keys - {"resources", "required"}
        ):
            return None
        amounts = format_amounts({**self.query.amounts(""), **pool.amounts})
        return Fold.of(
            self.host_query().setting("resources", amounts).setting("group_policy", None)
        )

    def provider_params(self, pool: Pool) -> Params:
        """Ask for a list of the pool's providers. The unsuffixed group's keys span a whole tree."""
        first = pool.suffixes[0]
        return (
            self.query.groups()[first] if first else (("resources", format_amounts(pool.amounts)),)
        )

    def has_traits(self, pool: Pool, provider: str, fleet: Fleet) -> bool:
        first = pool.suffixes[0]
        traits = set(fleet.summaries[provider]["traits"])
        if not first:
            traits.update(fleet.summaries[fleet.root(provider)]["traits"])
        return meets_required(traits, self.query.values(f"required{first}"))

    def bare_offer(self, bases: list[Candidate]) -> Offer:
        """Return an offer whose providers are still to be found."""
        return Offer(self, bases, tuple(set() for _ in self.pools), not self.unfolded)

    def add_pool(self, offers: dict[str, Offer], index: int, reply: Reply) -> None:
        """Read the reply about one pool. The first pool's reply decides which hosts there are."""
        pool = self.pools[index]
        for host, candidates in by_host(reply).items():
            providers = [_provider_of(pool, candidate) for candidate in candidates]
            if not index:
                offers[host] = self.bare_offer(_bases(pool, candidates, providers))
            if host in offers:
                offers[host].providers[index].update(providers)

    def _without_devices(self, query: CandidateQuery) -> CandidateQuery:
        amounts = query.amounts("")
        of_host = {name: amount for name, amount in amounts.items() if name in HOST_CLASSES}
        if of_host == amounts:
            return query
        # The device may be what has the required traits. Its own query checks them.
        return query.setting("resources", format_amounts(of_host)).setting("required", None)


def _inseparable(query: CandidateQuery, amounts: Mapping[str, Mapping[str, int]]) -> set[str]:
    """Return the groups that are tied to others, or are not simply a device."""
    subtrees = [value.split(",") for value in query.values("same_subtree")]
    found = {suffix for subtree in subtrees if len(subtree) > 1 for suffix in subtree}
    found |= {s for s, some in amounts.items() if s and (not some or some.keys() & HOST_CLASSES)}
    if len(amounts[""]) > 1:
        found.add("")
    while True:  # A group that competes with those for a class joins them.
        classes = {name for suffix in found for name in amounts.get(suffix, ())}
        competing = {suffix for suffix, some in amounts.items() if some.keys() & classes}
        if competing <= found:
            return found
        found |= competing


def _provider_of(pool: Pool, candidate: Candidate) -> str:
    providers: list[str] = candidate["mappings"][pool.suffixes[0]]
    if len(providers) == 1:
        return providers[0]
    # The unsuffixed group lists the compute node too.
    [name] = pool.amounts
    return next(uuid for uuid in providers if name in candidate["allocations"][uuid]["resources"])


def _bases(pool: Pool, candidates: list[Candidate], providers: list[str]) -> list[Candidate]:
    """Return the distinct ways in which the candidates serve everything but the pool."""
    distinct = {
        frozenset(
            [(u, *share["resources"]) for u, share in found["allocations"].items() if u != own]
        ): found
        for found, own in zip(candidates, providers)
    }
    bases = []
    for candidate in distinct.values():
        amounts = [item for item in amounts_in(candidate) if item[1] not in pool.amounts]
        bases.append(candidate_of(amounts, {"": list({uuid: None for uuid, _, _ in amounts})}))
    return bases
