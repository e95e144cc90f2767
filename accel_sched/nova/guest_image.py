"""The function that a server's guest image requires, from Nova's own record of the server.

Nova copies every property of the image, or of the boot volume, into the server's system metadata,
and replaces them before it schedules a rebuild. A request spec keeps only those that Nova knows.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from nova import context as nova_context
from nova import exception, objects

from accel_sched.fpga.profiles import FUNCTION_NAME


def function_of(instance: Any) -> str:
    """Return the function's name, which is empty for most images."""
    return str(instance.system_metadata.get(f"image_{FUNCTION_NAME}", ""))


def look_up_function(servers: Sequence[str], cell: Any) -> str:
    """A batch's servers share their image, and any of them may have just been deleted."""
    context = nova_context.get_admin_context()
    for server in servers:  # A new server is in no cell yet.
        with contextlib.suppress(exception.BuildRequestNotFound):
            return function_of(objects.BuildRequest.get_by_instance_uuid(context, server).instance)
    target = nova_context.target_cell(context, cell)
    with contextlib.suppress(exception.InstanceNotFound), target as in_cell:
        return function_of(objects.Instance.get_by_uuid(in_cell, servers[0], ["system_metadata"]))
    return ""
