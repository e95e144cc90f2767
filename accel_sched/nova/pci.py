"""What Nova says of PCI devices and NUMA nodes: in a request, and in a host's state."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import nova.conf
import os_resource_classes as orc
from nova import objects
from nova.pci import stats, whitelist
from oslo_utils import units

from accel_sched.fleet import numa
from accel_sched.fleet.classes import pci_class
from accel_sched.fleet.fragmentation import Shape
from accel_sched.fleet.numa import Cell, Node
from accel_sched.fleet.sources.pci_tracker import PciPool, Report
from accel_sched.nova.request_spec import extra_specs, field
from accel_sched.request.groups import Group
from accel_sched.request.pci import PciRequest, tracked_groups

CONF = nova.conf.CONF

_Tags = Mapping[str, Any]
_USUAL_PAGE_KIB = 4


class PciReader:
    """Each request has its own."""

    def __init__(self, spec: Any, packs_by_node: bool) -> None:
        self._spec = spec
        self._reads_nodes = packs_by_node or bool(field(spec, "numa_topology"))
        self._reports: dict[str, Report] = {}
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
            )
            self.requests.append(request._replace(is_tracked=not any(map(request.owns, groups))))
            self._asked[request.id] = asked
        # Nova's filtering goes by these tags, so it is asked once about pools that agree in them.
        specs = (tags for asked in self._asked.values() for tags in asked.spec)
        self._keys = sorted({"dev_type", "remote_managed"}.union(*specs))
        self._serves: dict[Hashable, frozenset[str]] = {}
        # Each mix of products has the first host that had it.
        self._samples: dict[Hashable, str] = {}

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

    def report(self, host: Any) -> Report | None:
        """Return the host's first report, or None if that would add nothing to placement's."""
        pools = host.pci_stats.pools if host.pci_stats else ()
        if pools and host.uuid not in self._reports and self._adds_to_placement(host.uuid, pools):
            cells = host.numa_topology.cells if self._reads_nodes and host.numa_topology else ()
            self._reports[host.uuid] = Report(
                tuple([self._pool(number, tags) for number, tags in enumerate(pools)]),
                tuple([_node(cell, host) for cell in cells]),
            )
        return self._reports.get(host.uuid)

    def forget(self, host: str) -> None:
        """The host has been read again, so its next report is to be made afresh."""
        self._reports.pop(host, None)

    def _adds_to_placement(self, host: str, pools: Sequence[_Tags]) -> bool:
        """Where placement has all that a request needs, one host of each kind shows the roles."""
        if self.requests or self._reads_nodes or not all(tags.get("rp_uuid") for tags in pools):
            return True
        products = frozenset([(tags["vendor_id"], tags["product_id"]) for tags in pools])
        return self._samples.setdefault(products, host) == host

    def _pool(self, number: int, tags: _Tags) -> PciPool:
        kind = repr([tags.get(key) for key in self._keys]) if self._asked else None
        if kind not in self._serves:
            served = (id_ for id_, asked in self._asked.items() if _matches(tags, asked))
            self._serves[kind] = frozenset(served)
        return PciPool(
            tags.get("rp_uuid") or f"pool {number}",
            pci_class(tags["vendor_id"], tags["product_id"]),
            tags["count"],
            tags.get("address") or "",
            tags.get("numa_node"),
            bool(tags.get("physical_network")),
            self._serves[kind],
            # A tunnelled network's devices have a physical_network of null.
            "physical_network" in tags or "parent_ifname" in tags or tags.get("dev_type") == "vdpa",
            tags.get("dev_type") == "type-VF",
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
    tracker.pools = [{**pool, "count": 1}]
    alias = field(asked, "alias_name")
    request = objects.InstancePCIRequest(count=1, spec=_without_providers(asked), alias_name=alias)
    return bool(tracker.support_requests([request], None))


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
