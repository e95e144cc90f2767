"""Nova's real conductor and the sandbox's scheduler, with a stand-in Cyborg and computes."""

import dataclasses
import json
import threading
import time
import types
import uuid

import oslo_messaging
from keystoneauth1 import adapter, session
from nova import objects
from nova.accelerator import cyborg as novas_cyborg
from nova.conductor import manager
from nova.scheduler import utils

from accel_sched import sandbox
from accel_sched.fpga import marks, own_profiles
from accel_sched.nova import conductor, conductor_seam
from tests.fake_cyborg import Cyborg
from tests.flavors import function_id

TYPES = {"a": "A" * 32, "b": "B" * 32}
GENERIC = {"resources:FPGA": "1"}


@dataclasses.dataclass
class Server:
    instance: object
    spec: object
    alternates: list = dataclasses.field(default_factory=list)
    requests: list = dataclasses.field(default_factory=list)
    # ACTIVE, ERROR or, if the scheduler refused it, NO HOST.
    status: str = "NO HOST"
    region: str = None
    # The label of what its card really held when it became ACTIVE.
    got: str = None

    @property
    def uuid(self):
        return self.instance.uuid


class Site:
    """A region's name begins with its type, and each has a host to itself.

    An image's label is function-type, or function-type-version.
    """

    def __init__(self, cloud, services, monkeypatch):
        self.cloud, self.services, self._monkeypatch = cloud, services, monkeypatch
        self.placement = cloud.placement.client
        self.cyborg = Cyborg(self.placement, services.images, time.time)
        self.cyborg.profiles["any"] = [GENERIC]
        self.images = {}
        for label in ("gzip-a", "gzip-b", "aes-a", "aes-b"):
            self.upload(label)
        # While this is clear, no load ends.
        self.programming = threading.Event()
        self.programming.set()
        self._is_closed = False
        self._agent = threading.Thread(target=self._program, daemon=True)
        self._agent.start()
        for module in (conductor, own_profiles):
            monkeypatch.setattr(module, "POLL_INTERVAL", 0.02)
        monkeypatch.setattr(novas_cyborg, "get_client", lambda _: _client(self.cyborg.url))
        monkeypatch.setattr("nova.network.neutron.API.is_remote_managed_port", lambda *_: False)
        self.restart()
        self._stock = [(hook.owner, hook.name) for hook in conductor_seam.HOOKS]
        self._stock = {pair: getattr(*pair) for pair in self._stock}
        self.without_seam()
        self.with_seam()

    def close(self):
        self._is_closed = True
        self._agent.join()
        self.cyborg.close()
        conductor.shared.cache_clear()

    def restart(self, options="", plugin=sandbox.WEIGHERS):
        lines = self.services.nova_conf().replace(
            f"{self.services.url}/accelerator", self.cyborg.url
        )
        self.cloud.restart(f"{plugin}{lines}{options}")
        conductor.shared.cache_clear()
        self.conductor = manager.ComputeTaskManager()
        self.conductor.query_client.scheduler_rpcapi = types.SimpleNamespace(
            select_destinations=self._select_destinations
        )

    def with_seam(self):
        conductor_seam.install()

    def without_seam(self):
        for (owner, name), method in self._stock.items():
            self._monkeypatch.setattr(owner, name, method)

    def reset(self, *regions, slots=1):
        with self.cyborg.lock:
            self.cyborg.finish_programming()  # A load may outlive its request, but not its fleet.
        self.cloud.reset(*(sandbox.host(f"{name}-host") for name in regions))
        with self.cyborg.lock:
            for held in (self.cyborg.devices, self.cyborg.programmed, self.cyborg.requests):
                held.clear()
            for name in regions:
                traits = "CUSTOM_FPGA_INTEL", f"CUSTOM_FPGA_REGION_INTEL_{TYPES[name[0]]}"
                self.cyborg.add_device(f"{name}-host", name, *traits, slots=slots)

    def upload(self, label, **properties):
        """Also make a profile of the same name that loads it."""
        name, kind, *_ = label.split("-")
        usual = {
            "accel:function_name": name,
            "accel:function_id": function_id(name),
            "accel:region_uuid": TYPES[kind],
        }
        self.images[label] = image = self.services.add_image(usual | properties)
        self.services.images.insert(0, self.services.images.pop())  # Glance lists newest first.
        self.cyborg.profiles[label] = [{**GENERIC, "accel:bitstream_id": image}]
        return image

    def by_name(self, name, strength="required", **fields):
        return self.boot("any", {f"function_name:{name}": strength}, **fields)

    def boot(self, profile, specs=(), **fields):
        return self.build(self.schedule(profile, specs, **fields)[0])

    def schedule(self, profile, specs=(), count=1, on=None, guest=(), ports=(), **fields):
        """``on`` forces a region, ``guest`` has the image's properties, and ``ports`` profiles."""
        specs = {"accel:device_profile": profile, **dict(specs)} if profile else dict(specs)
        networks = [
            objects.NetworkRequest(port_id=str(uuid.uuid4()), device_profile=name) for name in ports
        ]
        get_groups = novas_cyborg.get_device_profile_request_groups
        groups = get_groups(self.cloud.context, profile) if profile else []
        for port in networks:
            groups += get_groups(self.cloud.context, port.device_profile, port.port_id)
        fields.setdefault("requested_networks", objects.NetworkRequestList(objects=networks))
        fields.setdefault("force_hosts", [f"{on}-host"] if on else None)
        spec = self.cloud.request_spec(specs, requested_resources=groups, **fields)
        spec.num_instances = count
        spec.flavor.id, spec.flavor.vcpu_weight = 1, 0
        servers = [
            Server(self._instance(spec, dict(guest)), spec.obj_clone()) for _ in range(count)
        ]
        spec.instance_uuid = servers[0].uuid
        for server, selections in zip(servers, self.select(spec, servers)):
            server.alternates, server.networks = list(selections), networks
        return servers

    def build(self, server):
        if server.alternates:
            selection = server.alternates.pop(0)
            utils.fill_provider_mapping(server.spec, selection)
            arguments = server.instance, selection.nodename, server.spec, server.networks
            self._compute(
                server,
                self.conductor._create_and_bind_arq_for_instance(self.cloud.context, *arguments),
            )
        return server

    def reschedule(self, server):
        """Its build has failed, so nova-compute lets go and calls the conductor."""
        self.delete(server)
        server.status, server.region, server.got = "ERROR", None, None
        self.conductor.compute_rpcapi = types.SimpleNamespace(
            build_and_run_instance=lambda *_, accel_uuids, **__: self._compute(server, accel_uuids)
        )
        properties = server.spec.to_legacy_filter_properties_dict()
        properties["retry"] = {"num_attempts": 1, "hosts": []}
        arguments = [server.instance], {}, properties, None, None, None, None
        self.conductor._cleanup_when_reschedule_fails = lambda *_: None
        self.conductor.build_instances(
            self.cloud.context, *arguments, request_spec=server.spec, host_lists=[server.alternates]
        )
        return server

    def delete(self, *servers):
        for server in servers:
            _client(self.cyborg.url).delete_arqs_for_instance(server.uuid)
            if self.placement.allocations(server.uuid):
                self.placement.delete_allocations(server.uuid)

    def preload(self, region, label):
        server = self.boot(label, on=region)
        assert server.got == label
        self.delete(server)
        self.cyborg.programmed.clear()

    def label(self, image):
        return next((label for label, known in self.images.items() if known == image), None)

    def loads(self):
        return [f"{self.label(image)} into {name}" for name, image in self.cyborg.programmed]

    def traits(self, region):
        return self.placement.traits_of(self.cyborg.devices[region].provider.uuid)[1]

    def marks(self, region):
        return [self.label(m.image) or m.function for m in marks.marks_in(self.traits(region))]

    def mark(self, region, label):
        with self.cyborg.lock:
            mark = marks.Mark(self.images[label]).trait
            self.cyborg.change_traits(region, [mark], [marks.IMAGE_PREFIX, marks.FUNCTION_PREFIX])

    def our_profiles(self):
        return sorted(name for name in self.cyborg.profiles if name.startswith("accel-sched"))

    def wait_for(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.01)

    def states(self):
        return sorted(request["state"] for request in list(self.cyborg.requests.values()))

    def _instance(self, spec, guest):
        instance = objects.Instance(
            self.cloud.context,
            uuid=str(uuid.uuid4()),
            project_id="project",
            user_id="user",
            flavor=spec.flavor.obj_clone(),
            system_metadata={f"image_{key}": value for key, value in guest.items()},
        )
        instance.create()
        return instance

    def select(self, spec, servers):
        uuids = [server.uuid for server in servers]
        try:
            return self.conductor._schedule_instances(self.cloud.context, spec, uuids, True)
        except sandbox.NoValidHost:
            return []

    def _select_destinations(self, context, spec, uuids, return_objects, return_alternates):
        """As over RPC, the scheduler gets a copy."""
        sent = json.loads(json.dumps(spec.obj_to_primitive()))
        try:
            return self.cloud.scheduler.select_destinations(
                context,
                spec_obj=objects.RequestSpec.obj_from_primitive(sent, context),
                instance_uuids=uuids,
                return_objects=return_objects,
                return_alternates=return_alternates,
            )
        except oslo_messaging.ExpectedException as expected:
            raise expected.exc_info[1] from None

    def _compute(self, server, uuids):
        """Wait for the binds, and tidy up after a failure, as nova-compute does."""
        server.requests = [self.cyborg.requests.get(name, {"state": "gone"}) for name in uuids]
        self.wait_for(lambda: all(one["state"] != "BindStarted" for one in server.requests))
        if any(one["state"] != "Bound" for one in server.requests):
            server.status = "ERROR"
            self.delete(server)
            return
        names = {device.provider.uuid: name for name, device in self.cyborg.devices.items()}
        regions = [names[one["device_rp_uuid"]] for one in server.requests]
        server.status, server.region = "ACTIVE", " ".join(regions)
        server.got = " ".join(str(self.label(self.cyborg.devices[name].image)) for name in regions)

    def _program(self):
        while not self._is_closed:
            if self.programming.is_set():
                with self.cyborg.lock:
                    self.cyborg.finish_programming()
            time.sleep(0.01)


class _Client(novas_cyborg._CyborgClient):
    """Nova's own client, without Keystone."""

    _client = None

    def __init__(self):
        pass


def _client(url):
    client = _Client()
    client._client = adapter.Adapter(
        session.Session(),
        endpoint_override=f"{url}/v2",
        additional_headers={"X-Service-Token": "token"},
        raise_exc=False,
    )
    return client
