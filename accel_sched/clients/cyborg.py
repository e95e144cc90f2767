"""Cyborg's device profiles."""

from __future__ import annotations

from typing import Any

from accel_sched.clients.rest import NoSuchService, Service
from accel_sched.model.bitstreams import Profile


def fetch_profile(cyborg: Service, name: str) -> Profile | None:
    # Cyborg reads a comma in the query as a list of names.
    return _by_name(cyborg.get("/device_profiles", {"name": name})).get(name)


def list_profiles(cyborg: Service) -> dict[str, Profile]:
    """Cyborg does not page this list."""
    reply = cyborg.get("/device_profiles", missing=[404])
    # Credentials with a fixed endpoint, such as admin_token, give that one for every service.
    if reply is None:
        raise NoSuchService(f"{cyborg.name}'s endpoint has no list of device profiles")
    return _by_name(reply)


def _by_name(reply: Any) -> dict[str, Profile]:
    return {
        profile["name"]: tuple({key: str(v) for key, v in g.items()} for g in profile["groups"])
        for profile in reply["device_profiles"]
    }
