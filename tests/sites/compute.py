"""The resource tracker of one nova-compute, played with Nova's own NUMA and PCI code."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from nova import objects
from nova.db.main import api as main_db
from nova.db.main import models
from nova.pci import stats, whitelist
from nova.virt import hardware

from accel_sched.errors import Error
from tests.sites.machines import Machine
from tests.sites.pci import Device


class ClaimFailed(Error):
    """The scheduler chose a host that cannot build the server."""


@dataclasses.dataclass(frozen=True)
class _Usage:
    flavor: Any
    topology: Any
    # Nova's PciDevice objects.
    functions: list[Any]


class Compute:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._topology = machine.numa_topology()
        self._usages: dict[str, _Usage] = {}
        self._devices = {device.address: device for device in machine.devices}
        device_spec = sorted({device.model.device_spec() for device in machine.devices})
        self._stats = stats.PciDeviceStats(
            self._topology, dev_filter=whitelist.Whitelist(device_spec)
        )
        for device in machine.devices:
            for number in range(device.count):
                self._stats.add_device(self._function(device, number))

    def claim(self, server: str, flavor: Any, topology: Any, requests: list[Any]) -> None:
        """Test and take what a server asks for, in the order of nova.compute.claims."""
        self._stats.populate_pools_metadata_from_assigned_devices()
        if requests and not self._stats.support_requests(requests, None):
            raise ClaimFailed(f"{self.machine.name} lacks the PCI devices")
        fitted = self._fit(self._topology, topology, requests)
        functions = self._stats.consume_requests(requests, fitted.cells if fitted else None)
        self._hold(server, _Usage(flavor, fitted, functions))

    def assign(
        self, server: str, flavor: Any, topology: Any, devices: Sequence[Device], node: int | None
    ) -> None:
        """Give a server exactly these devices, and fit its topology, if any, on this node."""
        cells = [cell for cell in self._topology.cells if node in (None, cell.id)]
        fitted = self._fit(objects.NUMATopology(cells=cells), topology, [])
        functions = []
        for device in devices:
            pool = self._pool(device.address)
            if not pool["count"]:
                raise ClaimFailed(f"{device.address} is not free on {self.machine.name}")
            pool["count"] -= 1
            functions.append(pool["devices"].pop())
        self._hold(server, _Usage(flavor, fitted, functions))

    def release(self, server: str) -> None:
        """Do nothing for a server that was never built here."""
        if usage := self._usages.pop(server, None):
            self._topology = hardware.numa_usage_from_instance_numa(
                self._topology, usage.topology, free=True
            )
            # Nova 27's add_device would start a second pool for a provider of virtual functions.
            for function in usage.functions:
                pool = self._pool(function.parent_addr or function.address)
                pool["count"] += 1
                pool["devices"].append(function)

    def devices_of(self, server: str) -> list[Device]:
        """A parent is listed once for each of its virtual functions that the server has."""
        functions = self._usages[server].functions
        return [self._devices[a] for a in sorted(f.parent_addr or f.address for f in functions)]

    def free_devices(self) -> list[Device]:
        return [device for device in self.machine.devices if self._pool(device.address)["count"]]

    def usage_of(self, server: str) -> _Usage:
        return self._usages[server]

    def nodes_of(self, server: str) -> list[int]:
        topology = self._usages[server].topology
        return sorted(cell.id for cell in topology.cells) if topology else []

    def report(self, context: Any, empty_pools: bool = False) -> None:
        """Save the ComputeNode. A real one keeps its empty pools only until it restarts."""
        self._stats.populate_pools_metadata_from_assigned_devices()
        pools = [pool for pool in self._stats.to_device_pools_obj() if pool.count or empty_pools]
        flavors = [usage.flavor for usage in self._usages.values()]
        node = objects.ComputeNode.get_by_host_and_nodename(context, *[self.machine.name] * 2)
        node.pci_device_pools = objects.PciDevicePoolList(objects=pools)
        node.numa_topology = self._topology._to_json()
        node.vcpus_used = sum(flavor.vcpus for flavor in flavors)
        guests_ram = sum(flavor.memory_mb for flavor in flavors)
        node.memory_mb_used = self.machine.reserved_host_memory_mb + guests_ram
        node.free_ram_mb = node.memory_mb - node.memory_mb_used
        node.local_gb_used = sum(flavor.root_gb for flavor in flavors)
        node.free_disk_gb = node.disk_available_least = node.local_gb - node.local_gb_used
        node.save()

    def list_devices(self, context: Any) -> None:
        """Fill the tracker's table, as it is now. A real compute keeps that up to date."""
        node = objects.ComputeNode.get_by_host_and_nodename(context, *[self.machine.name] * 2)
        owners = {f.address: server for server, use in self._usages.items() for f in use.functions}
        names = "address", "parent_addr", "vendor_id", "product_id", "dev_type", "numa_node"
        rows = [
            {
                **{name: getattr(function, name) for name in names},
                "label": "",
                "compute_node_id": node.id,
                "instance_uuid": owners.get(function.address),
                "status": "allocated" if function.address in owners else "available",
            }
            for device in self.machine.devices
            for function in (self._function(device, number) for number in range(device.count))
        ]
        table = models.PciDevice.__table__
        with main_db.context_manager.writer.using(context.elevated()) as session:
            session.execute(table.delete().where(table.c.compute_node_id == node.id))
            if rows:
                session.execute(table.insert(), rows)

    def _pool(self, address: str) -> Any:
        return next(pool for pool in self._stats.pools if pool["address"] == address)

    def _fit(self, host_topology: Any, topology: Any, requests: list[Any]) -> Any:
        if topology is None:
            return None
        limits = objects.NUMATopologyLimits(
            cpu_allocation_ratio=self.machine.cpu_allocation_ratio, ram_allocation_ratio=1.0
        )
        fitted = hardware.numa_fit_instance_to_host(
            host_topology, topology, None, limits, pci_requests=requests, pci_stats=self._stats
        )
        if fitted is None:
            raise ClaimFailed(f"the server does not fit the NUMA nodes of {self.machine.name}")
        return fitted

    def _hold(self, server: str, usage: _Usage) -> None:
        self._usages[server] = usage
        self._topology = hardware.numa_usage_from_instance_numa(self._topology, usage.topology)

    def _function(self, device: Device, number: int) -> Any:
        """Virtual functions follow their parent on its bus, eight to a slot."""
        is_virtual = device.model.dev_type == "type-VF"
        virtual_address = f"0000:{device.bus:02x}:{1 + number // 8:02x}.{number % 8}"
        provider = self.machine.device_provider(device)
        return objects.PciDevice(
            address=virtual_address if is_virtual else device.address,
            parent_addr=device.address if is_virtual else None,
            vendor_id=device.model.vendor_id,
            product_id=device.model.product_id,
            dev_type=device.model.dev_type,
            numa_node=device.node,
            extra_info={"rp_uuid": provider.uuid} if provider else {},
        )
