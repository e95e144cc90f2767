"""Reading who holds the devices on some hosts, and who may be on the way there.

Placement has no list of all allocations, and the PCI tracker's table lags behind every move. So a
server counts for what its own copy of its flavor asks.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import json
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Optional

import cachetools
import os_resource_classes as orc
import sqlalchemy as sa
from nova import exception, objects, servicegroup
from nova.compute import task_states, vm_states
from nova.db.main import models

from accel_sched.clients.placement import PlacementClient
from accel_sched.engine.accounts import Asked, Books, Devices, PoolHost, Tenant
from accel_sched.errors import ServiceError
from accel_sched.model.candidates import Summaries
from accel_sched.model.classes import ACCELERATOR_PREFIX, HOST_CLASSES, ResourceClasses, pci_class
from accel_sched.model.groups import (
    DEVICE_PROFILE_KEY,
    Group,
    Profile,
    alias_counts,
    flavor_groups,
    profile_group,
)
from accel_sched.model.pci_roles import PciFunction
from accel_sched.model.pools import Pool
from accel_sched.model.query import CandidateQuery
from accel_sched.nova import pci, rows
from accel_sched.nova.rows import Row
from accel_sched.pci.tracker import alias_class

# A worker keeps about 10 MiB for this many servers.
MAX_KNOWN_SERVERS = 50_000
# Past this many servers, reading all of their flavors is cheaper than naming them.
_MAX_NAMED = 500
_UNSHELVING = (task_states.UNSHELVING, task_states.SPAWNING)
_ONE_ACCELERATOR = {f"resources:{ACCELERATOR_PREFIX}UNKNOWN": "1"}
# This says what a class's name shows, before any option of the site's.
_BY_NAME = ResourceClasses()
# A server goes by its uuid and its flavor's id, which is None until it is in a cell.
_Key = tuple[str, Optional[int]]
UNREAD = "The use of a pool could not be read: {}. Its hosts are refused until it can."


class KnownServers:
    """What each server asks for while it keeps its flavor. A worker's threads share it."""

    def __init__(self) -> None:
        # Each PCI alias has the fields of its first line, as the latest server to ask had them.
        self.aliases: dict[str, Mapping[str, Any]] = {}
        # Each custom class that has been looked up says whether a child provider has it.
        self.is_nested: dict[str, bool] = {}
        self._asked: cachetools.FIFOCache[_Key, Asked] = cachetools.FIFOCache(MAX_KNOWN_SERVERS)
        self._lock = threading.Lock()

    def recall(self, keys: Iterable[_Key]) -> dict[str, Asked]:
        with self._lock:
            return {key[0]: asked for key in keys if (asked := self._asked.get(key))}

    def keep(self, key: _Key, asked: Asked) -> Asked:
        with self._lock:
            self._asked[key] = asked
        return asked


