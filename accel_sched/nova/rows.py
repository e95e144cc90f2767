"""Reading Nova's databases: the compute nodes, and the servers that hold allocations on them.

These read columns and not Nova's objects, which cost far more, and of which some write to the
database as they load.
"""

from __future__ import annotations

import datetime
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import nova.conf
import sqlalchemy as sa
from nova import objects
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as main_db
from nova.db.main import models
from oslo_utils import timeutils
from sqlalchemy import orm

from accel_sched.errors import ServiceError
from accel_sched.model.hosts import Report
from accel_sched.nova import cells, pci

# A row has the columns that its query names.
Row = Any

CONF = nova.conf.CONF

ENDED_MIGRATIONS = ("confirmed", "reverted", "error", "failed", "completed", "cancelled", "done")
# A device in another state has gone, or is the parent or a function of one that is taken.
USABLE_DEVICES = ("available", "claimed", "allocated")


class Node(NamedTuple):
    """What a compute node's row says."""

    uuid: str
    host: str
    name: str
    # These include the amounts that the host reserves. RAM is in MiB.
    used_cpus: int
    used_ram: int
    fails_builds: bool
    report: Report


def nodes(in_cell: Any, hosts: Collection[str] | None) -> list[Node]:
    """Read these compute nodes, or all. Like Nova, leave out one that has yet to report its use."""
    node = models.ComputeNode.__table__.c
    query = (
        sa.select(node.uuid, node.host, node.hypervisor_hostname, node.vcpus_used)
        .add_columns(node.memory_mb - node.free_ram_mb, node.stats, node.pci_stats)
        .add_columns(node.numa_topology, node.ram_allocation_ratio, node.cpu_allocation_ratio)
        .where(node.deleted == 0, node.free_disk_gb.is_not(None))
    )
    if hosts is not None:
        query = query.where(node.uuid.in_(list(hosts)))
    return [
        Node(uuid, host, name, cpus, ram or 0, _fails_builds(stats), pci.stored_report(*layout))
        for uuid, host, name, cpus, ram, stats, *layout in select(in_cell, query)
    ]


def _fails_builds(stats: str | None) -> bool:
    return bool(stats and "failed_builds" in stats and int(json.loads(stats)["failed_builds"]))


def computes_and_services(in_cell: Any, hosts: Collection[str]) -> tuple[Any, Any]:
    """Return Nova's own objects of these compute nodes, and their services by host."""
    computes = objects.ComputeNodeList.get_all_by_uuids(in_cell, hosts)
    return computes, services(in_cell, {compute.host for compute in computes})


def services(in_cell: Any, hosts: Collection[str]) -> dict[str, dict[str, Any]]:
    """Nova turns each service into a dictionary, which costs far less when made from columns."""
    service = models.Service.__table__.c
    columns = [service[field] for field in objects.Service.fields if field in service]
    query = sa.select(*columns).where(
        service.binary == "nova-compute",
        service.deleted == 0,
        service.host.in_(hosts),
    )
    return {row.host: _as_novas_fields(row._asdict()) for row in select(in_cell, query)}


def _as_novas_fields(service: Mapping[str, Any]) -> dict[str, Any]:
    """The database keeps times without their zone, and ``deleted`` as a number."""
    times = {
        name: value.replace(tzinfo=datetime.timezone.utc)
        for name, value in service.items()
        if isinstance(value, datetime.datetime)
    }
    return {**service, **times, "deleted": False}


class HostRows(NamedTuple):
    """A cell's rows about one compute node, and about the consumers that it has in placement."""

    # Deleted servers are here too. One that is being scheduled for its first boot is not yet.
    servers: Mapping[str, Row]
    # These are the unfinished migrations of those servers, and those that are consumers themselves.
    migrations: Sequence[Row]
    devices: Sequence[Row]
    node: Row
    # This is the cell's uuid.
    cell: str


def of_host(in_cell: Any, host: str, consumers: Collection[str]) -> HostRows | None:
    """Read in the reverse of nova-compute's order of saving, so that no server falls between.

    Return None if the compute node has been deleted.
    """
    server, migration = models.Instance, models.Migration
    extra, device, node = models.InstanceExtra, models.PciDevice, models.ComputeNode
    has_topology = extra.numa_topology.is_not(None).label("has_topology")
    is_node = node.uuid == host, node.deleted == 0
    servers = (
        sa.select(server.uuid, server.deleted, server.host, server.node, has_topology)
        .add_columns(server.vm_state, server.task_state)
        .outerjoin(extra, extra.instance_uuid == server.uuid)
        .where(server.uuid.in_(consumers))
    )
    migrations = (
        sa.select(migration.uuid, migration.instance_uuid, migration.new_instance_type_id)
        .add_columns(migration.dest_compute, has_topology)
        .outerjoin(extra, extra.instance_uuid == migration.instance_uuid)
        .where(migration.uuid.in_(consumers) | migration.instance_uuid.in_(consumers))
        .where(migration.deleted == 0, migration.status.not_in(ENDED_MIGRATIONS))
        .order_by(migration.id)
    )
    devices = (
        sa.select(device.address, device.parent_addr, device.dev_type)
        .add_columns(device.status, device.instance_uuid)
        .join(node, node.id == device.compute_node_id)
        .where(device.deleted == 0, *is_node)
    )
    own = sa.select(node.host, node.hypervisor_hostname, node.numa_topology, node.pci_stats)
    with main_db.get_context_manager(in_cell).reader.using(in_cell) as session:
        found = HostRows(
            {row.uuid: row for row in session.execute(servers)},
            session.execute(migrations).all(),
            session.execute(devices).all(),
            session.execute(own.where(*is_node)).first(),
            in_cell.cell_uuid,
        )
    return found if found.node else None


