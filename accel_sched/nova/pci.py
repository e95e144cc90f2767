"""What Nova says of PCI devices and NUMA nodes: in a request, and of a host."""

from __future__ import annotations

import functools
import json
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import cachetools
import nova.conf
import os_resource_classes as orc
from nova import objects
from nova.pci import stats, whitelist
from oslo_utils import units

from accel_sched.model import numa
from accel_sched.model.classes import pci_class
from accel_sched.model.fragmentation import Shape
from accel_sched.model.groups import Group
from accel_sched.model.hosts import PciPool, Report
from accel_sched.model.numa import Cell, Node
from accel_sched.model.request import PciRequest
from accel_sched.nova.request_spec import extra_specs, field
from accel_sched.pci.tracker import tracked_groups

CONF = nova.conf.CONF

_Tags = Mapping[str, Any]
F = TypeVar("F", bound=Callable[..., Any])
_USUAL_PAGE_KIB = 4
# These tell a pool from others of its kind. No alias and no port can ask for them.
_OWN_FIELDS = frozenset({"address", "count", "devices", "numa_node", "rp_uuid"})
_NOTHING = Report()
# A worker keeps about 10 MiB of each at most, with the text that it made them of.
MAX_KNOWN_POOLS = 16_384
MAX_KNOWN_NODES = 4096


class PciReader:
    """One request's PCI devices and NUMA cells, as Nova's RequestSpec has them."""

    def __init__(self, spec: Any) -> None:
        self._spec = spec
        groups = [group.requester_id or "" for group in field(spec, "requested_resources") or ()]
        self.requests: list[PciRequest] = []
        # Each request's id has Nova's own object.
        self._asked: dict[str, Any] = {}
        for number, asked in enumerate(field(field(spec, "pci_requests"), "requests") or ()):
            request = PciRequest(
                field(asked, "request_id") or f"pci{number}",
                asked.count,
                field(asked, "numa_policy") or numa.LEGACY,
                is_port=not field(asked, "alias_name"),
                alias=field(asked, "alias_name") or "",
            )
            self.requests.append(request._replace(is_tracked=not any(map(request.owns, groups))))
            self._asked[request.id] = asked
        # Nova's filtering goes by these tags, so it is asked once about pools that agree in them.
        specs = (tags for asked in self._asked.values() for tags in asked.spec)
        self._keys = sorted({"dev_type", "remote_managed"}.union(*specs))
        self._by_keys: dict[str, frozenset[str]] = {}
        self._by_tags: dict[Hashable, frozenset[str]] = {}

    def shape(self) -> Shape:
        spec = self._spec
        topology = field(spec, "numa_topology")
        cells = [_cell(cell) for cell in field(topology, "cells") or ()]
        if cells and topology.emulator_threads_isolated:
            cells[0] = cells[0]._replace(pinned_cpus=cells[0].pinned_cpus + 1)
        policies = {request.numa_policy for request in self.requests if not request.is_port}
        is_bound = bool(cells and policies & {numa.REQUIRED, numa.LEGACY})
        pinned = sum(cell.pinned_cpus for cell in cells)
        shared = sum(cell.shared_cpus for cell in cells) if pinned else spec.vcpus
        # Nova does not ask again for a mixed server, nor for a flavor that names PCPU itself.
        is_dedicated = not shared and f"resources:{orc.PCPU}" not in extra_specs(spec)
        fallback = spec.vcpus if is_dedicated and falls_back_to_vcpu() else 0
        return Shape(spec.memory_mb, shared, (), tuple(cells), is_bound, pinned, fallback)

    def tracked_groups(self) -> Iterator[Group]:
        """Yield the groups that Nova would make of the aliases with PCI in placement."""
        for request in self.requests:
            if request.is_tracked and not request.is_port:
                asked = self._asked[request.id]
                yield from tracked_groups(request.id, asked.alias_name, asked.spec, request.devices)

    def serves(self, pool: PciPool) -> frozenset[str]:
        """Return the ids of the requests to which Nova would give a device of the pool."""
        if (served := self._by_tags.get(pool.tags)) is None:
            tags = dict(pool.tags)
            kind = repr([tags.get(key) for key in self._keys])
            if kind not in self._by_keys:
                matching = (id_ for id_, asked in self._asked.items() if _matches(tags, asked))
                self._by_keys[kind] = frozenset(matching)
            served = self._by_tags[pool.tags] = self._by_keys[kind]
        return served