@dataclasses.dataclass
class TenantReader:
    """The engine's PoolRecords, for one request or one command."""

    context: Any
    # Nova's CellMappings are by their uuids. ``ask`` raises ServiceError if a cell fails.
    cells: Mapping[str, Any]
    ask: Callable[[Any, Callable[[Any], Any]], Any]
    placement: PlacementClient
    profile: Callable[[str], Profile | None]
    known: KnownServers
    warn: Callable[[str], None] = lambda cause: None
    _hosts: dict[frozenset[str], dict[str, PoolHost]] = dataclasses.field(default_factory=dict)
    _profiles: dict[str, Devices] = dataclasses.field(default_factory=dict)

    def books(self, pools: Collection[Pool]) -> Books:
        """A new server's row is in its cell before its build request goes, so read that first."""
        names = frozenset[str]().union(*(pool.hosts for pool in pools))
        hosts: dict[str, PoolHost] = {}
        tenants: list[Tenant] = []
        failures: dict[str, str] = {}
        waiting: list[Tenant] = []
        by_cell: Mapping[str, frozenset[str]] = {}
        with self._noting(failures, names):
            waiting, by_cell = self._waiting(), rows.hosts_by_cell(self.context, names)
        for cell, own in by_cell.items():
            with self._noting(failures, own):
                if cell not in self.cells:
                    raise ServiceError(f"cell {cell} is newer than the scheduler's list of cells")
                read = functools.partial(self._read_cell, self.cells[cell], own)
                tenants += self.ask(self.cells[cell], read)
                hosts.update(self._hosts[own])
        in_cells = {tenant.server for tenant in tenants}
        tenants += [tenant for tenant in waiting if tenant.server not in in_cells]
        for profile in filter(None, {tenant.asked.profile for tenant in tenants}):
            nodes = {tenant.host for tenant in tenants if tenant.asked.profile == profile}
            with self._noting(failures, [hosts[node].name for node in nodes if node]):
                tenants = self._with_profile(tenants, profile)
        with self._noting(failures, names):
            self._look_up_classes(tenants)
        unnested = [name for name, nested in self.known.is_nested.copy().items() if not nested]
        return Books(hosts, tenants, failures, unnested)

    def summaries(self, pools: Collection[Pool]) -> Summaries:
        in_pools = f"in:{','.join(pool.uuid for pool in pools)}"
        query = CandidateQuery((("resources", f"{orc.MEMORY_MB}:1"), ("member_of", in_pools)))
        with self._warning():
            return self.placement.find(query).summaries

    def hosts_of(self, server: str) -> Collection[str]:
        with self._warning():
            held = self.placement.allocations(server)
        return [provider for provider, amounts in held.items() if orc.MEMORY_MB in amounts]

    @contextlib.contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            self.warn(str(error))
            raise

    @contextlib.contextmanager
    def _noting(self, failures: dict[str, str], hosts: Collection[str]) -> Iterator[None]:
        """If the block fails, note the cause for each of these hosts, and go on."""
        try:
            with self._warning():
                yield
        except ServiceError as error:
            failures.update(dict.fromkeys(hosts, str(error)))

    def _with_profile(self, tenants: Iterable[Tenant], name: str) -> list[Tenant]:
        """Add a profile's devices to its servers. A deleted one had at least one accelerator."""
        if name not in self._profiles:
            groups = enumerate(self.profile(name) or [_ONE_ACCELERATOR])
            self._profiles[name] = _of_groups(profile_group(*group) for group in groups)
        devices = self._profiles[name]
        return [
            t._replace(asked=Asked(t.asked.devices + devices)) if t.asked.profile == name else t
            for t in tenants
        ]

    def _look_up_classes(self, tenants: Iterable[Tenant]) -> None:
        """A flavor does not show if a custom class is a device or a licence. An allocation does."""
        examples = {tenant.asked.devices: tenant.server for tenant in tenants if tenant.host}
        holders = {
            name: server
            for devices, server in examples.items()
            for (name, *of_alias), _ in devices
            if not (of_alias or name in self.known.is_nested or _BY_NAME.is_known_accelerator(name))
            if _BY_NAME.is_accelerator(name, nested=True)
        }
        for name, server in holders.items():
            for provider, amounts in self.placement.allocations(server).items():
                if name in amounts:
                    self.known.is_nested[name] = bool(self.placement.provider(provider).parent)

    def _waiting(self) -> list[Tenant]:
        """Return the new servers that are in no cell yet, as they await the scheduler's answer."""
        projects = rows.waiting_servers(self.context)
        asked = self.known.recall((server, None) for server in projects)
        if unknown := projects.keys() - asked.keys():
            for server, text in rows.request_specs(self.context, unknown).items():
                asked[server] = self.known.keep((server, None), self._asked(*_in_request(text)))
        return [Tenant(server, projects[server], None, asked[server], False) for server in asked]

    def _read_cell(self, cell: Any, names: frozenset[str], in_cell: Any) -> list[Tenant]:
        """The moves are read first, so that one which ends meanwhile is not missed."""
        if names not in self._hosts:
            self._hosts[names] = _read_hosts(in_cell, names, is_enabled=not cell.disabled)
        nodes = {host.name: uuid for uuid, host in self._hosts[names].items()}
        server, moves = models.Instance.__table__.c, _open_moves(in_cell)
        is_coming = server.vm_state == vm_states.BUILDING, server.task_state.in_(_UNSHELVING)
        is_near = sa.or_(server.host.in_(names), server.uuid.in_(list(moves)), *is_coming)
        is_wanted = (server.deleted == 0) & is_near
        query = sa.select(server.uuid, server.instance_type_id, server.project_id, server.host)
        servers = rows.select(
            in_cell, query.add_columns(server.vm_state, server.task_state).where(is_wanted)
        )
        asked = self.known.recall((row[0], row[1]) for row in servers if row[0] not in moves)
        stored = _stored(in_cell, is_wanted, [row[0] for row in servers if row[0] not in asked])
        found: list[Tenant] = []
        for row in servers:
            uuid, flavor_id, project, host, _, task = row
            if own := stored.get(uuid):
                if host and uuid in moves:
                    found += self._of_move(row, moves[uuid], own, nodes)
                    continue
                current = self._asked(own.flavors["cur"], own.aliases)
                asked[uuid] = self.known.keep((uuid, flavor_id), current)
            if uuid in asked and host in nodes:
                found.append(Tenant(uuid, project, nodes[host], asked[uuid]))
            elif uuid in asked and not host:
                found.append(Tenant(uuid, project, None, asked[uuid], task != _UNSHELVING[0]))
        return found

    def _of_move(
        self, server: Row, move: Row, stored: _Stored, nodes: Mapping[str, str]
    ) -> Iterator[Tenant]:
        """The server holds its old host, with its old flavor, until the move is confirmed."""

        def tenant(host: str | None, flavor_id: int | None, *flags: bool) -> Tenant:
            asked = self._asked(self._flavor(flavor_id, stored), stored.aliases)
            return Tenant(server.uuid, server.project_id, host and nodes[host], asked, *flags)

        is_unconfirmed = server.vm_state == vm_states.RESIZED
        if server.host in nodes:
            yield tenant(server.host, None)
        if move.source_compute in nodes and (server.task_state or is_unconfirmed):
            yield tenant(move.source_compute, move.old_instance_type_id)
        if not is_unconfirmed:
            is_evacuated = server.task_state == task_states.REBUILDING
            yield tenant(None, move.new_instance_type_id, bool(move.dest_compute), is_evacuated)

    def _flavor(self, flavor_id: int | None, stored: _Stored) -> Mapping[str, Any]:
        """A server gets its copy of a new flavor only on the new host."""
        current = stored.flavors["cur"]
        for flavor in current, *stored.flavors.values():
            if flavor_id in (None, flavor.get("id")):
                return flavor
        with contextlib.suppress(exception.FlavorNotFound):
            return {"extra_specs": objects.Flavor.get_by_id(self.context, flavor_id).extra_specs}
        return current

    def _asked(self, flavor: Mapping[str, Any], aliases: Mapping[str, Mapping[str, Any]]) -> Asked:
        """A server in a resize has the PCI requests of only one of its flavors."""
        self.known.aliases.update(aliases)
        specs = flavor.get("extra_specs") or {}
        devices = list(_of_groups(flavor_groups(specs)))
        for name, count in alias_counts(specs):
            line = aliases.get(name) or self.known.aliases.get(name, {"resource_class": name})
            product = pci_class(line.get("vendor_id"), line.get("product_id"))
            devices.append(((alias_class(line), product), count))
        return _shared(Asked(tuple(devices), specs.get(DEVICE_PROFILE_KEY)))