def built_ram(in_cell: Any, hosts: Collection[str]) -> dict[tuple[str, str], int]:
    """Return the MiB of the servers that have reached these hosts, by host and node name."""
    server = models.Instance
    query = (
        sa.select(server.host, server.node, sa.func.sum(server.memory_mb))
        .where(server.host.in_(hosts), server.deleted == 0)
        .group_by(server.host, server.node)
    )
    return {(host, node): int(ram or 0) for host, node, ram in select(in_cell, query)}


def request_specs(context: Any, servers: Collection[str]) -> dict[str, str]:
    """Return each server's request as JSON, the oldest first."""
    spec = api_models.RequestSpec
    query = sa.select(spec.instance_uuid, spec.spec).where(spec.instance_uuid.in_(servers))
    return dict(_ask_api(context, query.order_by(spec.id)))


def mappings(context: Any, servers: Collection[str]) -> list[Row]:
    """Return each server that the API knows, whether it has ended, and its cell if it has one."""
    # Without an alias, the subquery for cell0 would be taken to mean the joined row.
    mapping, cell = api_models.InstanceMapping, orm.aliased(api_models.CellMapping)
    query = sa.select(mapping.instance_uuid, _has_ended(), cell.uuid)
    query = query.outerjoin(cell, cell.id == mapping.cell_id)
    return _ask_api(context, query.where(mapping.instance_uuid.in_(servers)))


def members(context: Any, group: str) -> list[str]:
    """Return a server group's members that have not ended, first those that are in a cell."""
    member, mapping = api_models.InstanceGroupMember, api_models.InstanceMapping
    query = (
        sa.select(member.instance_uuid, _has_ended())
        .join(api_models.InstanceGroup, api_models.InstanceGroup.id == member.group_id)
        .outerjoin(mapping, mapping.instance_uuid == member.instance_uuid)
        .where(api_models.InstanceGroup.uuid == group)
        .order_by(mapping.cell_id.is_(None), member.id)
    )
    return [server for server, has_ended in _ask_api(context, query) if not has_ended]


def are_others_booting(context: Any, servers: Collection[str]) -> bool:
    """Say whether any other server is waiting for the scheduler's answer."""
    build = api_models.BuildRequest
    query = sa.select(build.id).where(
        build.instance_uuid.not_in(servers), build.created_at > _oldest_wait()
    )
    return bool(_ask_api(context, query.limit(1)))


def waiting_servers(context: Any) -> dict[str, str]:
    """Return each new server that awaits the scheduler's answer, with its project."""
    build = api_models.BuildRequest
    query = sa.select(build.instance_uuid, build.project_id)
    return dict(_ask_api(context, query.where(build.created_at > _oldest_wait())))


def hosts_by_cell(context: Any, hosts: Collection[str]) -> dict[str, frozenset[str]]:
    """Sort the names of hosts by the uuid of their cell. One that is in no cell runs no server."""
    host, cell = api_models.HostMapping, api_models.CellMapping
    query = sa.select(cell.uuid, host.host).join(cell, cell.id == host.cell_id)
    found: dict[str, list[str]] = {}
    for uuid, name in _ask_api(context, query.where(host.host.in_(hosts))):
        found.setdefault(uuid, []).append(name)
    return {uuid: frozenset(names) for uuid, names in found.items()}


def select(in_cell: Any, query: Any) -> list[Row]:
    with main_db.get_context_manager(in_cell).reader.using(in_cell) as session:
        return list(session.connection().execute(query))


def _has_ended() -> Any:
    """A server has ended if it was deleted, refused, or abandoned before it reached a cell."""
    mapping, cell = api_models.InstanceMapping, api_models.CellMapping
    cell0 = sa.select(cell.id).where(cell.uuid == objects.CellMapping.CELL0_UUID)
    is_abandoned = mapping.cell_id.is_(None) & (mapping.created_at < _oldest_wait())
    return mapping.queued_for_delete.is_(True) | mapping.cell_id.in_(cell0) | is_abandoned


def _oldest_wait() -> datetime.datetime:
    """A server that has awaited the scheduler since before this time has lost its conductor."""
    return timeutils.utcnow() - datetime.timedelta(seconds=CONF.long_rpc_timeout)


def _ask_api(context: Any, query: Any) -> list[Row]:
    try:
        with api_db.context_manager.reader.using(context) as session:
            return list(session.execute(query))
    except cells.DATABASE_ERRORS as error:
        raise ServiceError(f"Nova's API database: {cells.first_line(error)}") from None
