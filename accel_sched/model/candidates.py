"""Placement's allocation candidates. They keep its JSON form, because Nova hands them back."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import os_traits

Candidate = dict[str, Any]
Summary = Mapping[str, Any]
Summaries = Mapping[str, Summary]
# For each provider's uuid, the amounts by resource class.
Allocations = Mapping[str, Mapping[str, int]]


class Reply(NamedTuple):
    candidates: list[Candidate]
    summaries: Summaries


def amounts_in(candidate: Candidate) -> Iterator[tuple[str, str, int]]:
    """Yield each provider, resource class and amount."""
    for uuid, allocation in candidate["allocations"].items():
        for name, amount in allocation["resources"].items():
            yield uuid, name, amount


def candidate_of(
    amounts: Iterable[tuple[str, str, int]], mappings: Mapping[str, list[str]]
) -> Candidate:
    allocations: dict[str, dict[str, dict[str, int]]] = {}
    for uuid, name, amount in amounts:
        resources = allocations.setdefault(uuid, {"resources": {}})["resources"]
        resources[name] = resources.get(name, 0) + amount
    return {"allocations": allocations, "mappings": dict(mappings)}


def identity(candidate: Candidate) -> Hashable:
    """Return a value that is equal for the same candidate in two replies."""
    mappings = frozenset(
        (suffix, *sorted(uuids)) for suffix, uuids in candidate["mappings"].items()
    )
    return frozenset(amounts_in(candidate)), mappings


def free_of(resource: Summary | None) -> int:
    """Nothing is free of a class that is missing, or that was drained below its use."""
    return max(resource["capacity"] - resource["used"], 0) if resource else 0


def with_use(summaries: Summaries, held: Allocations, sign: int = 1) -> dict[str, Summary]:
    """Return the summaries with these amounts taken, or with a ``sign`` of -1 given back."""
    after = dict(summaries)
    for provider in held.keys() & summaries.keys():
        resources = {
            name: {**own, "used": max(own["used"] + sign * held[provider].get(name, 0), 0)}
            for name, own in summaries[provider]["resources"].items()
        }
        after[provider] = {**summaries[provider], "resources": resources}
    return after


def by_root(summaries: Summaries) -> dict[str, dict[str, Summary]]:
    """Sort providers into their trees, each under the uuid of its root."""
    trees: dict[str, dict[str, Summary]] = {}
    for provider, summary in summaries.items():
        trees.setdefault(summary["root_provider_uuid"], {})[provider] = summary
    return trees


def by_host(reply: Reply) -> dict[str, list[Candidate]]:
    summaries = reply.summaries
    all_roots = {
        uuid for uuid, summary in summaries.items() if summary["parent_provider_uuid"] is None
    }
    found: dict[str, list[Candidate]] = {}
    for candidate in reply.candidates:
        roots = all_roots.intersection(candidate["allocations"])
        if len(roots) > 1:
            # Shared storage is the root of a tree too. A compute node may also share its own.
            sharing = os_traits.MISC_SHARES_VIA_AGGREGATE
            roots = {uuid for uuid in roots if sharing not in summaries[uuid]["traits"]} or roots
        for uuid in roots:
            found.setdefault(uuid, []).append(candidate)
    return found