def stored_report(
    pci_stats: str | None, topology: str | None, ram_ratio: float | None, cpu_ratio: float | None
) -> Report:
    """Read the columns of a compute node's row. Nova's objects of them cost seventy times more."""
    pools = _stored_pools(pci_stats) if pci_stats else ()
    if not topology:
        return Report(pools) if pools else _NOTHING
    ram_ratio = ram_ratio or CONF.ram_allocation_ratio or CONF.initial_ram_allocation_ratio
    cpu_ratio = cpu_ratio or CONF.cpu_allocation_ratio or CONF.initial_cpu_allocation_ratio
    return Report(pools, _stored_nodes(topology, ram_ratio, cpu_ratio))


def idle_report(pools: Sequence[_Tags], topology: str | None, *ratios: float | None) -> Report:
    """Return what a host would report with these pools, and with no server on its NUMA nodes."""
    idle = topology and json.dumps(without_usage(json.loads(topology)))
    return stored_report(None, idle, *ratios)._replace(pools=_pools(pools))


def without_usage(topology: Any) -> Any:
    """Take every server off the NUMA nodes of a topology, which is in Nova's stored form."""
    for cell in map(fields_of, fields_of(topology).get("cells", ())):
        cell.update(memory_usage=0, cpu_usage=0, pinned_cpus=[])
        for pages in map(fields_of, cell.get("mempages") or ()):
            pages["used"] = 0
    return topology


def as_novas_pool(pool: PciPool) -> dict[str, Any]:
    """The pool's name must be its provider's uuid, or empty."""
    own = {"address": pool.address, "count": pool.free, "numa_node": pool.node}
    return {**dict(pool.tags), **own, **({"rp_uuid": pool.name} if pool.name else {})}


def report_of(host: Any) -> Report:
    """Read a host state of Nova's, which may show more servers than the host's row does."""
    topology = host.numa_topology.obj_to_primitive() if host.numa_topology else {}
    return Report(
        _pools(host.pci_stats.pools if host.pci_stats else ()),
        _nodes(topology, host.ram_allocation_ratio or 1, host.cpu_allocation_ratio or 1),
    )


def _remembered(most: int) -> Callable[[F], F]:
    """Keep what a worker has made of a column's text, up to this many pools or nodes in all."""
    cache: Any = cachetools.LRUCache(most, getsizeof=lambda parts: len(parts) + 1)
    return cast(Callable[[F], F], cachetools.cached(cache, lock=threading.Lock()))


@_remembered(MAX_KNOWN_POOLS)
def _stored_pools(text: str) -> tuple[PciPool, ...]:
    listed = fields_of(json.loads(text)).get("objects", ())
    pools = [{**fields.pop("tags", {}), **fields} for fields in map(fields_of, listed)]
    return _pools(sorted(pools, key=len))  # This is the order in which Nova takes from them.


@_remembered(MAX_KNOWN_NODES)
def _stored_nodes(text: str, ram_ratio: float, cpu_ratio: float) -> tuple[Node, ...]:
    return _nodes(json.loads(text), ram_ratio, cpu_ratio)


def fields_of(primitive: Any) -> dict[str, Any]:
    """Return the fields of one of Nova's objects as it is stored."""
    return primitive.get("nova_object.data", {}) if isinstance(primitive, dict) else {}


