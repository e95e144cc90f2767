"""The servers that are on hosts, how Nova can move each, and its host once it has gone."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova import objects
from nova.compute import vm_states
from nova.db.main import models
from nova.virt import hardware
from oslo_utils import strutils

from accel_sched.model import moves
from accel_sched.model.classes import HOST_CLASSES
from accel_sched.model.groups import DEVICE_PROFILE_KEY, flavor_groups
from accel_sched.model.hosts import PciPool
from accel_sched.nova import pci, rows, tenants
from accel_sched.nova.hosts import HostState, copy_for_filters

# Nova's API allows each method only in these states.
_STATES = {
    moves.LIVE_MIGRATE: (vm_states.ACTIVE, vm_states.PAUSED),
    moves.MIGRATE: (vm_states.ACTIVE, vm_states.STOPPED),
    moves.SHELVE: (vm_states.ACTIVE, vm_states.STOPPED, vm_states.PAUSED, vm_states.SUSPENDED),
}
_TPM, _TPM_SECURITY = "hw:tpm_version", "hw:tpm_secret_security"
_IMAGE_KEYS = {"image_hw_mem_encryption": "hw:mem_encryption", "image_hw_tpm_version": _TPM}


class Resident(NamedTuple):
    """A server that is on a host."""

    id: str
    name: str
    # These name its compute node.
    host: str
    node: str
    # These are the fields of Nova's Flavor as the server has it.
    flavor: Mapping[str, Any]
    # This is Nova's JSON of its NUMA nodes, if it has any.
    topology: str | None
    is_paused: bool
    # To start it on another host, Nova reads its TPM's secret with the token of whoever moves it.
    has_owners_secret: bool
    # This is the gentlest way to move it. If there is none, these words follow "It".
    method: str | None
    obstacle: str = ""


def read(in_cell: Any) -> list[Resident]:
    server, extra, item = models.Instance, models.InstanceExtra, models.InstanceSystemMetadata
    is_resident = server.deleted == 0, server.host.is_not(None)
    of_images: dict[str, dict[str, str]] = {}
    keys = sa.select(item.instance_uuid, item.key, item.value).where(item.key.in_(_IMAGE_KEYS))
    for uuid, key, value in rows.select(in_cell, keys.where(item.deleted == 0)):
        of_images.setdefault(uuid, {})[_IMAGE_KEYS[key]] = value
    query = (
        sa.select(server.uuid, server.display_name, server.host, server.node)
        .add_columns(server.vm_state, server.task_state, server.locked_by)
        .add_columns(extra.flavor, extra.numa_topology, extra.pci_requests)
        .join(extra, extra.instance_uuid == server.uuid)
        .where(*is_resident, extra.flavor.is_not(None))
        .order_by(server.uuid)
    )
    found = []
    for row in rows.select(in_cell, query):
        flavor = tenants.stored_flavors(row.flavor)["cur"]
        specs = {**flavor["extra_specs"], **of_images.get(row.uuid, {})}
        found.append(
            Resident(
                row.uuid,
                row.display_name or "",
                row.host,
                row.node,
                flavor,
                row.numa_topology,
                row.vm_state == vm_states.PAUSED,
                _TPM in specs and specs.get(_TPM_SECURITY) != "deployment",
                *_gentlest_method(row, specs),
            )
        )
    return found


def _gentlest_method(server: rows.Row, specs: Mapping[str, str]) -> tuple[str | None, str]:
    """Return the method, or else None and the obstacle."""
    if server.locked_by:
        return None, "is locked"
    if server.task_state:
        return None, f"is busy ({server.task_state})"
    if server.vm_state == vm_states.RESIZED:
        return None, "is busy until its resize or migration is confirmed"
    has_profile = bool(specs.get(DEVICE_PROFILE_KEY))
    allowed = {
        moves.LIVE_MIGRATE: not has_profile and _can_move_live(server, specs),
        moves.MIGRATE: not has_profile,
        moves.SHELVE: _TPM not in specs,
    }
    for method in moves.METHODS:
        if allowed[method] and server.vm_state in _STATES[method]:
            return method, ""
    return None, f"is {server.vm_state.upper()}, and cannot be migrated in that state"


def _can_move_live(server: rows.Row, specs: Mapping[str, str]) -> bool:
    """Say whether the server's devices and memory allow it to move while it runs."""
    # These fields show what the installed Nova has learned to move.
    movable = objects.LibvirtLiveMigrateData.fields
    if _TPM in specs and not (specs.get(_TPM_SECURITY) == "host" and "vtpm_secret_uuid" in movable):
        return False
    if strutils.bool_from_string(specs.get("hw:mem_encryption")) or "hw:pmem" in specs:
        return False
    aliases = [own for own in json.loads(server.pci_requests or "[]") if own.get("alias_name")]
    lines = (line for request in aliases for line in request["spec"])
    if not all(line.get("live_migratable") == "true" for line in lines):
        return False
    # Any other device that a flavor names may be a mediated one.
    classes = {name for group in flavor_groups(specs) for name in group.resources}
    return classes <= HOST_CLASSES or "source_mdev_types" in movable


def without(state: HostState, server: Resident, devices: Sequence[PciPool]) -> HostState:
    """Return the host as it will report itself once the server and its devices have left."""
    after, flavor = copy_for_filters(state), server.flavor
    after.instances = {uuid: own for uuid, own in state.instances.items() if uuid != server.id}
    after.num_instances = max(state.num_instances - 1, 0)
    after.vcpus_used -= flavor["vcpus"]
    after.free_ram_mb += flavor["memory_mb"]
    after.free_disk_mb += (flavor["root_gb"] + flavor["ephemeral_gb"]) * 1024
    if server.topology and state.numa_topology:
        seated = objects.InstanceNUMATopology.obj_from_primitive(json.loads(server.topology))
        after.numa_topology = hardware.numa_usage_from_instance_numa(
            state.numa_topology, seated, free=True
        )
    after.pci_stats = copy.copy(state.pci_stats)
    after.pci_stats.pools = pools = [dict(pool) for pool in state.pci_stats.pools]
    for device in devices:
        freed = pci.as_novas_pool(device)
        place = freed["address"], freed["dev_type"]
        if same := [pool for pool in pools if (pool.get("address"), pool["dev_type"]) == place]:
            same[0]["count"] += device.free
        else:
            pools.append(freed)
    return after
