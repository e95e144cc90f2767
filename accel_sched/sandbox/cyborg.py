"""As much of Cyborg as the scheduler sees: its device profiles, on a loopback port."""

from __future__ import annotations

import http.server
import json
import threading
import urllib.parse
from collections.abc import Mapping
from typing import Any

import fixtures
from nova import objects

from accel_sched.fpga.profiles import BITSTREAM_ID
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.sandbox.cloud import Sandbox, Server

_GROUP = "device_profile_0"


class Cyborg(fixtures.Fixture):
    """It has a profile for each image, named as the image is, that loads it into one FPGA."""

    def __init__(self, images: list[str]) -> None:
        super().__init__()
        self._profiles = {
            image: {
                "name": image,
                "groups": [{f"resources:{CYBORG_FPGA}": "1", BITSTREAM_ID: image}],
            }
            for image in images
        }

    def _setUp(self) -> None:
        server = _Server(self._profiles)
        self.addCleanup(server.server_close)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        self.nova_conf = f"[cyborg]\nendpoint_override = http://127.0.0.1:{server.server_port}/v2\n"


def groups() -> list[Any]:
    """Return the request groups that Nova's API makes of such a profile."""
    return [objects.RequestGroup(requester_id=_GROUP, resources={CYBORG_FPGA: 1})]


def boot(cloud: Sandbox, profile: str) -> Server:
    return cloud.boot({"accel:device_profile": profile}, requested_resources=groups())


class _Server(http.server.HTTPServer):
    def __init__(self, profiles: Mapping[str, Any]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.profiles = profiles


class _Handler(http.server.BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        profiles = self.server.profiles
        names = urllib.parse.parse_qs(urllib.parse.urlsplit(self.path).query).get("name", profiles)
        found = [profiles[name] for name in names if name in profiles]
        # With no deployables, the scheduler goes by its marks.
        body = json.dumps({"device_profiles": found, "deployables": []})
        self.send_response(http.HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The default writes to standard error."""
