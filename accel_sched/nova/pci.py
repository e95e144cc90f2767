"""What Nova says of PCI devices and NUMA nodes: in a request, and in a host's state."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import nova.conf
import os_resource_classes as orc
from nova.pci import stats, utils
from oslo_utils import strutils, units

from accel_sched.fleet import numa
from accel_sched.fleet.classes import pci_class
from accel_sched.fleet.fragmentation import Shape
from accel_sched.fleet.numa import Cell, Node
from accel_sched.fleet.sources.pci_tracker import PciPool, Report
from accel_sched.nova.request_spec import extra_specs, field, is_move
from accel_sched.request.groups import Group
from accel_sched.request.pci import PciRequest, tracked_groups

CONF = nova.conf.CONF

_Tags = Mapping[str, Any]
_USUAL_PAGE_KIB = 4
# Nova gives a device of these types only to a request that names the type.
_TYPES_ON_REQUEST = ("type-PF", "vdpa")


class PciReader:
    """Each request has its own."""

    def __init__(self, spec: Any, packs_by_node: bool) -> None:
        self._spec = spec
        self._reads_nodes = packs_by_node or bool(field(spec, "numa_topology"))
        self._reports: dict[str, Report] = {}
        groups = [group.requester_id or "" for group in field(spec, "requested_resources") or ()]
        self.requests: list[PciRequest] = []
        # Each request whose devices nova-compute may pick has Nova's own object, by its id.
        self._tracked: dict[str, Any] = {}
        for number, asked in enumerate(field(field(spec, "pci_requests"), "requests") or ()):
            request = PciRequest(
                field(asked, "request_id") or f"pci{number}",
                asked.count,
                field(asked, "numa_policy") or numa.LEGACY,
                is_port=not field(asked, "alias_name"),
            )
            self.requests.append(request._replace(is_tracked=not any(map(request.owns, groups))))
            if self.requests[-1].is_tracked or is_move(spec):
                self._tracked[request.id] = asked
        specs = (tags for asked in self._tracked.values() for tags in asked.spec)
        self._keys = sorted({"dev_type", "remote_managed"}.union(*specs))
        self._serves: dict[Hashable, frozenset[str]] = {}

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
                asked = self._tracked[request.id]
                yield from tracked_groups(request.id, asked.alias_name, asked.spec, request.devices)

    def report(self, host: Any) -> Report | None:
        """Return the host's first report, or None if that would add nothing to placement's."""
        pools = host.pci_stats.pools if host.pci_stats else ()
        needs_layout = self.requests or self._reads_nodes
        adds = pools if needs_layout else not all(tags.get("rp_uuid") for tags in pools)
        if adds and host.uuid not in self._reports:
            cells = host.numa_topology.cells if self._reads_nodes and host.numa_topology else ()
            self._reports[host.uuid] = Report(
                tuple([self._pool(number, tags) for number, tags in enumerate(pools)]),
                tuple([_node(cell, host) for cell in cells]),
            )
        return self._reports.get(host.uuid)

    def forget(self, host: str) -> None:
        """The host has been read again, so its next report is to be made afresh."""
        self._reports.pop(host, None)

    def _pool(self, number: int, tags: _Tags) -> PciPool:
        kind = repr([tags.get(key) for key in self._keys]) if self._tracked else None
        if kind not in self._serves:
            served = (id_ for id_, asked in self._tracked.items() if _matches(tags, asked.spec))
            self._serves[kind] = frozenset(served)
        return PciPool(
            tags.get("rp_uuid") or f"pool {number}",
            pci_class(tags["vendor_id"], tags["product_id"]),
            tags["count"],
            tags.get("address") or "",
            tags.get("numa_node"),
            bool(tags.get("physical_network")),
            self._serves[kind],
        )


def falls_back_to_vcpu() -> bool:
    """Say whether Nova also offers a pinned server the hosts that report no PCPU."""
    return not getattr(CONF.workarounds, "disable_fallback_pcpu_query", True)


def _matches(pool: _Tags, specs: list[_Tags]) -> bool:
    """This is what PciDeviceStats asks of a pool, in methods that are private to it."""
    ignored = stats.PciDeviceStats.ignored_spec_tags
    wanted = [{key: value for key, value in spec.items() if key not in ignored} for spec in specs]
    kind = pool.get("dev_type")
    if kind in _TYPES_ON_REQUEST and all(spec.get("dev_type") != kind for spec in specs):
        return False
    if _is_remote_managed(pool) and not any(map(_is_remote_managed, specs)):
        return False
    return bool(utils.pci_device_prop_match(pool, wanted))


def _is_remote_managed(tags: _Tags) -> bool:
    return bool(strutils.bool_from_string(tags.get("remote_managed")))


def _cell(cell: Any) -> Cell:
    pinned, shared = (len(field(cell, name) or ()) for name in ("pcpuset", "cpuset"))
    return Cell(cell.memory, pinned, shared, field(cell, "pagesize"))


def _node(cell: Any, host: Any) -> Node:
    kinds = sorted(field(cell, "mempages") or (), key=lambda pages: pages.size_kb)
    free_pages = tuple([(pages.size_kb, pages.free_kb // units.Ki) for pages in kinds])
    return Node(
        cell.id,
        field(cell, "socket"),
        int(cell.memory * (host.ram_allocation_ratio or 1)) - cell.memory_usage,
        len(field(cell, "pcpuset") or ()) - len(cell.pinned_cpus),
        int(len(cell.cpuset) * (host.cpu_allocation_ratio or 1)) - cell.cpu_usage,
        # Where a driver reports no pages, Nova goes by the node's own RAM in their place.
        free_pages or ((_USUAL_PAGE_KIB, cell.avail_memory),),
        kinds[0].total_kb // units.Ki if kinds else cell.memory,
        len(cell.cpuset),
    )
