"""What servers hold, as a Flux resource set: R, version 1 (Flux RFC 20 and 40).

Placement counts resources and does not number them, so every rank and id here is logical.
"""

import collections
import itertools
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import os_resource_classes as orc

from accel_sched.model import hostlist
from accel_sched.model.resource_provider import Provider
from accel_sched.model.vocabulary import ACCELERATOR_PREFIX, Vocabulary, is_memory
from accel_sched.tools.allocation.holdings import Holding

# Flux's type and unit for a resource class. Nova's MB and GB are powers of two.
_POOLS = {
    orc.VCPU: ("core", ""),
    orc.PCPU: ("core", ""),
    orc.MEMORY_MB: ("memory", "MiB"),
    orc.DISK_GB: ("storage", "GiB"),
    orc.PGPU: ("gpu", ""),
    orc.VGPU: ("gpu", ""),
}


def resource_set(holdings: Iterable[Holding], vocabulary: Vocabulary) -> dict[str, Any]:
    merged = _merged(holdings)
    hosts = {holding.lineage[0].name for holding in merged if not holding.is_shared}
    ranks = {name: rank for rank, name in enumerate(sorted(hosts, key=hostlist.natural_order))}
    return {
        "version": 1,
        "execution": _execution(merged, ranks, vocabulary),
        "scheduling": {"graph": _Graph(merged, vocabulary).document},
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
            kind, _ = _pool(name, vocabulary)
            counts[rank][kind] += amount
            # R_lite has room for cores and GPUs only.
            if vocabulary.is_accelerator(name) and kind != "gpu":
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


class _Graph:
    """A vertex for each provider, and under it one for each resource class that is held."""

    def __init__(self, holdings: Sequence[Holding], vocabulary: Vocabulary) -> None:
        self.document: dict[str, list[Any]] = {"nodes": [], "edges": []}
        self._vertices: dict[str, str] = {}
        self._ids: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
        types: dict[str, str] = {}
        for holding in holdings:
            card, region = holding.card_and_region(vocabulary)
            node = None if holding.is_shared else holding.lineage[0]
            kinds = (node, "node"), (card, "card"), (region, "region")
            types.update((provider.uuid, kind) for provider, kind in kinds if provider)
        for holding in holdings:
            for provider in holding.lineage:
                if provider.uuid not in self._vertices:
                    self._add(provider, types.get(provider.uuid, "provider"))
            self._add_pools(holding, vocabulary)

    def _add_pools(self, holding: Holding, vocabulary: Vocabulary) -> None:
        provider = holding.provider
        for name, amount in sorted(holding.amounts.items()):
            kind, unit = _pool(name, vocabulary)
            pool_uuid = str(uuid.uuid5(uuid.UUID(provider.uuid), name))
            pool = Provider(pool_uuid, name, provider.uuid, provider.root)
            labels = holding.function_traits(vocabulary) if kind == "fpga" else []
            self._add(pool, kind, amount, unit, labels)

    def _add(
        self,
        provider: Provider,
        kind: str,
        size: int = 1,
        unit: str = "",
        labels: Iterable[str] = (),
    ) -> None:
        vertex = self._vertices[provider.uuid] = str(len(self._vertices))
        metadata = {
            "type": kind,
            "uuid": provider.uuid,
            "basename": kind,
            "name": provider.name,
            "id": next(self._ids[kind]),
            "properties": dict.fromkeys(labels, ""),
            "size": size,
            "unit": unit,
        }
        self.document["nodes"].append({"id": vertex, "metadata": metadata})
        if provider.parent:
            relation = {"subsystem": "containment", "relationship": "contains"}
            edge = {
                "source": self._vertices[provider.parent],
                "target": vertex,
                "metadata": relation,
            }
            self.document["edges"].append(edge)


def _pool(resource_class: str, vocabulary: Vocabulary) -> tuple[str, str]:
    if resource_class in vocabulary.fpga_classes:
        return "fpga", ""
    if is_memory(resource_class):
        return "device_memory", "MiB"
    own_name = resource_class.removeprefix(ACCELERATOR_PREFIX).lower()
    return _POOLS.get(resource_class, (own_name, ""))
