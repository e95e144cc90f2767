"""Which consumers of a host are on their way there, and what they asked for.

A server is on its way if it holds an allocation that the host has yet to report. nova-compute's
claim saves the server's host, then the compute node's row, and last the rows of the PCI devices,
and a reader can come between any two of those.
"""

from __future__ import annotations

import collections
import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import os_resource_classes as orc
from nova import exception, objects
from nova.compute import task_states, vm_states
from nova.objects import pci_device_pool
from nova.objects.base import NovaObject
from nova.pci import request as pci_request
from nova.virt import hardware

from accel_sched.clients.placement import PlacementClient
from accel_sched.model.groups import alias_counts
from accel_sched.nova import pci, rows
from accel_sched.nova.projection import Arrival
from accel_sched.nova.request_spec import field
from accel_sched.nova.rows import HostRows, Row

# A ledger has each consumer of one compute node, with its amounts by resource class.
Ledger = Mapping[str, Mapping[str, int]]


class Tenant(NamedTuple):
    """A live server that holds an allocation on the host, and how far it has come."""

    # Its scheduler has answered, so it will not give its claim back.
    is_decided: bool
    # nova-compute has begun its own claim.
    is_claimed: bool = False
    # The compute node's row surely counts it.
    is_reported: bool = False
    # A resize has this flavor, which the stored request gets only after the scheduler's answer.
    flavor_id: int | None = None


_REPORTED = Tenant(is_decided=True, is_claimed=True, is_reported=True)


def tenants(
    context: Any, ledger: Ledger, cell_rows: HostRows, placement: PlacementClient
) -> dict[str, Tenant]:
    """Leave out the allocations that have leaked, and those that a migration holds for a source."""
    moves = {move.instance_uuid: move for move in cell_rows.migrations}
    with_devices = {device.instance_uuid for device in cell_rows.devices}
    found = {}
    # A node that shares its disk has consumers that run on other hosts.
    guests = {consumer for consumer, amounts in ledger.items() if orc.MEMORY_MB in amounts}
    for server in guests - {move.uuid for move in cell_rows.migrations}:
        row, move = cell_rows.servers.get(server), moves.get(server)
        # A resize may stay on its host, where the server's old devices say nothing of the new.
        stays = bool(row and move and move.uuid in ledger and _is_on(cell_rows.node, row))
        if stays and move and row and row.task_state == task_states.RESIZE_PREP:
            found[server] = Tenant(is_decided=False, flavor_id=move.new_instance_type_id)
        elif tenant := _tenant(cell_rows.node, row, move) if row else Tenant(is_decided=False):
            found[server] = _REPORTED if server in with_devices else tenant
    unseen = found.keys() - cell_rows.servers.keys() - with_devices
    gone = _gone(context, unseen, cell_rows.cell, placement) if unseen else set()
    return {server: tenant for server, tenant in found.items() if server not in gone}


def _gone(context: Any, servers: set[str], cell: str, placement: PlacementClient) -> set[str]:
    """Of these servers, which the host's cell does not know, return those that will not come."""
    gone = set()
    for server, has_ended, own_cell in rows.mappings(context, servers):
        held = {} if has_ended or own_cell in (None, cell) else placement.allocations(server)
        # A server that is resized into this cell has left its old host's share to the migration.
        if has_ended or sum(orc.MEMORY_MB in amounts for amounts in held.values()) > 1:
            gone.add(server)
    return gone


def _tenant(node: Row, server: Row, move: Row | None) -> Tenant | None:
    is_booting = server.vm_state == vm_states.BUILDING
    is_unshelving = server.vm_state == vm_states.SHELVED_OFFLOADED and server.task_state
    if server.deleted:
        return None
    if _is_on(node, server):
        return Tenant(True, is_claimed=True) if is_booting or is_unshelving else _REPORTED
    if is_booting or is_unshelving:
        return Tenant(is_decided=is_booting or server.task_state == task_states.SPAWNING)
    if move and server.task_state:
        is_claimed = move.dest_compute == node.host
        return Tenant(is_claimed, is_claimed, flavor_id=move.new_instance_type_id)
    return None


def _is_on(node: Row, server: Row) -> bool:
    return (server.host, server.node) == (node.host, node.hypervisor_hostname)


