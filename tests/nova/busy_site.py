"""A GPU site whose requests can overlap: it keeps Nova's rows about servers, one step at a time.

Each method plays one service's step, so that a test or a benchmark can put others in between.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import json
import threading
import uuid

import sqlalchemy as sa
from nova import objects
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as main_db
from nova.db.main import models

from accel_sched.sandbox import NoValidHost, Provider
from tests.sites.gpu_site import GpuSite, Guest


@dataclasses.dataclass
class Request:
    spec: objects.RequestSpec
    servers: list
    # An evacuation has the host that it leaves.
    source: str | None = None


def _flavors(spec):
    return json.dumps({"cur": spec.flavor.obj_to_primitive(), "old": None, "new": None})


class BusySite(GpuSite):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        # SQLite fails a second writer where a database server would make it wait.
        self._writing = threading.Lock()
        self._groups, self._flavor_ids = {}, itertools.count(1)
        self._cell = objects.CellMappingList.get_all(self.cloud.context)[0].id
        for compute in self.computes.values():
            compute.list_devices(self.cloud.context)

    def server_group(self, policy, **rules):
        group = objects.InstanceGroup(uuid=str(uuid.uuid4()), policy=policy, rules=rules)
        group.policies = [policy]
        row = {"uuid": group.uuid, "name": policy}
        group.id = self._in_api(sa.insert(api_models.InstanceGroup).values(row)).lastrowid
        row = {"group_id": group.id, "policy": policy, "rules": json.dumps(rules)}
        self._in_api(sa.insert(api_models.InstanceGroupPolicy).values(row))
        self._groups[group.uuid] = group
        return group

    def accept(self, *args, count=1, group=None, **fields):
        """Play the API for a boot. The other arguments are those of ``request_spec``."""
        spec = self.request_spec(*args, **fields)
        spec.scheduler_hints = {"group": [group.uuid]} if group else spec.scheduler_hints
        servers = [spec.instance_uuid, *(str(uuid.uuid4()) for _ in range(count - 1))]
        for server in servers:
            self._store(server, spec)
            owned = {"instance_uuid": server, "project_id": spec.project_id}
            self._in_api(sa.insert(api_models.InstanceMapping).values(owned))
            self._in_api(sa.insert(api_models.BuildRequest).values(owned))
            if group:
                member = {"instance_uuid": server, "group_id": group.id}
                self._in_api(sa.insert(api_models.InstanceGroupMember).values(member))
        spec.instance_group = group and self._as_the_conductor_sees(group)
        return Request(spec, servers)

    def accept_evacuation(self, server, source):
        spec = self._specs[server].obj_clone()
        spec.ignore_hosts = [source]
        self.update(server, task_state="rebuilding")
        move = {"uuid": str(uuid.uuid4()), "instance_uuid": server, "status": "accepted"}
        self.in_cell(sa.insert(models.Migration).values({**move, "source_compute": source}))
        return Request(spec, [server], source)

    def choose(self, request):
        """Ask the scheduler. Return no server if it refuses."""
        try:
            return self.cloud.schedule_servers(request.spec.obj_clone(), request.servers)
        except NoValidHost:
            return []

    def answer(self, request, chosen):
        """Play the conductor, which creates the servers in their cell or buries them."""
        if request.source:
            if not chosen:
                self.update(request.servers[0], task_state=None)
                self._update_move(request.servers[0], status="error")
            return
        for server in request.servers:
            if chosen:
                self._create(server, request.spec, vm_state="building")
            mapping, build = api_models.InstanceMapping, api_models.BuildRequest
            outcome = {"cell_id": self._cell} if chosen else {"queued_for_delete": True}
            self._in_api(sa.update(mapping).where(mapping.instance_uuid == server).values(outcome))
            self._in_api(sa.delete(build).where(build.instance_uuid == server))

    def bury(self, request):
        """Keep a refused request's servers in ERROR, as cell0 does."""
        mapping = api_models.InstanceMapping
        for server in request.servers:
            self._create(server, request.spec, vm_state="error")
            fault = {"instance_uuid": server, "code": 500, "message": "No valid host was found. "}
            self.in_cell(sa.insert(models.InstanceFault).values(fault))
            in_cell = {"cell_id": self._cell, "queued_for_delete": False}
            self._in_api(sa.update(mapping).where(mapping.instance_uuid == server).values(in_cell))

    def guest(self, server):
        return Guest(server, self._built_on[server], [], [], [])

    def build_in_steps(self, request, server):
        """Play nova-compute, and yield after each of its saves. Raises ClaimFailed."""
        compute, here = self.computes[server.host], {"host": server.host, "node": server.host}
        self.claim(server)
        self._save_seating(server.uuid, compute)
        if request.source:
            self._update_move(server.uuid, dest_compute=server.host, status="pre-migrating")
        else:
            self.update(server.uuid, **here)
        yield "host"
        with self._writing:
            compute.report(self.cloud.context)
        yield "node"
        with self._writing:
            compute.list_devices(self.cloud.context)
        yield "devices"
        self.update(server.uuid, **here, vm_state="active", task_state=None)
        self._update_move(server.uuid, status="done")
        with self._writing:
            self._report_guest(server.uuid, compute, [])

    def send(self, *args, **fields):
        """Return a request and its servers, which their hosts have yet to hear of."""
        request = self.accept(*args, **fields)
        chosen = self.choose(request)
        self.answer(request, chosen)
        return request, chosen

    def finish(self, *sent):
        """Build the servers, and return their hosts."""
        for request, chosen in sent:
            for server in chosen:
                list(self.build_in_steps(request, server))
        return [server.host for _, chosen in sent for server in chosen]

    def run_on(self, host, *args, **fields):
        """Return the id of a server that is running on this host."""
        request, _ = sent = self.send(*args, force_hosts=[host], **fields)
        assert self.finish(sent) == [host]
        self._specs[request.servers[0]].force_hosts = None
        return request.servers[0]

    def register(self, guest, project="project"):
        """Give Nova's rows to a server from ``occupy``, which is far quicker than a boot."""
        compute, here = self.computes[guest.host], {"host": guest.host, "node": guest.host}
        flavor = compute.usage_of(guest.uuid).flavor
        counts = collections.Counter(device.model.alias for device in guest.devices)
        aliases = ",".join(f"{alias}:{count}" for alias, count in counts.items())
        sizes = {"vcpus": flavor.vcpus, "ram": flavor.memory_mb}
        spec = self.request_spec(aliases, flavor.extra_specs, **sizes, project_id=project)
        self._store(guest.uuid, spec)
        owned = {"instance_uuid": guest.uuid, "project_id": project, "cell_id": self._cell}
        self._in_api(sa.insert(api_models.InstanceMapping).values(owned))
        self._create(guest.uuid, spec, **here, vm_state="active")
        self._save_seating(guest.uuid, compute)
        compute.list_devices(self.cloud.context)
        return guest.uuid

    def lodge(self, host, gpus=0, project="project", **sizes):
        """Return the id of a running server that has the host's first free devices."""
        devices = self.computes[host].free_devices()[:gpus]
        return self.register(self.occupy(host, *devices, **sizes), project)

    def host_of(self, server):
        return self._built_on[server]

    def remove(self, server):
        compute = self.computes[self._built_on[server]]
        self.delete(self.guest(server))
        compute.list_devices(self.cloud.context)
        self.update(server, deleted=1)

    def migrate(self, server, to=None, aliases=None):
        """Play a cold migration, or a resize to these aliases, to its end. Return the new host."""
        old, source = self._specs[server], self._built_on[server]
        spec, client = old.obj_clone(), self.cloud.placement.client
        if aliases is not None:
            sizes = {"vcpus": old.vcpus, "ram": old.memory_mb, "project_id": old.project_id}
            spec = self.request_spec(aliases, **sizes, instance_uuid=server)
        spec.ignore_hosts = [
            name for name in self.computes if name == source or to not in (None, name)
        ]
        spec.instance_group = self._group_of(spec)
        move = {"uuid": str(uuid.uuid4()), "instance_uuid": server, "source_compute": source}
        self.in_cell(sa.insert(models.Migration).values({**move, "status": "pre-migrating"}))
        self.update(server, task_state="resize_prep")
        held = client.allocations(server)
        client.delete_allocations(server)
        client.allocate(move["uuid"], held, "project", "user")
        chosen = self.choose(Request(spec, [server]))
        client.delete_allocations(move["uuid"])
        self._update_move(server, status="confirmed" if chosen else "error")
        self.update(server, task_state=None)
        if not chosen:
            client.allocate(server, held, "project", "user")
            return None
        self._instances(source).pop(server)
        self.computes[source].release(server)
        self.computes[source].report(self.cloud.context)
        self.computes[source].list_devices(self.cloud.context)
        spec.ignore_hosts, self._specs[server] = None, spec
        extra = models.InstanceExtra
        changed = {"flavor": _flavors(spec), "pci_requests": spec.pci_requests.to_json()}
        self.in_cell(sa.update(extra).where(extra.instance_uuid == server).values(changed))
        self.update(server, instance_type_id=next(self._flavor_ids))
        return self.finish((Request(spec, [server]), chosen))[0]

    def set_keys(self, aggregate, keys):
        """Replace an aggregate's keys of ours, and tell the scheduler as the API would."""
        table, context = api_models.AggregateMetadata, self.cloud.context
        [number] = (
            own.id for own in objects.AggregateList.get_all(context) if own.name == aggregate
        )
        self._in_api(sa.delete(table).where(table.aggregate_id == number, table.key.like("acc%")))
        for key, value in keys.items():
            self._in_api(sa.insert(table).values(aggregate_id=number, key=key, value=str(value)))
        self.cloud.scheduler.update_aggregates(context, objects.AggregateList.get_all(context))

    def update(self, server, **columns):
        table = models.Instance
        self.in_cell(sa.update(table).where(table.uuid == server).values(columns))

    def consumers(self, host):
        return set(self.cloud.placement.api.get(self._allocations(host))["allocations"])

    def free_gpus(self, host):
        node = objects.ComputeNode.get_by_uuid(self.cloud.context, Provider(host).uuid)
        return sum(pool.count for pool in node.pci_device_pools)

    def _allocations(self, host):
        return f"/resource_providers/{Provider(host).uuid}/allocations"

    def _store(self, server, spec):
        self._specs[server] = stored = spec.obj_clone()
        stored.instance_uuid = server
        row = {"instance_uuid": server, "spec": json.dumps(stored.obj_to_primitive())}
        self._in_api(sa.insert(api_models.RequestSpec).values(row))

    def _create(self, server, spec, **columns):
        row = {"uuid": server, "memory_mb": spec.memory_mb, **columns}
        row.update(project_id=spec.project_id, reservation_id=f"r-{spec.instance_uuid[:8]}")
        self.in_cell(sa.insert(models.Instance).values(row))
        topology = spec.numa_topology and spec.numa_topology._to_json()
        extra = {"instance_uuid": server, "numa_topology": topology, "flavor": _flavors(spec)}
        extra["pci_requests"] = spec.pci_requests.to_json()
        self.in_cell(sa.insert(models.InstanceExtra).values(extra))

    def _save_seating(self, server, compute):
        if topology := compute.usage_of(server).topology:
            extra, seated = models.InstanceExtra, {"numa_topology": topology._to_json()}
            self.in_cell(sa.update(extra).where(extra.instance_uuid == server).values(seated))

    def _group_of(self, spec):
        named = spec.scheduler_hints.get("group")
        return self._as_the_conductor_sees(self._groups[named[0]]) if named else None

    def _as_the_conductor_sees(self, group):
        member, server = api_models.InstanceGroupMember, models.Instance
        listed = sa.select(member.instance_uuid).where(member.group_id == group.id)
        seen = group.obj_clone()
        seen.members = [uuid for (uuid,) in self._in_api(listed)]
        hosts = self.in_cell(sa.select(server.host).where(server.uuid.in_(seen.members)))
        seen.hosts = sorted({host for (host,) in hosts if host})
        return seen

    def _update_move(self, server, **columns):
        table = models.Migration
        self.in_cell(sa.update(table).where(table.instance_uuid == server).values(columns))

    def _in_api(self, statement):
        return self._execute(api_db, statement)

    def in_cell(self, statement):
        return self._execute(main_db, statement)

    def _execute(self, database, statement):
        with self._writing, database.context_manager.writer.get_engine().begin() as connection:
            result = connection.execute(statement)
            return result.all() if result.returns_rows else result
