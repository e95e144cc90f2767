"""Stand-ins for Keystone, and for reading from Glance, Cyborg and Nova, on a loopback port."""

import http.server
import json
import threading
import urllib.parse
import uuid


class Services:
    def __init__(self, tls=None):
        """``tls`` is a server's SSLContext."""
        self.images = []
        self.profiles = []
        self.flavors = []
        self.flavors_a_page = 1000
        self.servers = []
        self.aggregates = []
        self.projects = []
        # These are the records of compute nodes, by uuid. None leaves a node out of its page.
        self.hypervisors = {}
        # Every other uuid that this returns is of a node that is up.
        self.list_nodes = list
        self.hypervisors_a_page = 1000
        self.calls = []
        # The certificate that each call's client showed, for those that showed one.
        self.client_certificates = []
        self.tokens_expire_at = "2999-01-01T00:00:00Z"
        self.closed = False
        # An HTTP status, "html", "nonsense", "hang", "drip", "drip headers" or "endless pages".
        self.fault = None
        self.released = threading.Event()
        # Set when a client hangs up on a reply that drips.
        self.hung_up = threading.Event()
        # What a token's service catalog lists: a URL by service type.
        self.endpoints = {}
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.services = self
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.closed = True
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def nova_conf(self):
        return (
            f"[glance]\nendpoint_override = {self.url}/image\n"
            f"[cyborg]\nendpoint_override = {self.url}/accelerator/v2\n"
            "[accel_sched]\nuse_glance = true\n"
        )

    def credentials(self):
        """Lines of a section that signs in here."""
        return (
            f"auth_type = v3password\nauth_url = {self.url}/identity/v3\n"
            "user_id = nova\npassword = secret\nproject_id = service\n"
        )

    def add_image(self, properties):
        """Public and active, unless the properties say otherwise. Returns the id."""
        usual = {"name": "image", "status": "active", "visibility": "public", "owner": "admin"}
        self.images.append({"id": str(uuid.uuid4()), "tags": [], **usual, **properties})
        return self.images[-1]["id"]

    def add_profile(self, name, *groups):
        self.profiles.append({"name": name, "uuid": str(uuid.uuid4()), "groups": list(groups)})

    def add_flavor(self, name, extra_specs, **fields):
        sizes = {"vcpus": 1, "ram": 2048, "disk": 1, "OS-FLV-EXT-DATA:ephemeral": 0, "swap": ""}
        flavor = {"id": str(uuid.uuid4()), "name": name, "extra_specs": extra_specs, **sizes}
        self.flavors.append(flavor | fields)

    def add_server(self, name, server_uuid):
        self.servers.append({"id": server_uuid, "name": name})

    def add_aggregate(self, name, metadata, *nodes):
        """Of the sandbox's hosts, whose services have other names than their nodes here."""
        hosts = {node.uuid: f"{node.name}-service" for node in nodes}
        self.aggregates.append({"name": name, "metadata": metadata, "hosts": [*hosts.values()]})
        self.hypervisors.update({node: {"service": {"host": hosts[node]}} for node in hosts})

    def answer(self, path, query):
        folder, _, last = path.strip("/").rpartition("/")
        if (folder, last) == ("identity/v3/auth", "tokens"):
            return self._token()
        if (folder, last) == ("identity/v3", "projects"):
            return {"projects": [own for own in self.projects if own["name"] == query["name"]]}
        if (folder, last) == ("image/v2", "images"):
            return self._images(query)
        if folder == "image/v2/images":
            return _with_id(self.images, last)
        if (folder, last) == ("accelerator/v2", "device_profiles"):
            names = query.get("name", "").split(",")
            found = [p for p in self.profiles if "name" not in query or p["name"] in names]
            return {"device_profiles": found}
        if (folder, last) == ("accelerator/v2", "deployables"):
            return {"deployables": []}
        if (folder, last) == ("accelerator/v2", "accelerator_requests"):
            return {"arqs": []}
        if (folder, last) == ("compute/flavors", "detail"):
            return self._flavors(query)
        if (folder, last) == ("compute", "os-aggregates"):
            return {"aggregates": self.aggregates}
        if (folder, last) == ("compute/os-hypervisors", "detail"):
            return self._hypervisors(query)
        for kind in ("flavors", "servers"):
            if (folder, last) in (("compute", kind), (f"compute/{kind}", "detail")):
                return {kind: getattr(self, kind)}
            if folder == f"compute/{kind}":
                found = _with_id(getattr(self, kind), last)
                return found and {kind[:-1]: found}
        return None

    def _token(self):
        catalog = [
            {"type": kind, "endpoints": [{"interface": "public", "url": url}]}
            for kind, url in {"identity": f"{self.url}/identity", **self.endpoints}.items()
        ]
        token = {"methods": ["password"], "expires_at": self.tokens_expire_at, "catalog": catalog}
        return {"token": token}

    def _flavors(self, query):
        flavors = self.flavors
        if "marker" in query:
            flavors = flavors[flavors.index(_with_id(flavors, query["marker"])) + 1 :]
        if query.get("is_public", "").lower() != "none":
            flavors = [f for f in flavors if f.get("os-flavor-access:is_public", True)]
        more = {"flavors_links": [{"rel": "next"}]} if len(flavors) >= self.flavors_a_page else {}
        return {"flavors": flavors[: self.flavors_a_page], **more}

    def _hypervisors(self, query):
        nodes = list(dict.fromkeys([*self.list_nodes(), *self.hypervisors]))
        start = nodes.index(query["marker"]) + 1 if "marker" in query else 0
        page = [
            {"id": node, "state": "up", "service": {"host": node}, **record}
            for node in nodes[start : start + self.hypervisors_a_page]
            if (record := self.hypervisors.get(node, {})) is not None
        ]
        is_full = len(page) == self.hypervisors_a_page
        return {"hypervisors": page, "hypervisors_links": [{"rel": "next"}] * is_full}

    def _images(self, query):
        images = self.images
        if self.fault == "endless pages":
            return {"images": [{**images[0], "id": str(uuid.uuid4())}], "next": "/v2/images"}
        if "marker" in query:
            images = images[images.index(_with_id(images, query["marker"])) + 1 :]
        for key, value in query.items():
            if key == "os_hidden":
                continue
            if key not in ("marker", "limit") and (key, value) != ("visibility", "all"):
                images = [image for image in images if image.get(key) == value]
        hidden = query.get("os_hidden", "false").lower() == "true"
        images = [image for image in images if image.get("os_hidden", False) == hidden]
        limit = min(int(query.get("limit", 25)), 1000)
        page = {"images": images[:limit]}
        if len(page["images"]) == limit:
            following = {**query, "marker": page["images"][-1]["id"]}
            page["next"] = f"/v2/images?{urllib.parse.urlencode(following)}"
        return page