def reported(cell_rows: HostRows, ledger: Ledger) -> tuple[Any, list[dict[str, Any]]]:
    """Return the compute node's NUMA topology and its PCI pools.

    A live migration takes its devices without saving the node, so the pools can show them as free.
    """
    topology = cell_rows.node.numa_topology
    listed = pci_device_pool.from_pci_stats(cell_rows.node.pci_stats)
    # This is the order in which Nova takes from them.
    pools = sorted((pool.to_dict() for pool in listed), key=len)
    free = collections.Counter(_pool_of(row) for row in cell_rows.devices if _is_free(row))
    held = {_pool_of(row) for row in cell_rows.devices if row.instance_uuid in ledger}
    for pool in pools:
        if (key := (pool.get("address"), pool.get("dev_type"))) in held:
            pool["count"] = min(pool["count"], free[key])
    return objects.NUMATopology.obj_from_db_obj(topology) if topology else None, pools


def on_their_way(
    context: Any,
    ledger: Ledger,
    cell_rows: HostRows,
    live: Mapping[str, Tenant],
    reported_now: tuple[Any, Sequence[Mapping[str, Any]]],
    known_requests: Sequence[Any],
) -> Iterator[Arrival]:
    """Yield the servers that have yet to take PCI devices or NUMA nodes, the oldest first.

    ``known_requests`` are PCI requests that show what their aliases stand for.
    """
    unsure = {server for server, tenant in live.items() if not tenant.is_reported}
    specs = rows.request_specs(context, unsure) if unsure else {}
    asking = [
        _as_asked(context, server, live[server], text, known_requests)
        for server, text in specs.items()
    ]
    # A host that has begun a server's claim may or may not have saved the node's row yet. It has if
    # the row shows more devices taken than the devices' own rows do. It has not if the row shows
    # less RAM used on NUMA nodes than the servers that are seated there hold.
    topology, pools = reported_now
    devices_ahead = sum(map(_is_free, cell_rows.devices)) - sum(pool["count"] for pool in pools)
    seated = {row.uuid for row in cell_rows.migrations if row.has_topology and row.uuid in ledger}
    seated |= {
        s
        for s in live.keys() - unsure
        if s in cell_rows.servers and cell_rows.servers[s].has_topology
    }
    seated |= {asked.server for asked in asking if asked.topology and live[asked.server].is_claimed}
    ram_behind = sum(ledger[server].get(orc.MEMORY_MB, 0) for server in seated)
    ram_behind -= sum(node.memory_usage for node in topology.cells) if topology else ram_behind
    for arrival in asking:
        if live[arrival.server].is_claimed:
            devices = sum(request.count for request in arrival.pci_requests)
            if 0 < devices <= devices_ahead:
                devices_ahead -= devices
                continue
            ram = ledger[arrival.server].get(orc.MEMORY_MB, 0)
            if arrival.topology and ram <= ram_behind:
                ram_behind -= ram
            else:
                arrival = arrival._replace(topology=None)
        if arrival.topology or arrival.pci_requests:
            yield arrival


def _as_asked(
    context: Any, server: str, tenant: Tenant, text: str, known_requests: Sequence[Any]
) -> Arrival:
    stored = json.loads(text)["nova_object.data"]

    def part(name: str) -> Any:
        return NovaObject.obj_from_primitive(stored[name]) if stored.get(name) else None

    topology, requests = part("numa_topology"), pci.requests_of(part("pci_requests"))
    if tenant.flavor_id not in (None, stored["flavor"]["nova_object.data"].get("id")):
        with contextlib.suppress(exception.FlavorNotFound):
            flavor = objects.Flavor.get_by_id(context, tenant.flavor_id)
            topology = hardware.numa_get_constraints(flavor, part("image"))
            ports = [request for request in requests if not field(request, "alias_name")]
            requests = [*_alias_requests(flavor, [*requests, *known_requests]), *ports]
    return Arrival(server, topology, requests, is_decided=tenant.is_decided)


def _alias_requests(flavor: Any, known_requests: Sequence[Any]) -> list[Any]:
    """Nova needs its aliases only in the API and on the computes, so a scheduler may have none."""
    with contextlib.suppress(exception.NovaException):
        return list(pci_request.get_pci_requests_from_flavor(flavor).requests)
    known = {field(request, "alias_name"): request for request in known_requests}
    requests = []
    for name, count in alias_counts(flavor.extra_specs):
        if name in known:
            requests.append(known[name].obj_clone())
            requests[-1].count = count
    return requests


def _is_free(device: Row) -> bool:
    return bool(device.status == objects.fields.PciDeviceStatus.AVAILABLE)


def _pool_of(device: Row) -> tuple[str, str]:
    return device.parent_addr or device.address, device.dev_type
