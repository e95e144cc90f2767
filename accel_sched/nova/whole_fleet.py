"""Reading every compute node of a cell as it is and as it would be idle, to explain a refusal."""

from __future__ import annotations

import collections
from typing import Any

import os_resource_classes as orc
import sqlalchemy as sa
from nova import servicegroup
from nova.db.main import models

from accel_sched.model.hosts import ComputeNode, Report
from accel_sched.nova import pci, rows

# The tracker has let go of a device in one of these states.
_GONE = ("removed", "deleted")
_DEVICE = models.PciDevice.__table__.c
# The tracker has one pool for each card, and placement has one provider.
CARD = sa.case((_DEVICE.dev_type == "type-VF", _DEVICE.parent_addr), else_=_DEVICE.address)


def compute_nodes(in_cell: Any, with_numa: bool = True) -> dict[str, ComputeNode]:
    """The NUMA nodes of an idle host take time to work out, so they can be left out."""
    nodes, installed = rows.nodes(in_cell, None), _installed_pools(in_cell)
    services = rows.services(in_cell, {node.host for node in nodes})
    is_up = servicegroup.API().service_is_up
    table = models.ComputeNode.__table__.c
    query = (
        sa.select(table.uuid, table.vcpus, table.memory_mb, table.local_gb)
        .add_columns(table.numa_topology if with_numa else sa.null())
        .add_columns(table.ram_allocation_ratio, table.cpu_allocation_ratio)
        .where(table.deleted == 0)
    )
    sizes = {uuid: rest for uuid, *rest in rows.select(in_cell, query)}
    found = {}
    for node in nodes:
        if node.uuid in sizes and (service := services.get(node.host)):
            # libvirt counts only the shared CPUs here. Dedicated ones have no allocation ratio.
            cpus, ram, disk, *layout = sizes[node.uuid]
            found[node.uuid] = ComputeNode(
                node.name,
                node.host,
                bool(is_up(service)),
                bool(service["disabled"]),
                node.report,
                _if_known(pci.idle_report(installed.get(node.uuid, ()), *layout), node),
                {orc.VCPU: cpus, orc.MEMORY_MB: ram, orc.DISK_GB: disk},
            )
    return found


def _if_known(idle: Report, node: rows.Node) -> Report | None:
    """nova-compute saves its pools before its devices, and only an empty host's pools are whole."""
    if idle.pools or not node.report.pools:
        return idle
    return None if node.used_cpus else idle._replace(pools=node.report.pools)


def _installed_pools(in_cell: Any) -> dict[str, list[dict[str, Any]]]:
    """Return the pools that each host's tracker would have if every device were free."""
    node, device = models.ComputeNode.__table__.c, _DEVICE
    # Of the tags that a site gives a device, this is the only one that an alias can ask for.
    is_migratable = sa.case(
        *((device.extra_info.contains(f'"live_migratable": "{v}"'), v) for v in ("true", "false"))
    )
    kind = device.vendor_id, device.product_id, device.dev_type, device.numa_node
    keys = node.uuid, CARD.label("address"), is_migratable.label("live_migratable"), *kind
    devices = (
        sa.select(*keys)
        .join(models.ComputeNode.__table__, node.id == device.compute_node_id)
        .where(device.deleted == 0, node.deleted == 0, device.status.not_in(_GONE))
        .subquery()
    )
    query = sa.select(devices, sa.func.count().label("count")).group_by(*devices.c)
    pools = collections.defaultdict(list)
    for row in rows.select(in_cell, query.order_by(devices.c.address)):
        pool = {name: value for name, value in row._mapping.items() if value is not None}
        pools[pool.pop("uuid")].append(pool)
    return pools
