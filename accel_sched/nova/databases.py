"""Nova's databases as a command reads them: servers, their devices and their past.

Like nova-manage, this needs the scheduler's configuration. It reads columns, because some of Nova's
objects write to the database as they load.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from nova import context, exception, objects
from nova.compute import vm_states
from nova.db.main import models
from nova.objects.base import NovaObject

from accel_sched.clients.compute import NovaServer
from accel_sched.errors import ServiceError
from accel_sched.fpga.profiles import FUNCTION_NAME
from accel_sched.model.causes import NO_VALID_HOST
from accel_sched.model.pci_devices import PciDevice
from accel_sched.nova import cells, rows, whole_fleet

T = TypeVar("T")

# No project has this id, so it gets the hosts that are open to all.
_ANY_PROJECT = "accel-sched"


class PastServer(NamedTuple):
    """A server that was asked for, whatever became of it. Times are in UTC."""

    id: str
    project: str
    # The servers of one request share this.
    reservation: str
    # These are the fields of Nova's Flavor as the server has it.
    flavor: Mapping[str, Any]
    created: datetime.datetime
    # This is when it was deleted, or was shelved and gave up its host.
    ended: datetime.datetime | None
    has_run: bool
    was_refused: bool


class Databases:
    """A cell that has failed to answer is not waited for again."""

    def __init__(self) -> None:
        self.context = context.RequestContext(_ANY_PROJECT, _ANY_PROJECT, is_admin=True)
        with reading():
            self.cells = list(objects.CellMappingList.get_all(self.context))
        self.silent: list[Any] = []

    @property
    def silent_names(self) -> list[str]:
        return [cell.name or cell.uuid for cell in self.silent]

    def ask_each(self, question: Callable[[Any], T], some: Sequence[Any]) -> dict[str, T]:
        """Return the answers that come in time, by the cell's uuid. Raise if there is none."""
        silent = {cell.uuid for cell in self.silent}
        asked = [cell for cell in some if cell.uuid not in silent]
        answers = cells.ask_each(self.context, asked, context.CELL_TIMEOUT, question)
        self.silent += [cell for cell in asked if cell.uuid not in answers]
        if some and not answers:
            names = ", ".join(self.silent_names)
            raise ServiceError(f"Nova's database cannot be read: cell {names} did not answer")
        return answers

    def ask_rest(self, question: Callable[[Any], T], some: Sequence[Any]) -> list[T]:
        """Raise if a further cell falls silent, as nothing that has been printed would say so."""
        known = len(self.silent)
        answers = self.ask_each(question, some)
        if names := ", ".join(self.silent_names[known:]):
            raise ServiceError(f"Nova's database cannot be read: cell {names} did not answer")
        return list(answers.values())

    def server(self, uuid: str) -> NovaServer | None:
        """Return None for a server that has been deleted, or never was."""
        return self._in_cell_of(uuid, _server, NovaServer(uuid, "", "BUILD", None, {}))

    def servers_named(self, name: str) -> list[str]:
        server = models.Instance
        query = sa.select(server.uuid, server.display_name).where(
            server.display_name == name, server.deleted == 0
        )
        answers = self.ask_each(functools.partial(rows.select, query=query), self.cells)
        # MySQL compares names without their case.
        return sorted(uuid for some in answers.values() for uuid, own in some if own == name)

    def stored_request(self, uuid: str, known: NovaServer | None) -> Any:
        """Return the RequestSpec that the conductor would next send for the server, or None.

        A server that has run is moved or unshelved within its cell, and is forced onto no host.
        """
        with reading():
            if not (text := rows.request_specs(self.context, [uuid]).get(uuid)):
                return None
            spec = NovaObject.obj_from_primitive(json.loads(text))
            if known and (known.host or known.status == vm_states.SHELVED_OFFLOADED.upper()):
                mapping = objects.InstanceMapping.get_by_instance_uuid(self.context, uuid)
                spec.requested_destination = objects.Destination(cell=mapping.cell_mapping)
                spec.reset_forced_destinations()
        return spec

    def guests_function(self, uuid: str) -> str:
        return self._in_cell_of(uuid, _guests_function, "") or ""

    def pci_devices(self, servers: Collection[str] | None = None) -> list[PciDevice]:
        """Return the devices of these servers, or else all that are usable or have been lost."""
        read = functools.partial(_pci_devices, servers=servers)
        # The hosts of a disabled cell are left out of the fleet, but its servers still run.
        some = [c for c in self.cells if not (c.is_cell0() or (c.disabled and servers is None))]
        answers = self.ask_each(read, some).values() if servers else self.ask_rest(read, some)
        return [device for own in answers for device in own]

    def servers_since(self, time: datetime.datetime | None) -> list[PastServer]:
        """Return those that ran or were asked for since then, or with None, that run now."""
        some = [cell for cell in self.cells if time or not cell.is_cell0()]
        answers = self.ask_rest(functools.partial(_past_servers, since=time), some)
        found = (server for own in answers for server in own)
        return sorted(found, key=lambda server: (server.created, server.id))

    def _in_cell_of(
        self, uuid: str, question: Callable[[Any, str], T | None], unmapped: T
    ) -> T | None:
        try:
            with reading():
                mapping = objects.InstanceMapping.get_by_instance_uuid(self.context, uuid)
        except exception.InstanceMappingNotFound:
            return None
        if not (cell := mapping.cell_mapping):
            return None if mapping.queued_for_delete else unmapped
        return self.ask_each(lambda in_cell: question(in_cell, uuid), [cell])[cell.uuid]


