"""A stand-in for Cyborg 17's API and conductor, with its traps, over the real placement."""

import dataclasses
import datetime
import http.server
import json
import threading
import urllib.parse
import uuid

from accel_sched.model.providers import Inventory, Provider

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
    # The function trait that the agent last reported, and the traits that it always reports.
    reported: str = None
    traits: tuple = ()
    # "raises", "returns false", "hangs", or "times out" and goes on until ``finish_late_loads``.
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
        # Otherwise an agent reads its card only when ``report`` is called.
        self.reports_after_loads = True
        # How many of the next lists of requests meet a profile that has just been deleted.
        self.spoiled_lists = 0
        self._jobs, self._late_jobs, self._created = [], [], {}
        # Calls are answered one at a time, as by a database.
        self.lock = threading.RLock()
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
        self.devices[name] = Device(provider, host, slots, traits=traits)
        self.report_size(name, slots)
        self.change_traits(name, add=traits)

    def report_size(self, name, slots):
        """As the conductor does, it replaces the whole inventory."""
        provider = self._placement.provider(self.devices[name].provider.uuid)
        inventories = {"FPGA": Inventory(slots, max_unit=slots)}
        self._placement.set_inventories(provider.uuid, provider.generation, inventories)

    def disable(self, name, is_disabled=True):
        """Cyborg's own disable and enable, which write the inventory without its max_unit."""
        provider = self._placement.read(self.devices[name].provider)
        total = provider.inventories["FPGA"].total
        inventories = {"FPGA": Inventory(total, reserved=total * is_disabled)}
        self._placement.set_inventories(provider.uuid, provider.generation, inventories)

    def change_traits(self, name, add=(), drop=()):
        """``drop``: prefixes."""
        provider = self._placement.read_traits(self.devices[name].provider)
        add, drop = list(add), tuple(drop)
        for trait in add:
            self._placement.create_trait(trait)
        kept = {trait for trait in provider.traits if not trait.startswith(drop)}
        self._placement.set_traits(provider.uuid, provider.generation, kept | set(add))

    def bind_for(self, instance, name, image=None):
        """As Nova does for a server."""
        profile = f"for-{instance}"
        self.profiles[profile] = [{"accel:bitstream_id": image} if image else {}]
        [request] = self._create(profile)
        self._bind(request, self.devices[name].host, self.devices[name].provider.uuid, instance)
        return request

    def finish_programming(self):
        jobs, self._jobs = self._jobs, []
        for request, device, image in jobs:
            self.programmed.append((device.provider.name, image))
            if device.fault in ("raises", "times out"):
                request["state"] = "BindFailed"
                self._late_jobs += [(device, image)] * (device.fault == "times out")
            elif device.fault != "hangs":
                device.image = device.image if device.fault else image
                trait = self._trait_of(image)
                self.change_traits(device.provider.name, [trait], ["CUSTOM_FPGA_FUNCTION_ID"])
                if device.record != image:  # The database stamps only a row that has changed.
                    device.record, device.updated = image, self._now()
                # If the request was deleted meanwhile, nothing will give this handle back.
                self._take_handle(request, device)
                if self.reports_after_loads:
                    self._report(device)

    def finish_late_loads(self):
        """The card changes, and Cyborg's record does not."""
        jobs, self._late_jobs = self._late_jobs, []
        for device, image in jobs:
            device.image = image

    def report(self):
        """The agents read their cards. Cyborg changes a trait only where their report changes."""
        for device in self.devices.values():
            self._report(device)

    def _report(self, device):
        name, trait = device.provider.name, device.image and self._trait_of(device.image)
        if trait != device.reported:
            self.change_traits(name, filter(None, [trait]), filter(None, [device.reported]))
            device.reported = trait

    def power_cycle(self, name):
        self.report()
        self.devices[name].image = None
        self.report()

    def _trait_of(self, image):
        [found] = (record for record in self._images if record["id"] == image)
        return FUNCTION_TRAIT + found["accel:function_id"].upper()

    def delete(self, request):
        if request["state"] == "Bound":
            self._device(request["device_rp_uuid"]).handles += 1
        del self.requests[request["uuid"]]

    def answer(self, method, path, query, body, has_service_token):
        kind, _, item = path.removeprefix("/v2/").partition("/")
        as_service = has_service_token and self.accepts_service_token
        if path.rstrip("/") in ("", "/v2"):
            links = [{"rel": "self", "href": f"{self.url}/v2"}]
            return {"version": {"id": "v2.0", "status": "CURRENT", "links": links}}
        if kind == "deployables":
            names = [name for name in self.devices if query.get("filters.value") in (None, name)]
            return {"deployables": [_deployable(self.devices[name]) for name in names]}
        if kind == "device_profiles":
            return self._answer_for_profiles(method, item or query.get("name"), body)
        if method == "GET" and not item and self.spoiled_lists:
            self.spoiled_lists -= 1
            raise Refused(404)
        if method == "GET":
            return self.requests[item] if item else {"arqs": list(self.requests.values())}
        if method == "POST":
            return {"arqs": self._create(body["device_profile_name"])}
        if method == "DELETE":
            own = [
                u for u, r in self.requests.items() if r["instance_uuid"] == query.get("instance")
            ]
            for name in query["arqs"].split(",") if "arqs" in query else own:
                _refuse_if(self.requests[name]["instance_uuid"] and not as_service, 403)
                self.delete(self.requests[name])
            return None
        _refuse_if(not as_service, 403)
        for name, patch in body.items():
            fields = {change["path"]: change["value"] for change in patch}
            where = fields["/hostname"], fields["/device_rp_uuid"], fields["/instance_uuid"]
            self._bind(self.requests[name], *where)
            # An instant bind is reported to Nova within the call, and Nova knows no hold.
            is_instant = self.requests[name]["state"] != "BindStarted"
            _refuse_if(is_instant and where[2].startswith("acce15ed-"), 400)
        return None

    def _answer_for_profiles(self, method, name, body):
        if method == "GET":
            return {
                "device_profiles": [
                    {"name": known, "groups": groups, "created_at": _iso(self._created.get(known))}
                    for known, groups in self.profiles.items()
                    if name in (None, known)
                ]
            }
        if method == "POST":
            name = body[0]["name"]
            _refuse_if(name in self.profiles, 409)
            self.profiles[name], self._created[name] = body[0]["groups"], self._now()
            return body[0]
        _refuse_if(any(r["device_profile_name"] == name for r in self.requests.values()), 500)
        del self.profiles[name]
        return None

    def _create(self, profile):
        _refuse_if(profile not in self.profiles, 404)
        made = [
            {"uuid": str(uuid.uuid4()), "state": "Initial", "device_profile_name": profile}
            | {"device_profile_group_id": index, "device_rp_uuid": None, "instance_uuid": None}
            for index in range(len(self.profiles[profile]))
        ]
        self.requests.update({request["uuid"]: request for request in made})
        return made

    def _bind(self, request, host, provider, instance):
        device = self._device(provider)
        assert host == device.host
        request.update(state="BindStarted", device_rp_uuid=provider, instance_uuid=instance)
        group = self.profiles[request["device_profile_name"]][request["device_profile_group_id"]]
        image, function = group.get("accel:bitstream_id"), group.get("accel:function_id")
        if function:
            [image] = (
                one["id"] for one in self._images if one.get("accel:function_id") == function
            )
        if function or (image and image != device.record):
            self._jobs.append((request, device, image))
        else:
            self._take_handle(request, device)

    def _take_handle(self, request, device):
        request["state"] = "Bound" if device.handles else "BindFailed"
        device.handles = max(device.handles - 1, 0)

    def _device(self, provider):
        return next(d for d in self.devices.values() if d.provider.uuid == provider)


def _deployable(device):
    traits = enumerate(filter(None, [*device.traits, device.reported]))
    attributes = [{"rc": "FPGA"}, *({f"trait{index}": trait} for index, trait in traits)]
    return {
        "name": device.provider.name,
        "rp_uuid": device.provider.uuid,
        "bitstream_id": device.record,
        "attributes_list": json.dumps(attributes),
        "updated_at": _iso(device.updated),
    }


def _iso(time):
    return time and datetime.datetime.fromtimestamp(time).astimezone().isoformat()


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
        cyborg = self.server.cyborg
        try:
            with cyborg.lock:
                status, reply = 200, cyborg.answer(*call, "X-Service-Token" in self.headers)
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
