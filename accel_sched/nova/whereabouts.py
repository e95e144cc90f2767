"""Where a server's group is, and where the server itself is before it moves."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import os_resource_classes as orc
from nova import context as nova_context
from nova import exception, objects
from nova.compute import task_states

from accel_sched.errors import ServiceError
from accel_sched.nova import request_spec
from accel_sched.nova.request_spec import field
from accel_sched.schedule.services import Services

# This many of a group's latest members are looked up in placement.
MAX_LOOKUPS = 8


class Origin(NamedTuple):
    host: str
    is_live_migration: bool = False


def of_group(spec: Any, servers: Sequence[str], services: Services) -> list[str]:
    """Nova lists a member's host only once it is building there, which is too late for a stack."""
    if hosts := request_spec.group_hosts(spec):
        return hosts
    members = field(field(spec, "instance_group"), "members") or ()
    others = [member for member in members if member not in servers]
    with contextlib.suppress(ServiceError):
        for member in others[-MAX_LOOKUPS:]:
            held = services.placement.allocations(member)
            if nodes := [uuid for uuid, amounts in held.items() if orc.MEMORY_MB in amounts]:
                return [facts.name for facts in services.nova.load(nodes).values()]
    return []


def of_server(context: Any, spec: Any) -> Origin | None:
    """Return None for a boot or an unshelve. A resize that may stay on its host names none."""
    if cell := field(field(spec, "requested_destination"), "cell"):
        target = nova_context.target_cell(context.elevated(), cell)
        with contextlib.suppress(exception.InstanceNotFound), target as in_cell:
            server = objects.Instance.get_by_uuid(in_cell, spec.instance_uuid, expected_attrs=[])
            is_live = server.task_state == task_states.MIGRATING
            return Origin(server.host, is_live) if server.host else None
    ignored = field(spec, "ignore_hosts")
    return Origin(ignored[0]) if ignored else None
