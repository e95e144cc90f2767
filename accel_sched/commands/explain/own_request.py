"""The request of a server that exists, for ``explain --server``."""

from __future__ import annotations

from typing import NamedTuple

from accel_sched.commands.allocation import holdings
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, SchedulerView, View
from accel_sched.errors import BadInput
from accel_sched.model.causes import NO_VALID_HOST
from accel_sched.request.boot_options import BootOptions
from accel_sched.text import printable

_PORTS = "Nova does not store what a server's ports ask of placement, so that is left out."
_HOST = "Nor does it store a --host. If the request had one, give it here."


class OwnRequest(NamedTuple):
    flavor: Flavor
    boot: BootOptions
    servers: int
    notes: list[str]


def read(view: View, name_or_id: str, host: str | None, servers: int | None) -> OwnRequest:
    """``host`` and ``servers`` are what the operator has given, if anything."""
    if not isinstance(view, SchedulerView):
        raise BadInput(f"only Nova's database has a server's own request: {HOW_TO_SEE_ALL}")
    from accel_sched.nova import dry_request, request_spec

    server = holdings.find_server(view.deployment.servers, name_or_id)
    flavor, boot = view.stored_request(server)
    if host:
        dry_request.request_host(boot.stored, host)
    known = view.databases.server(server)
    fault = known.fault.strip() if known else ""
    # Nova refuses all the servers of a request together, so this one may well fit by itself.
    if not servers and fault.startswith(NO_VALID_HOST) and not boot.leaves:
        servers = request_spec.field(boot.stored, "num_instances")
    servers = servers or 1

    said = f"This puts the request of server {server} to the cloud as it is now."
    said += f" It runs on {boot.leaves}, so this is for a move." * bool(boot.leaves)
    said += f" It is for {servers} servers." * (servers > 1)
    notes = [said, _PORTS if host else f"{_PORTS} {_HOST}"]
    notes += [printable(f"The server's fault says: {fault}")] * bool(fault)
    return OwnRequest(flavor, boot, servers, notes)