@contextlib.contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except cells.DATABASE_ERRORS as error:
        raise ServiceError(f"Nova's database cannot be read: {cells.first_line(error)}") from None


def _server(in_cell: Any, uuid: str) -> NovaServer | None:
    server, fault = models.Instance, models.InstanceFault
    query = sa.select(server.display_name, server.vm_state, server.task_state, server.host)
    for name, state, task, host in rows.select(
        in_cell, query.where(server.uuid == uuid, server.deleted == 0)
    ):
        faults = sa.select(fault.message).where(fault.instance_uuid == uuid).order_by(fault.id)
        messages = [text for (text,) in rows.select(in_cell, faults)]
        message = messages[-1] if messages and state == vm_states.ERROR else ""
        return NovaServer(uuid, name or "", state.upper(), task, {}, host, message)
    return None


def _guests_function(in_cell: Any, uuid: str) -> str:
    item = models.InstanceSystemMetadata
    query = sa.select(item.value).where(
        item.instance_uuid == uuid, item.key == f"image_{FUNCTION_NAME}", item.deleted == 0
    )
    return next((name for (name,) in rows.select(in_cell, query)), "")


def _pci_devices(in_cell: Any, servers: Collection[str] | None) -> list[PciDevice]:
    node, device, server = models.ComputeNode, models.PciDevice, models.Instance
    query = (
        sa.select(node.uuid, device.address, whole_fleet.CARD, device.vendor_id, device.product_id)
        .add_columns(device.dev_type, device.extra_info.contains("parent_ifname"))
        .add_columns(device.instance_uuid, server.project_id, device.deleted_at, device.status)
        .join(device, device.compute_node_id == node.id)
        .outerjoin(server, server.uuid == device.instance_uuid)
        .where(node.deleted == 0)
        # The last row of an address then says whether the device is still there.
        .order_by(device.deleted == 0, device.id)
    )
    if servers is not None:
        query = query.where(device.instance_uuid.in_(servers), device.deleted == 0)
    latest = {row[:2]: row for row in rows.select(in_cell, query)}
    return [
        PciDevice._make([*row[:6], bool(row[6]), *row[7:10]])
        for _, row in sorted(latest.items())
        if row.deleted_at or row.status in rows.USABLE_DEVICES
    ]


def _past_servers(in_cell: Any, since: datetime.datetime | None) -> list[PastServer]:
    server, extra, fault = models.Instance, models.InstanceExtra, models.InstanceFault
    is_offloaded = server.vm_state == vm_states.SHELVED_OFFLOADED
    ended = sa.case((is_offloaded, server.updated_at), else_=server.deleted_at).label("ended")
    has_run = server.launched_at.is_not(None) | server.host.is_not(None)
    was_refused = sa.exists().where(
        fault.instance_uuid == server.uuid, fault.message.startswith(NO_VALID_HOST)
    )
    is_wanted = ended.is_(None) & has_run
    if since:
        since = since.replace(tzinfo=None)
        is_wanted |= (server.created_at >= since) | (has_run & (ended >= since))
    query = (
        sa.select(server.uuid, server.project_id, server.reservation_id, extra.flavor)
        .add_columns(server.created_at, ended, has_run, was_refused)
        .join(extra, extra.instance_uuid == server.uuid)
        .where(is_wanted, extra.flavor.is_not(None))
    )
    read_flavor = functools.cache(lambda text: json.loads(text)["cur"]["nova_object.data"])
    return [
        PastServer(
            uuid,
            project,
            reservation or uuid,
            read_flavor(flavor),
            created.replace(tzinfo=datetime.timezone.utc),
            end and end.replace(tzinfo=datetime.timezone.utc),
            bool(ran),
            bool(refused and not ran),
        )
        for uuid, project, reservation, flavor, created, end, ran, refused in rows.select(
            in_cell, query
        )
    ]