class _Stored(NamedTuple):
    """What a server's row in instance_extra says."""

    flavors: Mapping[str, Mapping[str, Any]]
    aliases: Mapping[str, Mapping[str, Any]]


def _stored(in_cell: Any, is_wanted: Any, servers: Sequence[str]) -> dict[str, _Stored]:
    if not servers:
        return {}
    server, extra = models.Instance, models.InstanceExtra
    query = (
        sa.select(server.uuid, extra.flavor, extra.pci_requests)
        .join(extra, extra.instance_uuid == server.uuid)
        .where(server.uuid.in_(servers) if len(servers) <= _MAX_NAMED else is_wanted)
        .where(extra.flavor.is_not(None))
    )
    return {
        uuid: _Stored(stored_flavors(flavor), _aliases(json.loads(requests or "[]")))
        for uuid, flavor, requests in rows.select(in_cell, query)
    }


def _open_moves(in_cell: Any) -> dict[str, Row]:
    """An older migration may have stuck, so only each server's latest counts."""
    server, move = models.Instance, models.Migration
    is_open = move.status.not_in(rows.ENDED_MIGRATIONS)
    is_busy = server.task_state.is_not(None) | (server.vm_state == vm_states.RESIZED)
    # An evacuated server is at rest for a moment before its row names the new host.
    is_settling = (move.migration_type == "evacuation") & is_open
    query = (
        sa.select(move.instance_uuid, move.source_compute, move.dest_compute, is_open.label("open"))
        .add_columns(move.old_instance_type_id, move.new_instance_type_id)
        .join(server, server.uuid == move.instance_uuid)
        .where(server.deleted == 0, move.deleted == 0, is_busy | is_settling)
        .order_by(move.id)
    )
    latest = {row.instance_uuid: row for row in rows.select(in_cell, query)}
    return {uuid: row for uuid, row in latest.items() if row.open}