def _pools(pools: Sequence[_Tags]) -> tuple[PciPool, ...]:
    found = []
    for number, pool in enumerate(pools):
        kind = _kind(tuple([item for item in pool.items() if item[0] not in _OWN_FIELDS]))
        name, address = pool.get("rp_uuid") or f"pool {number}", pool.get("address") or ""
        found.append(
            PciPool(name, kind[1], pool["count"], address, pool.get("numa_node"), *kind[5:])
        )
    return tuple(found)


@functools.lru_cache(1024)
def _kind(items: tuple[tuple[str, Any], ...]) -> PciPool:
    """Return what all pools with these tags have in common."""
    tags = dict(items)
    # A tunnelled network's devices have a physical_network of null.
    is_nic = "physical_network" in tags or "parent_ifname" in tags or tags.get("dev_type") == "vdpa"
    return PciPool(
        "",
        pci_class(tags["vendor_id"], tags["product_id"]),
        0,
        has_physical_network=bool(tags.get("physical_network")),
        tags=frozenset(items),
        is_nic=is_nic,
        is_virtual=tags.get("dev_type") == "type-VF",
    )


def falls_back_to_vcpu() -> bool:
    """Say whether Nova also offers a pinned server the hosts that report no PCPU."""
    return not getattr(CONF.workarounds, "disable_fallback_pcpu_query", True)


def requests_of(pci_requests: Any) -> list[Any]:
    """Return copies of the requests in Nova's InstancePCIRequests, which any host could serve."""
    copies = [asked.obj_clone() for asked in field(pci_requests, "requests") or ()]
    for request in copies:
        request.spec = _without_providers(request)
    return copies


def _without_providers(asked: Any) -> list[_Tags]:
    """A server that moves still names the providers that it has on its old host."""
    return [{key: value for key, value in tags.items() if key != "rp_uuids"} for tags in asked.spec]


def _matches(pool: _Tags, asked: Any) -> bool:
    """Ask Nova whether it would give the request a device of this pool, on any NUMA node."""
    tracker = stats.PciDeviceStats(None, dev_filter=whitelist.Whitelist())
    tracker.pools = [{**pool, "count": 1, "numa_node": None}]
    alias = field(asked, "alias_name")
    request = objects.InstancePCIRequest(count=1, spec=_without_providers(asked), alias_name=alias)
    return bool(tracker.support_requests([request], None))


def _cell(cell: Any) -> Cell:
    pinned, shared = (len(field(cell, name) or ()) for name in ("pcpuset", "cpuset"))
    return Cell(cell.memory, pinned, shared, field(cell, "pagesize"))


def _nodes(topology: Any, ram_ratio: float, cpu_ratio: float) -> tuple[Node, ...]:
    cells = map(fields_of, fields_of(topology).get("cells", ()))
    return tuple([_node(cell, ram_ratio, cpu_ratio) for cell in cells])


def _node(cell: Mapping[str, Any], ram_ratio: float, cpu_ratio: float) -> Node:
    kinds = sorted(map(fields_of, cell.get("mempages") or ()), key=lambda pages: pages["size_kb"])
    free_pages = [
        (size := p["size_kb"], (p["total"] - p["used"] - p.get("reserved", 0)) * size // units.Ki)
        for p in kinds
    ]
    ram, used_ram, shared = cell["memory"], cell.get("memory_usage", 0), len(cell["cpuset"])
    return Node(
        cell["id"],
        cell.get("socket"),
        int(ram * ram_ratio) - used_ram,
        len(cell.get("pcpuset") or ()) - len(cell.get("pinned_cpus") or ()),
        int(shared * cpu_ratio) - cell.get("cpu_usage", 0),
        # Where a driver reports no pages, Nova goes by the node's own RAM in their place.
        tuple(free_pages) or ((_USUAL_PAGE_KIB, ram - used_ram),),
        kinds[0]["total"] * kinds[0]["size_kb"] // units.Ki if kinds else ram,
        shared,
    )
