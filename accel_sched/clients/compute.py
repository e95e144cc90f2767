"""Nova's API, for the commands."""

from __future__ import annotations

import dataclasses
import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from accel_sched.errors import NoSuchService

if TYPE_CHECKING:
    from accel_sched.clients.rest import Service

# The first whose flavors include their extra specs.
MICROVERSION = "2.61"
_HEADERS = {"OpenStack-API-Version": f"compute {MICROVERSION}"}


class Aggregate(NamedTuple):
    name: str
    # These are the values of nova-compute's ``host`` option.
    hosts: Sequence[str]
    metadata: Mapping[str, str]
    # Placement knows it by this.
    uuid: str = ""

    @property
    def multipliers(self) -> dict[str, str]:
        """The metadata that overrides a weigher's multiplier, Nova's or ours."""
        return {key: text for key, text in self.metadata.items() if key.endswith("_multiplier")}


class NovaServer(NamedTuple):
    id: str
    name: str
    status: str
    # Nova is doing this to it, such as "unshelving".
    task: str | None
    # These are its flavor's extra specs, as they were when it was made.
    specs: Mapping[str, str]
    host: str | None = None
    # A server in the status ERROR has this message.
    fault: str = ""


@dataclasses.dataclass(frozen=True)
class DeadNodes:
    """This holds the uuid of every root provider that Nova does not list as up.

    Placement can keep the provider of a host that has been removed, or that no cell has mapped.
    """

    up: frozenset[str]

    def __contains__(self, uuid: object) -> bool:
        return uuid not in self.up


class Compute:
    def __init__(self, service: Service) -> None:
        self._service = service

    def flavors(self) -> list[dict[str, Any]]:
        """Nova's records, over every page. An administrator gets the private ones too."""
        return list(self._each("/flavors/detail", "flavors", {"is_public": "none"}))

    def aggregates(self) -> list[Aggregate]:
        reply = self._service.request("GET", "/os-aggregates", missing=[404], headers=_HEADERS)
        # Credentials with a fixed endpoint, such as admin_token, give that one for every service.
        if reply is None:
            raise NoSuchService("Nova's endpoint has no list of aggregates")
        listed = reply["aggregates"]
        return [Aggregate(a["name"], a["hosts"], a["metadata"], a.get("uuid", "")) for a in listed]

    def hosts_of_nodes(self) -> dict[str, str]:
        """Return each compute node's host by its uuid. Placement may have another name for it."""
        return {node["id"]: node["service"]["host"] for node in self._nodes()}

    def dead_nodes(self) -> DeadNodes:
        return DeadNodes(frozenset(node["id"] for node in self._nodes() if node["state"] == "up"))

    def servers_named(self, name: str) -> list[str]:
        """Return the ids of the servers with this name, in every project."""
        # Nova reads the name as a regular expression in its database's dialect. All know ".".
        pattern = f"^{re.sub('[^A-Za-z0-9_ -]', '.', name)}$"
        servers = self._get("/servers", {"name": pattern, "all_tenants": "true"})["servers"]
        return sorted(str(server["id"]) for server in servers if server["name"] == name)

    def deletions_since(self, time: datetime.datetime) -> dict[str, datetime.datetime | None]:
        """By id, every server that has changed since, with the time of its deletion, if any."""
        params = {"changes-since": time.isoformat(), "all_tenants": "true"}
        servers = self._each("/servers/detail", "servers", params)
        return {server["id"]: _deletion(server) for server in servers}

    def server(self, uuid: str) -> NovaServer | None:
        reply = self._service.request("GET", f"/servers/{uuid}", missing=[404], headers=_HEADERS)
        if reply is None:
            return None
        # The record of a server whose cell is down lacks most fields.
        record = reply["server"]
        return NovaServer(
            uuid,
            record.get("name", ""),
            record.get("status", "UNKNOWN"),
            record.get("OS-EXT-STS:task_state"),
            record.get("flavor", {}).get("extra_specs", {}),
            record.get("OS-EXT-SRV-ATTR:host"),
            record.get("fault", {}).get("message", ""),
        )

    def _nodes(self) -> Iterator[dict[str, Any]]:
        # Nova drops unmapped nodes from a page, and then omits the link to the next page.
        return self._each("/os-hypervisors/detail", "hypervisors", {}, trust_links=False)

    def _each(
        self, path: str, kind: str, params: dict[str, str], trust_links: bool = True
    ) -> Iterator[dict[str, Any]]:
        seen: set[str] = set()
        while True:
            page = self._get(path, params)
            new = [record for record in page[kind] if record["id"] not in seen]
            seen.update(record["id"] for record in new)
            yield from new
            if not new or (trust_links and not page.get(f"{kind}_links")):
                return
            params = {**params, "marker": new[-1]["id"]}

    def _get(self, path: str, params: dict[str, str]) -> Any:
        return self._service.request("GET", path, params=params, headers=_HEADERS)


def _deletion(server: Mapping[str, Any]) -> datetime.datetime | None:
    if server["status"] != "DELETED":
        return None
    # A server that never reached a host has no time of termination. Both times are in UTC.
    text = server.get("OS-SRV-USG:terminated_at") or server["updated"]
    return datetime.datetime.fromisoformat(text[:19]).replace(tzinfo=datetime.timezone.utc)
