"""Where a server is before it moves."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from nova import exception, objects
from nova.compute import task_states

from accel_sched.errors import ServiceError
from accel_sched.nova.cells import Cells
from accel_sched.nova.request_spec import field


class Origin(NamedTuple):
    host: str
    is_live_migration: bool = False


def of_server(context: Any, spec: Any, cells: Cells) -> Origin | None:
    """Return None for a boot or an unshelve. A resize that may stay on its host names none."""

    def read(in_cell: Any) -> Any:
        with contextlib.suppress(exception.InstanceNotFound):
            return objects.Instance.get_by_uuid(in_cell, spec.instance_uuid, expected_attrs=[])

    if cell := field(field(spec, "requested_destination"), "cell"):
        with contextlib.suppress(ServiceError):
            if server := cells.ask(context, cell, read):
                is_live = server.task_state == task_states.MIGRATING
                return Origin(server.host, is_live) if server.host else None
    ignored = field(spec, "ignore_hosts")
    return Origin(ignored[0]) if ignored else None
