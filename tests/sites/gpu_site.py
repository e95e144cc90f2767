"""A site with GPU hosts: the sandbox's scheduler, and a nova-compute for each machine."""

from __future__ import annotations

import collections
import dataclasses
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nova import objects
from nova.compute import utils as compute_utils
from nova.virt import hardware

from accel_sched.sandbox.cloud import Sandbox, Server
from accel_sched.sandbox.configurations import WEIGHERS
from accel_sched.sandbox.hardware import Provider
from tests.sites import pci
from tests.sites.compute import Compute
from tests.sites.machines import GIB, Machine

PINNED = {"hw:cpu_policy": "dedicated"}


@dataclasses.dataclass(frozen=True)
class Guest:
    """A server that its host has built."""

    uuid: str
    host: str
    devices: list[pci.Device]
    # The host's NUMA nodes that it runs on. A server without a NUMA topology has none.
    nodes: list[int]
    alternates: list[Server]

    def having(self, model: pci.Model) -> list[pci.Device]:
        return [device for device in self.devices if device.model == model]


class GpuSite:
    def __init__(
        self,
        cloud: Sandbox,
        mode: pci.Mode,
        machines: Iterable[Machine],
        nova_conf: str = WEIGHERS,
        placement_conf: str = "",
    ) -> None:
        """Replace the sandbox's fleet, and restart its scheduler."""
        self.cloud, self.mode = cloud, mode
        self.computes: dict[str, Compute] = {}
        self._specs: dict[str, Any] = {}
        self._built_on: dict[str, str] = {}
        for machine in machines:
            if machine.report_in_placement is None:
                reports = mode is not pci.Mode.TRACKER
                machine = dataclasses.replace(machine, report_in_placement=reports)
            self.computes[machine.name] = Compute(machine)
        cloud.reset(*(compute.machine.provider_tree() for compute in self.computes.values()))
        for compute in self.computes.values():
            compute.report(cloud.context)
        self.restart(nova_conf, placement_conf)

    def restart(self, nova_conf: str, placement_conf: str = "") -> None:
        """Start a new scheduler. These lines of nova.conf override those of the site's mode."""
        self.cloud.restart(pci.scheduler_conf(self.mode) + nova_conf, placement_conf)
        for server, host in self._built_on.items():
            self._instances(host)[server] = objects.Instance(uuid=server)

    def request_spec(
        self,
        aliases: str = "",
        extra_specs: Mapping[str, str] | None = None,
        *,
        ports: Sequence[str] = (),
        **fields: Any,
    ) -> Any:
        """``aliases`` is like "gpu:2,nic:1". ``ports`` has each SR-IOV port's physical network.

        The other arguments are those of ``Sandbox.request_spec``.
        """
        specs = {"pci_passthrough:alias": aliases} if aliases else {}
        spec = self.cloud.request_spec({**specs, **(extra_specs or {})}, **fields)
        spec.numa_topology = hardware.numa_get_constraints(spec.flavor, spec.image)
        spec.pci_requests.requests += [_port_request(network) for network in ports]
        if policy := hardware.get_pci_numa_policy_constraint(spec.flavor, spec.image):
            for request in spec.pci_requests.requests:
                request.numa_policy = policy
        return spec

    def schedule(self, spec: Any, count: int = 1) -> list[Server]:
        """Select and claim in placement. No compute hears of a server until ``build``."""
        uuids = [spec.instance_uuid, *(str(uuid.uuid4()) for _ in range(count - 1))]
        if group := spec.instance_group:
            # The API adds the servers to their group before they are scheduled.
            group.members = list(dict.fromkeys([*group.members, *uuids]))
        # The scheduler writes its own NUMA fits into the spec, and a compute does not get those.
        self._specs.update(dict.fromkeys(uuids, spec.obj_clone()))
        return self.cloud.schedule_servers(spec, uuids)

    def build(self, server: Server) -> Guest:
        """Claim on the server's host, and report. Raises ClaimFailed."""
        self.claim(server)
        return self._report_guest(server.uuid, self.computes[server.host], server.alternates)

    def claim(self, server: Server) -> None:
        """Take the server's devices and NUMA nodes on its host, which does not report them yet."""
        spec, compute = self._specs[server.uuid].obj_clone(), self.computes[server.host]
        requests = spec.pci_requests.requests
        mapping = {
            suffix: [Provider(name).uuid for name in names]
            for suffix, names in server.groups.items()
        }
        compute_utils.update_pci_request_with_placement_allocations(None, None, requests, mapping)
        compute.claim(server.uuid, spec.flavor, spec.numa_topology, requests)
        if self.mode is pci.Mode.HALFWAY:
            self._heal_allocations(server.uuid, compute)

    def boot(self, *args: Any, **fields: Any) -> Guest:
        """Schedule and build. The arguments are those of ``request_spec``."""
        return self.boot_many(1, *args, **fields)[0]

    def boot_many(self, count: int, *args: Any, **fields: Any) -> list[Guest]:
        servers = self.schedule(self.request_spec(*args, **fields), count)
        return [self.build(server) for server in servers]

    def occupy(
        self,
        host: str,
        *devices: pci.Device,
        vcpus: int = 1,
        ram: int = GIB,
        pinned_to: int | None = None,
    ) -> Guest:
        """Put a server with these devices on a host.

        ``pinned_to`` is a NUMA node. A host without shared CPUs pins the server in any case.
        """
        compute = self.computes[host]
        is_pinned = pinned_to is not None or not any(n.shared_cpus for n in compute.machine.nodes)
        spec = self.request_spec("", PINNED if is_pinned else {}, vcpus=vcpus, ram=ram)
        server = spec.instance_uuid
        compute.assign(server, spec.flavor, spec.numa_topology, devices, pinned_to)
        own = {"PCPU" if is_pinned else "VCPU": vcpus, "MEMORY_MB": ram, "DISK_GB": spec.root_gb}
        allocations = {Provider(host).uuid: own, **_device_allocations(server, compute)}
        self.cloud.placement.client.allocate(server, allocations, "neighbour", "neighbour")
        return self._report_guest(server, compute, [])

    def delete(self, server: Guest | Server) -> None:
        self.cloud.placement.client.delete_allocations(server.uuid)
        self._instances(server.host).pop(server.uuid, None)
        if host := self._built_on.pop(server.uuid, None):
            self.computes[host].release(server.uuid)
            self.computes[host].report(self.cloud.context)

    def group(self, policy: str, *members: Guest | Server) -> Any:
        """A server group for ``instance_group``. Only members that are built have a host."""
        uuids = [member.uuid for member in members]
        hosts = {self._built_on[server] for server in uuids if server in self._built_on}
        return objects.InstanceGroup(
            policy=policy, policies=[policy], rules={}, members=uuids, hosts=sorted(hosts)
        )

    def _report_guest(self, server: str, compute: Compute, alternates: list[Server]) -> Guest:
        host = self._built_on[server] = compute.machine.name
        compute.report(self.cloud.context)
        self._instances(host)[server] = objects.Instance(uuid=server)
        return Guest(server, host, compute.devices_of(server), compute.nodes_of(server), alternates)

    def _heal_allocations(self, server: str, compute: Compute) -> None:
        """The scheduler did not claim the devices, so nova-compute adds them to the allocation."""
        if missing := _device_allocations(server, compute):
            api, path = self.cloud.placement.api, f"/allocations/{server}"
            body = api.get(path)
            body["allocations"].update({rp: {"resources": held} for rp, held in missing.items()})
            api.request("PUT", path, body)

    def _instances(self, host: str) -> Any:
        """The scheduler's list of the servers on a host, which the affinity filters read."""
        return self.cloud.scheduler.host_manager._instance_info[host]["instances"]


def _port_request(physical_network: str) -> Any:
    """The request that Nova's API makes for a port whose VNIC type is "direct"."""
    spec = {"physical_network": physical_network, "remote_managed": "False"}
    port, request = str(uuid.uuid4()), str(uuid.uuid4())
    return objects.InstancePCIRequest(
        count=1, spec=[spec], alias_name=None, request_id=request, requester_id=port
    )


def _device_allocations(server: str, compute: Compute) -> dict[str, dict[str, int]]:
    return {
        provider.uuid: {device.model.resource_class: count}
        for device, count in collections.Counter(compute.devices_of(server)).items()
        if (provider := compute.machine.device_provider(device))
    }
