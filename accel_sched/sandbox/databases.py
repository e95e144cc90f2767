"""Nova's API and cell databases, and the records that nova-compute would keep there."""

from __future__ import annotations

import collections
import datetime
import json
import pathlib
import uuid
from collections.abc import Sequence
from typing import Any

import fixtures
from nova import context, objects
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as main_db
from nova.db.main import models as main_models
from oslo_db.sqlalchemy import enginefacade

from accel_sched.sandbox.hardware import Provider, aggregates

# Amounts by provider's uuid and resource class.
Usages = collections.Counter[tuple[str, str]]

# These tables say what servers there are, and go with the hosts.
_SERVERS_IN_CELL = (
    main_models.PciDevice,
    main_models.Migration,
    main_models.InstanceExtra,
    main_models.InstanceFault,
    main_models.Instance,
)
_SERVERS_IN_API = (
    api_models.InstanceGroupMember,
    api_models.InstanceGroupPolicy,
    api_models.InstanceGroup,
    api_models.BuildRequest,
    api_models.InstanceMapping,
    api_models.RequestSpec,
)


class Databases(fixtures.Fixture):
    def _setUp(self) -> None:
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.cell_url = f"sqlite:///{folder}/cell.db"
        self.api_url = f"sqlite:///{folder}/api.db"
        self._api = self._create(api_db, api_models, self.api_url)
        self._cell = self._create(main_db, main_models, self.cell_url)
        self._mapping = objects.CellMapping(
            context.get_admin_context(),
            uuid=str(uuid.uuid4()),
            name="cell1",
            transport_url="none:///",
            database_connection=self.cell_url,
        )
        self._mapping.create()
        self.useFixture(fixtures.MonkeyPatch("nova.context.CELLS", []))
        self.useFixture(fixtures.MonkeyPatch("nova.context.CELL_CACHE", {}))

    def replace_hosts(self, hosts: Sequence[Provider]) -> None:
        seen_up = datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)
        service = {
            "binary": "nova-compute",
            "topic": "compute",
            "last_seen_up": seen_up,
            "version": objects.service.SERVICE_VERSION,
        }
        for model in _SERVERS_IN_CELL:
            _fill(self._cell, model, [])
        _fill(self._cell, main_models.Service, [{"host": h.name, **service} for h in hosts])
        _fill(self._cell, main_models.ComputeNode, [_compute_node(h) for h in hosts])
        for model in *_SERVERS_IN_API, api_models.FlavorExtraSpecs, api_models.Flavors:
            _fill(self._api, model, [])
        cell_id = self._mapping.id
        _fill(
            self._api, api_models.HostMapping, [{"host": h.name, "cell_id": cell_id} for h in hosts]
        )

    def replace_aggregates(self, hosts: Sequence[Provider]) -> None:
        named, members, metadata = [], [], []
        for number, aggregate in enumerate(aggregates(hosts), 1):
            named.append({"id": number, "uuid": aggregate.uuid, "name": aggregate.name})
            members += [{"aggregate_id": number, "host": host} for host in aggregate.hosts]
            metadata += [{"aggregate_id": number, "key": aggregate.key, "value": aggregate.value}]
        _fill(self._api, api_models.Aggregate, named)
        _fill(self._api, api_models.AggregateHost, members)
        _fill(self._api, api_models.AggregateMetadata, metadata)

    def set_usage(self, host: Provider, used: Usages) -> None:
        nodes = main_models.ComputeNode.__table__
        update = nodes.update().where(nodes.c.uuid == host.uuid)
        with self._cell.begin() as connection:
            connection.execute(update.values(_usage(host, used)))

    def _create(self, api: Any, models: Any, url: str) -> Any:
        # Nova's own factory can be configured only once in a process.
        factory = enginefacade.transaction_context()
        factory.configure(connection=url, sqlite_synchronous=False)
        self.addCleanup(api.context_manager.patch_factory(factory))
        engine = factory.writer.get_engine()
        self.addCleanup(engine.dispose)
        models.BASE.metadata.create_all(engine)
        return engine


def _fill(engine: Any, model: Any, rows: list[dict[str, Any]]) -> None:
    with engine.begin() as connection:
        connection.execute(model.__table__.delete())
        if rows:
            connection.execute(model.__table__.insert(), rows)


def _compute_node(host: Provider) -> dict[str, Any]:
    return {
        **dict.fromkeys(("host", "hypervisor_hostname"), host.name),
        **_usage(host, collections.Counter()),
        **{
            f"{kind}_allocation_ratio": host.limits.get(name, {}).get("allocation_ratio", 1.0)
            for kind, name in (("cpu", "VCPU"), ("ram", "MEMORY_MB"), ("disk", "DISK_GB"))
        },
        "uuid": host.uuid,
        "vcpus": host.inventory.get("VCPU", 0) + host.inventory.get("PCPU", 0),
        "memory_mb": host.inventory["MEMORY_MB"],
        "local_gb": host.inventory["DISK_GB"],
        "hypervisor_type": "QEMU",
        "hypervisor_version": 1,
        "cpu_info": "{}",
        "metrics": "[]",
        "supported_instances": "[]",
        "mapped": 1,
    }


def _usage(host: Provider, used: Usages) -> dict[str, Any]:
    vcpus, ram, disk = (used[host.uuid, name] for name in ("VCPU", "MEMORY_MB", "DISK_GB"))
    return {
        **dict.fromkeys(("free_disk_gb", "disk_available_least"), host.inventory["DISK_GB"] - disk),
        "free_ram_mb": host.inventory["MEMORY_MB"] - ram,
        "vcpus_used": vcpus,
        "memory_mb_used": ram,
        "local_gb_used": disk,
        "pci_stats": _pci_stats(host, used),
    }


def _pci_stats(host: Provider, used: Usages) -> str | None:
    """A pool for each device that has something free, as nova-compute stores them."""
    pools = [
        objects.PciDevicePool(
            count=total - used[device.uuid, name],
            tags={"dev_type": "type-PCI", "rp_uuid": device.uuid},
            **device.pci._asdict(),
        )
        for device in host.children
        for name, total in device.inventory.items()
        if device.pci and used[device.uuid, name] < total
    ]
    return (
        json.dumps(objects.PciDevicePoolList(objects=pools).obj_to_primitive()) if pools else None
    )