def _with_id(items, wanted):
    return next((item for item in items if item["id"] == wanted), None)


class _Handler(http.server.BaseHTTPRequestHandler):
    # So that clients keep their connections, as they do with the real services.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    def do_GET(self):
        services = self.server.services
        if services.closed:
            self.close_connection = True
            return
        services.calls.append(self.path)
        if services.url.startswith("https") and (shown := self.connection.getpeercert()):
            services.client_certificates.append(shown)
        if services.fault == "hang":
            services.released.wait(30)
        if services.fault in ("drip", "drip headers"):
            self._drip(b"\r\n{" if services.fault == "drip" else b"Server: ")
            return
        url = urllib.parse.urlsplit(self.path)
        found = services.answer(url.path, dict(urllib.parse.parse_qsl(url.query)))
        bodies = {"html": "<h1>Bad gateway</h1>", "nonsense": "[1]"}
        body = bodies.get(services.fault, json.dumps(found)).encode()
        usual_status = 200 if found else 404
        self.send_response(services.fault if isinstance(services.fault, int) else usual_status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Subject-Token", "token")
        self.end_headers()
        self.wfile.write(body)

    def _drip(self, start):
        services = self.server.services
        self.close_connection = True
        try:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n" + start)
            while not services.released.wait(0.02):
                self.wfile.write(b" ")
        except OSError:
            services.hung_up.set()

    def log_message(self, *_):
        pass