def _read_hosts(in_cell: Any, names: Collection[str], is_enabled: bool) -> dict[str, PoolHost]:
    node, device = models.ComputeNode.__table__.c, models.PciDevice.__table__.c
    is_named = node.deleted == 0, node.host.in_(names)
    # The last digit of an address tells a card's main function from its others.
    is_first = device.address.endswith(".0").label("is_first")
    is_nic = device.extra_info.contains("parent_ifname").label("is_nic")
    kind = device.vendor_id, device.product_id, device.dev_type, is_nic, is_first
    devices = (
        sa.select(node.uuid, *kind, device.address)
        .join(models.ComputeNode.__table__, node.id == device.compute_node_id)
        .where(device.deleted == 0, device.status.in_(rows.USABLE_DEVICES), *is_named)
        .subquery()
    )
    *keys, address = devices.c
    counts = sa.select(*keys, sa.func.min(address), sa.func.count()).group_by(*keys)
    functions = collections.defaultdict(list)
    for uuid, vendor, product, dev_type, nic, _, first, count in rows.select(in_cell, counts):
        name = pci_class(vendor, product)
        functions[uuid].append(
            (PciFunction(name, name, first, bool(nic), dev_type == "type-VF"), count)
        )
    is_up, services = servicegroup.API().service_is_up, rows.services(in_cell, names)
    serving = {name for name, own in services.items() if is_up(own) and not own["disabled"]}
    return {
        uuid: PoolHost(name, is_enabled and name in serving, tuple(functions[uuid]))
        for uuid, name in rows.select(in_cell, sa.select(node.uuid, node.host).where(*is_named))
    }


@functools.lru_cache(256)
def stored_flavors(text: str) -> Mapping[str, Mapping[str, Any]]:
    """Return the fields of a server's copies of its flavors, under "cur", "old" and "new"."""
    return {age: pci.fields_of(own) for age, own in json.loads(text).items() if own}


def _aliases(requests: Iterable[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    return {own["alias_name"]: own["spec"][0] for own in requests if own.get("alias_name")}


def _in_request(text: str) -> tuple[Mapping[str, Any], Mapping[str, Mapping[str, Any]]]:
    """Return the flavor and the aliases of a stored RequestSpec."""
    spec = pci.fields_of(json.loads(text))
    requests = map(pci.fields_of, pci.fields_of(spec.get("pci_requests")).get("requests") or ())
    return pci.fields_of(spec["flavor"]), _aliases(requests)


@functools.lru_cache(1024)
def _shared(asked: Asked) -> Asked:
    """The servers that ask for the same then share one object."""
    return asked


def _of_groups(groups: Iterable[Group]) -> Devices:
    amounts = (item for group in groups for item in group.resources.items())
    return tuple([((name,), amount) for name, amount in amounts if name not in HOST_CLASSES])
