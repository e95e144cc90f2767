"""What the tests do to the cloud: make images, flavors and servers."""

import contextlib
import time
from typing import NamedTuple

from controlplane.api import Api
from controlplane.cards import CARDS, TYPE_A, Bitstream, Card
from controlplane.devices import Devices
from controlplane.processes import ControlPlaneError

GENERIC_PROFILE = "generic"


class Request(NamedTuple):
    """A server that Nova has been asked for."""

    id: str
    request_id: str  # marks the log lines that its creation caused
    time: float


class Server(NamedTuple):
    id: str
    request_id: str
    host: str
    cards: list[Card]


class Cloud:
    def __init__(self, control_plane):
        self.cards = control_plane.cards
        self.builds = control_plane.builds
        self.devices = Devices(control_plane)
        self._api = control_plane.api
        self._processes = control_plane.processes
        self._computes = control_plane.computes
        # Servers belong to a plain member, whose token can make no profile and write no trait.
        control_plane.create_user("tenant", "tenant", "member")
        self._tenant = Api(control_plane.workspace, "tenant", "tenant")
        self.guest_image = self.create_image("guest")
        self.create_device_profile(GENERIC_PROFILE, {"resources:FPGA": "1"})

    def reset(self, *cards):
        """Delete all servers, blank every card, and leave only these (or all) to be used."""
        self.cards.set_programming(*CARDS)
        self.builds.release()
        self.delete_all()
        self.devices.blank()
        self.devices.offer(*cards or CARDS)

    def create_image(self, name, properties=None, *, data=None, visibility="public"):
        """Upload an image, and return its id."""
        fields = {"visibility": visibility, "disk_format": "raw", "container_format": "bare"}
        body = {"name": name, **fields, **(properties or {})}
        image = self._api.image.post("/images", json=body).json()["id"]
        headers = {"Content-Type": "application/octet-stream"}
        self._api.image.put(f"/images/{image}/file", data=data or name, headers=headers)
        return image

    def create_bitstream(self, name, function_name, function_id, region_type=TYPE_A):
        """Upload an image that the cards can load, and return its id."""
        properties = {
            "accel:function_name": function_name,
            "accel:function_id": function_id,
            "accel:region_uuid": region_type,
        }
        data = Bitstream(name, function_id, region_type).dumps()
        return self.create_image(name, properties, data=data)

    def create_device_profile(self, name, *groups):
        self._api.accelerator.post("/device_profiles", json=[{"name": name, "groups": groups}])

    def delete_device_profile(self, name):
        self._api.accelerator.delete("/device_profiles", params={"value": name})

    def device_profiles(self, prefix=""):
        """The uuid of each profile whose name begins so, by its name."""
        profiles = self._api.accelerator.get("/device_profiles").json()["device_profiles"]
        return {p["name"]: p["uuid"] for p in profiles if p["name"].startswith(prefix)}

    def create_flavor(self, name, extra_specs=None, *, ram=64):
        """Make a flavor whose id is its name."""
        flavor = {"id": name, "name": name, "vcpus": 1, "ram": ram, "disk": 1}
        self._api.compute.post("/flavors", json={"flavor": flavor})
        if extra_specs:
            body = {"extra_specs": extra_specs}
            self._api.compute.post(f"/flavors/{name}/os-extra_specs", json=body)
        return name

    def create_profile_flavor(self, name, keys):
        """Make a profile for one FPGA with these keys, and a flavor that names only it."""
        self.create_device_profile(name, {"resources:FPGA": "1", **keys})
        return self.create_flavor(name, {"accel:device_profile": name})

    def delete_flavor(self, flavor):
        self._api.compute.delete(f"/flavors/{flavor}")

    def create_server_group(self, name, policy):
        body = {"server_group": {"name": name, "policy": policy}}
        reply = self._tenant.compute.post("/os-server-groups", json=body)
        return reply.json()["server_group"]["id"]

    @contextlib.contextmanager
    def gpu_hosts(self, *hosts, gpus):
        """Add hosts with this many GPUs each. They go when the block ends, as do all servers."""
        self._computes.add(*hosts, gpus=gpus)
        try:
            yield
        finally:
            self.delete_all()
            self._computes.remove(*hosts)

    @contextlib.contextmanager
    def racks(self, rack_of_host):
        """Give each rack a host aggregate, for the length of the block."""
        compute, urls = self._api.compute, {}
        for rack in set(rack_of_host.values()):
            reply = compute.post("/os-aggregates", json={"aggregate": {"name": rack}})
            urls[rack] = f"/os-aggregates/{reply.json()['aggregate']['id']}"
            metadata = {"metadata": {"rack": rack}}
            compute.post(f"{urls[rack]}/action", json={"set_metadata": metadata})
        for host, rack in rack_of_host.items():
            compute.post(f"{urls[rack]}/action", json={"add_host": {"host": host}})
        try:
            yield
        finally:
            for host, rack in rack_of_host.items():
                compute.post(f"{urls[rack]}/action", json={"remove_host": {"host": host}})
            for url in urls.values():
                compute.delete(url)

    def flavor_named(self, name):
        """The id of a flavor that somebody else made."""
        flavors = self._api.compute.get("/flavors").json()["flavors"]
        return next(flavor["id"] for flavor in flavors if flavor["name"] == name)

    def extra_specs(self, flavor):
        return self._api.compute.get(f"/flavors/{flavor}/os-extra_specs").json()["extra_specs"]

    def request(self, flavor, name=None, *, hints=None, image=None, host=None):
        """Ask for a server, and do not wait. If it names a host, the administrator asks."""
        now = time.time()
        server = {
            "name": name or flavor,
            "flavorRef": flavor,
            "imageRef": image or self.guest_image,
            "networks": "none",
            **({"host": host} if host else {}),
        }
        body = {"server": server, "os:scheduler_hints": hints or {}}
        user = self._api if host else self._tenant
        reply = user.compute.post("/servers", json=body)
        return Request(reply.json()["server"]["id"], reply.headers["X-OpenStack-Request-Id"], now)

    def request_batch(self, flavor, count):
        """Ask for several servers in one call, and do not wait."""
        now = time.time()
        server = {"name": flavor, "flavorRef": flavor, "imageRef": self.guest_image}
        server.update(networks="none", min_count=count, return_reservation_id=True)
        reply = self._tenant.compute.post("/servers", json={"server": server})
        listed = self._tenant.compute.get("/servers", params=reply.json()).json()["servers"]
        assert len(listed) == count
        request_id = reply.headers["X-OpenStack-Request-Id"]
        return [Request(found["id"], request_id, now) for found in listed]

    def act(self, server, action, arguments=None):
        """Begin an action such as ``evacuate``, and return it as a Request."""
        now = time.time()
        user = self._api if action == "evacuate" else self._tenant
        reply = user.compute.post(f"/servers/{server.id}/action", json={action: arguments})
        return Request(server.id, reply.headers["X-OpenStack-Request-Id"], now)

    def shelve(self, server):
        self.act(server, "shelve")
        self._processes.wait_for(
            f"server {server.id} to be shelved",
            lambda: self.settled(server)["status"] == "SHELVED_OFFLOADED",
        )

    def view(self, server):
        """What Nova says of a server or a request."""
        return self._api.compute.get(f"/servers/{server.id}").json()["server"]

    def bound_to(self, server):
        """The providers to which Cyborg has bound its accelerator requests."""
        reply = self._api.accelerator.get("/accelerator_requests", params={"instance": server.id})
        return [arq["device_rp_uuid"] for arq in reply.json()["arqs"] if arq["state"] == "Bound"]

    def at_rest(self, server):
        """The view of a server or a request, or False while it has a task in hand."""
        view = self.view(server)
        return view["status"] != "BUILD" and not view["OS-EXT-STS:task_state"] and view

    def settled(self, server):
        """The view of a server or a request, once it is at rest."""
        what = f"server {server.id} to settle"
        return self._processes.wait_for(what, lambda: self.at_rest(server))

    def active(self, request):
        """Wait for a request's Server, which must become ACTIVE."""
        view = self.settled(request)
        if view["status"] != "ACTIVE":
            raise ControlPlaneError(f"{view['name']} is {view['status']}: {view.get('fault')}")
        cards = self.devices.held_by(request.id)
        return Server(request.id, request.request_id, view["OS-EXT-SRV-ATTR:host"], cards)

    def boot(self, flavor, name=None):
        return self.active(self.request(flavor, name))

    def delete(self, *servers):
        """Delete servers or requests, and wait until placement has their resources back."""
        self._delete(self._tenant, [server.id for server in servers])

    def delete_all(self):
        servers = self._api.compute.get("/servers?all_tenants=1").json()["servers"]
        self._delete(self._api, [server["id"] for server in servers])

    def _delete(self, user, ids):
        def gone(server):
            if self._api.compute.get(f"/servers/{server}", raise_exc=False).status_code != 404:
                return False
            return not self._api.placement.get(f"/allocations/{server}").json()["allocations"]

        for server in ids:
            user.compute.delete(f"/servers/{server}")
        self._processes.wait_for("servers to be deleted", lambda: all(map(gone, ids)))
