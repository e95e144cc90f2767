"""What the tests do to the cloud: make images, flavors and servers, and look at devices."""

import json
from typing import NamedTuple

from controlplane import backends
from controlplane.processes import ControlPlaneError

FUNCTION_TRAIT_PREFIX = "CUSTOM_FPGA_FUNCTION_ID_"


class Server(NamedTuple):
    id: str
    host: str
    request_id: str  # marks the log lines that its creation caused


class Cloud:
    def __init__(self, control_plane):
        self._api = control_plane.api
        self._processes = control_plane.processes
        self._workspace = control_plane.workspace
        self._guest_image = self.create_image("guest")

    def create_image(self, name, properties=None):
        """Upload a public image whose data is its name, and return its id."""
        fields = {"visibility": "public", "disk_format": "raw", "container_format": "bare"}
        body = {"name": name, **fields, **(properties or {})}
        image = self._api.image.post("/images", json=body).json()["id"]
        headers = {"Content-Type": "application/octet-stream"}
        self._api.image.put(f"/images/{image}/file", data=name, headers=headers)
        return image

    def create_device_profile(self, name, *groups):
        self._api.accelerator.post("/device_profiles", json=[{"name": name, "groups": groups}])

    def create_flavor(self, name, extra_specs=None):
        """Make a tiny flavor whose id is its name."""
        flavor = {"id": name, "name": name, "vcpus": 1, "ram": 64, "disk": 1}
        self._api.compute.post("/flavors", json={"flavor": flavor})
        if extra_specs:
            body = {"extra_specs": extra_specs}
            self._api.compute.post(f"/flavors/{name}/os-extra_specs", json=body)
        return name

    def extra_specs(self, flavor):
        return self._api.compute.get(f"/flavors/{flavor}/os-extra_specs").json()["extra_specs"]

    def boot(self, flavor):
        """Create a server, and return it once it is ACTIVE."""
        body = {"name": flavor, "flavorRef": flavor, "imageRef": self._guest_image}
        reply = self._api.compute.post("/servers", json={"server": {**body, "networks": "none"}})
        url = f"/servers/{reply.json()['server']['id']}"

        def built():
            server = self._api.compute.get(url).json()["server"]
            return server["status"] != "BUILD" and server

        server = self._processes.wait_for(f"{url} to be built", built)
        if server["status"] != "ACTIVE":
            raise ControlPlaneError(f"{url} is {server['status']}: {server.get('fault')}")
        return Server(
            server["id"], server["OS-EXT-SRV-ATTR:host"], reply.headers["X-OpenStack-Request-Id"]
        )

    def delete(self, server):
        """Delete a server, and wait until placement has its resources back."""
        url = f"/servers/{server.id}"
        self._api.compute.delete(url)

        def gone():
            if self._api.compute.get(url, raise_exc=False).status_code != 404:
                return False
            return not self._api.placement.get(f"/allocations/{server.id}").json()["allocations"]

        self._processes.wait_for(f"{url} to be deleted", gone)

    def program_calls(self):
        """Every call of the driver's program() so far, as its host and bitstream."""
        return [json.loads(line) for line in self._workspace.program_calls.read_text().splitlines()]

    def devices(self):
        """Each device's image according to Cyborg, and its functions according to placement."""
        return {
            device["name"]: {
                "bitstream_id": device["bitstream_id"],
                "functions": list(filter(_is_function, self._traits(device)["traits"])),
            }
            for device in self._deployables()
        }

    def blank_devices(self):
        # Cyborg's API can load a bitstream but not forget one.
        backends.sql(
            self._workspace, self._processes, "UPDATE cyborg.deployables SET bitstream_id = NULL"
        )
        for device in self._deployables():
            body = self._traits(device)
            body["traits"] = [trait for trait in body["traits"] if not _is_function(trait)]
            self._api.placement.put(f"/resource_providers/{device['rp_uuid']}/traits", json=body)

    def _deployables(self):
        return self._api.accelerator.get("/deployables").json()["deployables"]

    def _traits(self, device):
        return self._api.placement.get(f"/resource_providers/{device['rp_uuid']}/traits").json()


def _is_function(trait):
    return trait.startswith(FUNCTION_TRAIT_PREFIX)
