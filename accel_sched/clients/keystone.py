"""Keystone's API, for the commands."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.errors import BadInput

if TYPE_CHECKING:
    from accel_sched.clients.rest import Service


def project_id(keystone: Service, name: str) -> str:
    ids = sorted(project["id"] for project in keystone.get("/projects", {"name": name})["projects"])
    if not ids:
        raise BadInput(f"no project is named {name!r}")
    if ids[1:]:
        raise BadInput(f"several domains have a project named {name!r}; give one of {ids}")
    return str(ids[0])
