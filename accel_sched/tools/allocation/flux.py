"""What servers hold, as a Flux resource set: R, version 1 (Flux RFC 20 and 40).

Placement counts resources and does not number them, so every rank and id here is logical.
"""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from accel_sched.fleet import hostlist
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.tools.allocation.flux_graph import Graph, type_and_unit
from accel_sched.tools.allocation.holdings import Holding


def resource_set(holdings: Iterable[Holding], vocabulary: Vocabulary) -> dict[str, Any]:
    merged = _merged(holdings)
    hosts = {holding.lineage[0].name for holding in merged if not holding.is_shared}
    ranks = {name: rank for rank, name in enumerate(sorted(hosts, key=hostlist.natural_order))}
    return {
        "version": 1,
        "execution": _execution(merged, ranks, vocabulary),
        "scheduling": {"graph": Graph(merged, ranks, vocabulary).document},
    }


def _merged(holdings: Iterable[Holding]) -> list[Holding]:
    """One for each provider, however many servers share it."""
    merged = []
    ordered = sorted(holdings, key=Holding.tree_order)
    for _, group in itertools.groupby(ordered, lambda holding: holding.provider.uuid):
        amounts: collections.Counter[str] = collections.Counter()
        for holding in group:
            amounts.update(holding.amounts)
        merged.append(Holding(holding.lineage, amounts))
    return merged


def _execution(
    holdings: Sequence[Holding], ranks: dict[str, int], vocabulary: Vocabulary
) -> dict[str, Any]:
    counts: list[collections.Counter[str]] = [collections.Counter() for _ in ranks]
    properties = collections.defaultdict(set)
    for holding in holdings:
        if holding.is_shared:
            continue
        rank = ranks[holding.lineage[0].name]
        for name, amount in holding.amounts.items():
            kind, _ = type_and_unit(name, vocabulary)
            counts[rank][kind] += amount
            # R_lite has room for cores and GPUs only.
            if holding.is_accelerator(name, vocabulary) and kind != "gpu":
                for label in (kind, *holding.function_traits(vocabulary)):
                    properties[label].add(rank)
    alike = collections.defaultdict(list)
    for rank, count in enumerate(counts):
        alike[count["core"], count["gpu"]].append(rank)
    execution: dict[str, Any] = {
        "R_lite": [
            {"rank": hostlist.idset(members), "children": _children(*shape)}
            for shape, members in alike.items()
        ],
        "nodelist": [hostlist.compress(list(ranks))],
    }
    if properties:
        execution["properties"] = {p: hostlist.idset(properties[p]) for p in sorted(properties)}
    return execution


def _children(cores: int, gpus: int) -> dict[str, str]:
    children = {"core": hostlist.idset(range(cores))}
    return {**children, "gpu": hostlist.idset(range(gpus))} if gpus else children
