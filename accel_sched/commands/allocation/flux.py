"""What servers hold, as a Flux resource set: R, version 1 (Flux RFC 20 and 40).

Placement counts resources and does not number them, so every rank and id here is logical.
"""

from __future__ import annotations

import collections
import itertools
import urllib.parse
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import os_resource_classes as orc

from accel_sched import hostlist
from accel_sched.commands.allocation.holdings import Holding
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.classes import ACCELERATOR_PREFIX, is_memory

# Flux's type and unit for a resource class. Nova's MB and GB are powers of two.
_TYPES = {
    orc.VCPU: ("core", ""),
    orc.PCPU: ("core", ""),
    orc.MEMORY_MB: ("memory", "MiB"),
    orc.DISK_GB: ("storage", "GiB"),
    orc.PGPU: ("gpu", ""),
    orc.VGPU: ("gpu", ""),
}
# R_lite gives these by id, so each is a vertex. Of any other type, one vertex is a pool.
_NUMBERED = ("core", "gpu")
_SUBSYSTEM = "containment"
_CLUSTER_UUID = "6f1d3c52-0b7e-4a59-9c84-2e5a7d10b3f6"
_NO_RANK = -1

# A vertex's metadata.
_Vertex = dict[str, Any]


def resource_set(holdings: Iterable[Holding], vocabulary: Vocabulary) -> dict[str, Any]:
    merged = _merged(holdings)
    hosts = {holding.lineage[0].name for holding in merged if not holding.is_shared}
    ranks = {name: rank for rank, name in enumerate(sorted(hosts, key=hostlist.natural_order))}
    return {
        "version": 1,
        "execution": _execution(merged, ranks, vocabulary),
        "scheduling": {"graph": _Graph(merged, ranks, vocabulary).document},
    }


def _merged(holdings: Iterable[Holding]) -> list[Holding]:
    """Return one holding for each provider, however many servers share it."""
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
            kind, _ = _type_and_unit(name, vocabulary)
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


def _type_and_unit(resource_class: str, vocabulary: Vocabulary) -> tuple[str, str]:
    if resource_class in vocabulary.classes.fpgas:
        return "fpga", ""
    if is_memory(resource_class):
        return "device_memory", "MiB"
    own_name = resource_class.removeprefix(ACCELERATOR_PREFIX).lower()
    return _TYPES.get(resource_class, (own_name, ""))


class _Graph:
    """Fluxion needs a single root. Under it are the providers, and under each what is held."""

    def __init__(
        self, holdings: Sequence[Holding], ranks: Mapping[str, int], vocabulary: Vocabulary
    ) -> None:
        """``ranks``: by the host's name."""
        self.document: dict[str, list[Any]] = {"nodes": [], "edges": []}
        self._vocabulary = vocabulary
        self._counts: collections.Counter[tuple[int, str]] = collections.Counter()
        cluster = self._add(None, "cluster", _CLUSTER_UUID, _NO_RANK)
        types = _provider_types(holdings, vocabulary)
        vertices: dict[str, _Vertex] = {}
        for holding in holdings:
            rank = ranks.get(holding.lineage[0].name, _NO_RANK)
            parent = cluster
            for provider in holding.lineage:
                if provider.uuid not in vertices:
                    kind = types.get(provider.uuid, "provider")
                    vertices[provider.uuid] = self._add(
                        parent, kind, provider.uuid, rank, provider.name
                    )
                parent = vertices[provider.uuid]
            self._add_resources(parent, holding)

    def _add_resources(self, provider: _Vertex, holding: Holding) -> None:
        namespace = uuid.UUID(provider["uuid"])
        for name, amount in sorted(holding.amounts.items()):
            kind, unit = _type_and_unit(name, self._vocabulary)
            labels: Iterable[str] = ()
            if kind == "fpga":
                labels = holding.function_traits(self._vocabulary)
            for index, size in enumerate([1] * amount if kind in _NUMBERED else [amount]):
                own_uuid = str(uuid.uuid5(namespace, f"{name}/{index}" if index else name))
                vertex = self._add(provider, kind, own_uuid, provider["rank"])
                vertex.update(size=size, unit=unit, properties=dict.fromkeys(labels, ""))

    def _add(
        self, parent: _Vertex | None, kind: str, own_uuid: str, rank: int, name: str = ""
    ) -> _Vertex:
        # Cores and GPUs count from 0 on each host, as in R_lite.
        scope = rank if kind in _NUMBERED else _NO_RANK, kind
        number = self._counts[scope]
        self._counts[scope] += 1
        name = name or f"{kind}{number}"
        above = parent["paths"][_SUBSYSTEM] if parent else ""
        vertex: _Vertex = {
            "type": kind,
            "uuid": own_uuid,
            "basename": kind,
            "name": name,
            "id": number,
            "uniq_id": len(self.document["nodes"]),
            "rank": rank,
            "exclusive": False,
            "properties": {},
            "size": 1,
            "unit": "",
            "paths": {_SUBSYSTEM: f"{above}/{urllib.parse.quote(name, safe=':')}"},
        }
        self.document["nodes"].append({"id": str(vertex["uniq_id"]), "metadata": vertex})
        if parent:
            ends = {"source": str(parent["uniq_id"]), "target": str(vertex["uniq_id"])}
            relation = {"subsystem": _SUBSYSTEM, "relationship": "contains"}
            self.document["edges"].append({**ends, "metadata": relation})
        return vertex


def _provider_types(holdings: Sequence[Holding], vocabulary: Vocabulary) -> dict[str, str]:
    types: dict[str, str] = {}
    for holding in holdings:
        card, region = holding.card_and_region(vocabulary)
        node = None if holding.is_shared else holding.lineage[0]
        kinds = (node, "node"), (card, "card"), (region, "region")
        types.update((provider.uuid, kind) for provider, kind in kinds if provider)
    return types
