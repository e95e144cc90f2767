"""A GPU site whose requests can overlap: it keeps Nova's rows about servers, one step at a time.

Each method plays one service's step, so that a test or a benchmark can put others in between.
"""

from __future__ import annotations

import dataclasses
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


class BusySite(GpuSite):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        # SQLite fails a second writer where a database server would make it wait.
        self._writing = threading.Lock()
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
        return group

    def accept(self, *args, count=1, group=None, **fields):
        """Play the API for a boot. The other arguments are those of ``request_spec``."""
        spec = self.request_spec(*args, **fields)
        servers = [spec.instance_uuid, *(str(uuid.uuid4()) for _ in range(count - 1))]
        for server in servers:
            self._store(server, spec)
            owned = {"instance_uuid": server, "project_id": "project"}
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
        row.update(project_id="project", reservation_id=f"r-{spec.instance_uuid[:8]}")
        self.in_cell(sa.insert(models.Instance).values(row))
        topology = spec.numa_topology and spec.numa_topology._to_json()
        flavor = json.dumps({"cur": spec.flavor.obj_to_primitive(), "old": None, "new": None})
        extra = {"instance_uuid": server, "numa_topology": topology, "flavor": flavor}
        self.in_cell(sa.insert(models.InstanceExtra).values(extra))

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
