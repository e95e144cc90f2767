"""Cyborg's device profiles, deployables and accelerator requests. It pages none of its lists."""

from __future__ import annotations

import datetime
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from accel_sched.errors import HttpError, NoSuchService
from accel_sched.model.groups import Profile

if TYPE_CHECKING:
    from accel_sched.clients.rest import Service

# The states of an accelerator request that matter here.
BIND_STARTED = "BindStarted"
BOUND = "Bound"
BIND_FAILED = "BindFailed"

_REQUESTS = "/accelerator_requests"


class Deployable(NamedTuple):
    # The image that Cyborg last programmed, and will not program again.
    image: str | None = None
    # What the agent last read from the device.
    traits: frozenset[str] = frozenset()
    # When the record last changed, in seconds since the epoch.
    updated: float = 0


class StoredProfile(NamedTuple):
    name: str
    groups: Profile
    # This is in seconds since the epoch.
    created: float


class CyborgRequest(NamedTuple):
    """An accelerator request, which Cyborg also calls an ARQ."""

    uuid: str
    state: str
    profile: str
    # Both are None until a bind starts.
    provider: str | None = None
    instance: str | None = None

    @property
    def occupies(self) -> bool:
        """It has one of the device's attach handles, or is about to take one."""
        return self.state in (BIND_STARTED, BOUND)


class Cyborg:
    """Only an administrator sees the requests of other projects."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def deployables(self) -> dict[str, Deployable]:
        """The keys are the uuids of their resource providers."""
        records = self._service.get("/deployables")["deployables"]
        return {r["rp_uuid"]: _deployable(r) for r in records if r.get("rp_uuid")}

    def deployable(self, name: str) -> Deployable | None:
        """It has its provider's name. Cyborg cannot look one up by its provider's uuid."""
        params = {"filters.field": "name", "filters.value": name}
        # Credentials with a fixed endpoint, such as admin_token, give that one for every service.
        reply = self._service.get("/deployables", params, missing=[404])
        records = (r for r in (reply or {}).get("deployables", ()) if r["name"] == name)
        return next(map(_deployable, records), None)

    def requests(self) -> list[CyborgRequest]:
        # Cyborg answers 404 if a load ends, and its profile goes, while it makes the list.
        reply = self._service.get(_REQUESTS, missing=[404]) or self._service.get(_REQUESTS)
        return [_request(record) for record in reply["arqs"]]

    def request(self, uuid: str) -> CyborgRequest | None:
        record = self._service.get(f"{_REQUESTS}/{uuid}", missing=[404])
        return _request(record) if record else None

    def profiles(self, name: str | None = None) -> list[StoredProfile]:
        records = self._service.get("/device_profiles", {"name": name})["device_profiles"]
        return [
            StoredProfile(r["name"], _groups(r), _seconds(r.get("created_at"))) for r in records
        ]

    def create_profile(self, name: str, groups: Sequence[Mapping[str, str]]) -> None:
        self._service.request("POST", "/device_profiles", [{"name": name, "groups": groups}])

    def delete_profile(self, name: str) -> None:
        """It may be gone already. Cyborg refuses while a request refers to it."""
        self._service.request("DELETE", f"/device_profiles/{name}", missing=[404])

    def create_request(self, profile: str) -> CyborgRequest:
        reply = self._service.request("POST", _REQUESTS, {"device_profile_name": profile})
        return _request(reply["arqs"][0])

    def bind(self, request: CyborgRequest, host: str, provider: str, instance: str) -> None:
        """Programming goes on after the reply."""
        fields = {"hostname": host, "device_rp_uuid": provider, "instance_uuid": instance}
        patch = [{"op": "add", "path": f"/{name}", "value": v} for name, v in fields.items()]
        self._as_service("PATCH", {request.uuid: patch})

    def delete_request(self, request: CyborgRequest) -> None:
        """It may be gone already. Deleting one in BindStarted can leak its attach handle."""
        params = {"arqs": request.uuid}
        if request.instance:
            self._as_service("DELETE", params=params, missing=[404])
        else:
            self._service.request("DELETE", _REQUESTS, params=params, missing=[404])

    def _as_service(self, method: str, body: Any = None, **options: Any) -> None:
        headers = {"X-Service-Token": self._service.token()}
        try:
            self._service.request(method, _REQUESTS, body, headers=headers, **options)
        except HttpError as error:
            if error.status not in (401, 403):
                raise
            message = f"{error}; the user needs the roles admin and service"
            raise HttpError(message, error.status, error.code) from None


def fetch_profile(cyborg: Service, name: str) -> Profile | None:
    # Cyborg reads a comma in the query as a list of names.
    return _by_name(cyborg.get("/device_profiles", {"name": name})).get(name)


def list_profiles(cyborg: Service) -> dict[str, Profile]:
    reply = cyborg.get("/device_profiles", missing=[404])
    # Credentials with a fixed endpoint, such as admin_token, give that one for every service.
    if reply is None:
        raise NoSuchService(f"{cyborg.name}'s endpoint has no list of device profiles")
    return _by_name(reply)


def _by_name(reply: Any) -> dict[str, Profile]:
    return {record["name"]: _groups(record) for record in reply["device_profiles"]}


def _groups(record: Mapping[str, Any]) -> Profile:
    return tuple({key: str(value) for key, value in group.items()} for group in record["groups"])


def _deployable(record: Mapping[str, Any]) -> Deployable:
    attributes = json.loads(record.get("attributes_list") or "[]")
    traits = (v for pair in attributes for key, v in pair.items() if key.startswith("trait"))
    updated = _seconds(record.get("updated_at"))
    return Deployable(record.get("bitstream_id"), frozenset(traits), updated)


def _seconds(time: str | None) -> float:
    return datetime.datetime.fromisoformat(time).timestamp() if time else 0


def _request(record: Mapping[str, Any]) -> CyborgRequest:
    bound_to = record.get("device_rp_uuid"), record.get("instance_uuid")
    return CyborgRequest(record["uuid"], record["state"], record["device_profile_name"], *bound_to)
