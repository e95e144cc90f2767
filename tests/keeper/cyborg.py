"""A stand-in for Cyborg 17's API and conductor, with its traps, over the real placement."""

import dataclasses
import datetime
import http.server
import json
import threading
import urllib.parse
import uuid

from accel_sched.fleet.providers import Inventory, Provider

FUNCTION_TRAIT = "CUSTOM_FPGA_FUNCTION_ID_INTEL_"


@dataclasses.dataclass
class Device:
    provider: Provider
    host: str
    handles: int
    # Cyborg's record, and what the hardware really has.
    record: str = None
    image: str = None
    updated: float = None
    # The function trait that the agent last reported.
    reported: str = None
    # "raises", "returns false" or "hangs".
    fault: str = None


class Refused(Exception):
    pass


class Cyborg:
    """A bind that programs stays BindStarted until ``finish_programming``."""

    def __init__(self, placement, images, now):
        self._placement, self._images, self._now = placement, images, now
        self.devices, self.profiles, self.requests = {}, {}, {}
        # Each call of the driver's program(), as the device's name and the image.
        self.programmed = []
        self.accepts_service_token = True
        # How many of the next lists of requests meet a profile that has just been deleted.
        self.spoiled_lists = 0
        self._jobs = []
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.cyborg = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add_device(self, host, name, *traits, slots=1):
        [root] = self._placement.providers(name=host)
        provider = Provider(str(uuid.uuid3(uuid.NAMESPACE_DNS, name)), name, root.uuid, root.uuid)
        self._placement.create_provider(provider)
        self.devices[name] = Device(provider, host, slots)
        self.report_size(name, slots)
        self.change_traits(name, add=traits)

    def report_size(self, name, slots):
        """As the conductor does, it replaces the whole inventory."""
        provider = self._placement.provider(self.devices[name].provider.uuid)
        inventories = {"FPGA": Inventory(slots, max_unit=slots)}
        self._placement.set_inventories(provider.uuid, provider.generation, inventories)

    def change_traits(self, name, add=(), drop=()):
        """``drop``: prefixes."""
        provider = self._placement.read_traits(self.devices[name].provider)
        for trait in add:
            self._placement.create_trait(trait)
        kept = {trait for trait in provider.traits if not trait.startswith(tuple(drop))}
        self._placement.set_traits(provider.uuid, provider.generation, kept | set(add))

    def bind_for(self, instance, name, image=None):
        """As Nova does for a server."""
        profile = f"for-{instance}"
        self.profiles[profile] = {"accel:bitstream_id": image} if image else {}
        request = self._create(profile)
        self._bind(request, self.devices[name].host, self.devices[name].provider.uuid, instance)
        return request

    def finish_programming(self):
        jobs, self._jobs = self._jobs, []
        for request, device, image in jobs:
            self.programmed.append((device.provider.name, image))
            if device.fault == "raises":
                request["state"] = "BindFailed"
            elif device.fault != "hangs":
                device.image = device.image if device.fault else image
                [found] = (record for record in self._images if record["id"] == image)
                trait = FUNCTION_TRAIT + found["accel:function_id"]
                self.change_traits(device.provider.name, [trait], ["CUSTOM_FPGA_FUNCTION_ID"])
                device.record, device.updated = image, self._now()
                # If the request was deleted meanwhile, nothing will give this handle back.
                self._take_handle(request, device)

    def delete(self, request):
        if request["state"] == "Bound":
            self._device(request["device_rp_uuid"]).handles += 1
        del self.requests[request["uuid"]]

    def answer(self, method, path, query, body, has_service_token):
        kind, _, item = path.removeprefix("/v2/").partition("/")
        as_service = has_service_token and self.accepts_service_token
        if kind == "deployables":
            return {"deployables": list(map(_deployable, self.devices.values()))}
        if kind == "device_profiles":
            return self._answer_for_profiles(method, item, body)
        if method == "GET" and not item and self.spoiled_lists:
            self.spoiled_lists -= 1
            raise Refused(404)
        if method == "GET":
            return self.requests[item] if item else {"arqs": list(self.requests.values())}
        if method == "POST":
            return {"arqs": [self._create(body["device_profile_name"])]}
        if "arqs" in query:
            _refuse_if(self.requests[query["arqs"]]["instance_uuid"] and not as_service, 403)
            return self.delete(self.requests[query["arqs"]])
        _refuse_if(not as_service, 403)
        [(name, patch)] = body.items()
        fields = {change["path"]: change["value"] for change in patch}
        where = fields["/hostname"], fields["/device_rp_uuid"], fields["/instance_uuid"]
        self._bind(self.requests[name], *where)
        # An instant bind is reported to Nova within the call, and Nova knows no such instance.
        _refuse_if(self.requests[name]["state"] != "BindStarted", 400)
        return None

    def _answer_for_profiles(self, method, name, body):
        if method == "POST":
            [self.profiles[body[0]["name"]]] = body[0]["groups"]
            return body[0]
        _refuse_if(any(r["device_profile_name"] == name for r in self.requests.values()), 500)
        del self.profiles[name]
        return None

    def _create(self, profile):
        _refuse_if(profile not in self.profiles, 404)
        request = {"uuid": str(uuid.uuid4()), "state": "Initial", "device_profile_name": profile}
        request.update(device_rp_uuid=None, instance_uuid=None)
        self.requests[request["uuid"]] = request
        return request

    def _bind(self, request, host, provider, instance):
        device = self._device(provider)
        assert host == device.host
        request.update(state="BindStarted", device_rp_uuid=provider, instance_uuid=instance)
        image = self.profiles[request["device_profile_name"]].get("accel:bitstream_id")
        if image and image != device.record:
            self._jobs.append((request, device, image))
        else:
            self._take_handle(request, device)

    def _take_handle(self, request, device):
        request["state"] = "Bound" if device.handles else "BindFailed"
        device.handles = max(device.handles - 1, 0)

    def _device(self, provider):
        return next(d for d in self.devices.values() if d.provider.uuid == provider)


def _deployable(device):
    attributes = [{"rc": "FPGA"}, *([{"trait0": device.reported}] if device.reported else [])]
    updated = device.updated and datetime.datetime.fromtimestamp(device.updated).astimezone()
    return {
        "rp_uuid": device.provider.uuid,
        "bitstream_id": device.record,
        "attributes_list": json.dumps(attributes),
        "updated_at": updated and updated.isoformat(),
    }


def _refuse_if(condition, status):
    if condition:
        raise Refused(status)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        call = self.command, url.path, dict(urllib.parse.parse_qsl(url.query)), body
        try:
            status, reply = 200, self.server.cyborg.answer(*call, "X-Service-Token" in self.headers)
        except KeyError:
            status, reply = 404, None
        except Refused as refusal:
            status, reply = refusal.args[0], None
        data = json.dumps(reply).encode() if reply else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
