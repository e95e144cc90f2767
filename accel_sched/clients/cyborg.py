"""Cyborg's device profiles."""

from __future__ import annotations

from accel_sched.clients.rest import Service
from accel_sched.model.bitstreams import Profile


def fetch_profile(cyborg: Service, name: str) -> Profile | None:
    for profile in cyborg.get("/device_profiles", {"name": name})["device_profiles"]:
        # Cyborg reads a comma in the query as a list of names.
        if profile["name"] == name:
            return tuple({key: str(value) for key, value in g.items()} for g in profile["groups"])
    return None
