"""Nova's API, for the commands."""

from __future__ import annotations

import re
from typing import Any

from accel_sched.clients.rest import Service

# The first whose flavors include their extra specs.
MICROVERSION = "2.61"
_HEADERS = {"OpenStack-API-Version": f"compute {MICROVERSION}"}


class Compute:
    def __init__(self, service: Service) -> None:
        self._service = service

    def flavors(self) -> list[dict[str, Any]]:
        """Nova's records, over every page. An administrator gets the private ones too."""
        records: dict[str, dict[str, Any]] = {}
        params = {"is_public": "none"}
        while True:
            page = self._get("/flavors/detail", params)
            new = [record for record in page["flavors"] if record["id"] not in records]
            records.update((record["id"], record) for record in new)
            if not (new and page.get("flavors_links")):
                return list(records.values())
            params["marker"] = new[-1]["id"]

    def servers_named(self, name: str) -> list[str]:
        """Their ids, in every project."""
        # Nova reads the name as a regular expression in its database's dialect. All know ".".
        pattern = f"^{re.sub('[^A-Za-z0-9_ -]', '.', name)}$"
        servers = self._get("/servers", {"name": pattern, "all_tenants": "true"})["servers"]
        return sorted(str(server["id"]) for server in servers if server["name"] == name)

    def _get(self, path: str, params: dict[str, str] | None = None) -> Any:
        return self._service.request("GET", path, params=params, headers=_HEADERS)
