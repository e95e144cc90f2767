"""A cloud of libvirt hosts for each test, and what a test may do with it and ask of it."""

from __future__ import annotations

import collections
import enum
import time
from collections.abc import Callable, Mapping
from typing import Any

import fixtures
from nova import context, objects
from nova.compute import pci_placement_translator
from nova.conf import CONF
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import base

from accel_sched import conf
from nova_tests.gpus import machines
from nova_tests.gpus.machines import Machine

NOVA_WEIGHERS = "nova.scheduler.weights.all_weighers"
DOCUMENTED_WEIGHERS = f"{NOVA_WEIGHERS},accel_sched.all_weighers"

# A flavor has this share of a host for each GPU, so eight GPUs need a host with no other server.
CPUS_PER_GPU = 4
RAM_GIB_PER_GPU = 30

IMAGE = "155d900f-4e14-4e4c-a73d-069cbf4541e6"  # Nova's fake Glance has it.
HOST = "OS-EXT-SRV-ATTR:host"
# Only a test that hangs waits this long, however busy the machine is.
PATIENCE_SECONDS = 60


class Mode(enum.Enum):
    # Nova's default: only the PCI tracker knows the devices.
    TRACKER = enum.auto()
    # Hosts report their devices to placement, but the scheduler does not ask for them there.
    HALFWAY = enum.auto()
    PLACEMENT = enum.auto()


class GpuTestCase(base.ServersTestBase):
    """Servers and flavors are passed around by their ids, and hosts by their names."""

    MODE = Mode.TRACKER
    # A control runs on stock Nova, to show that the scenario is not passed without the plugin.
    IS_CONTROL = False

    ADMIN_API = True
    # From 2.95 an evacuated server is left stopped.
    microversion = "2.94"

    def setUp(self) -> None:
        # A cast must return at once, as on a real site, or the API would report the errors that
        # follow it. Nova 27's base class has no switch for this.
        self._patch("nova.tests.fixtures.CastAsCallFixture", lambda test: fixtures.Fixture())
        super().setUp()
        self.flags(device_spec=machines.DEVICE_SPECS, alias=machines.ALIASES, group="pci")
        self.flags(report_in_placement=self.MODE is not Mode.TRACKER, group="pci")
        self.flags(pci_in_placement=self.MODE is Mode.PLACEMENT, group="filter_scheduler")
        self.flags(instances=-1, cores=-1, ram=-1, group="quota")
        if "response_validation" in CONF.api:
            # Nova's tests check each reply against its schema, which is slow.
            self.flags(response_validation="ignore", group="api")
        self._patch(
            "nova.virt.libvirt.host.Host.get_online_cpus",
            lambda host: set(range(host.get_connection().host_info.cpus)),
        )
        # A resize would copy the disks over SSH.
        self._patch(
            "nova.virt.libvirt.driver.LibvirtDriver.migrate_disk_and_power_off",
            lambda *args, **kwargs: "{}",
        )
        self._context = context.get_admin_context()
        self._racks: dict[str, int] = {}
        self._unreported: set[str] = set()

    def _setup_scheduler_service(self) -> Any:
        filters = [*CONF.filter_scheduler.enabled_filters]
        filters += ["PciPassthroughFilter", "NUMATopologyFilter"]
        weighers = NOVA_WEIGHERS if self.IS_CONTROL else DOCUMENTED_WEIGHERS
        self.flags(enabled_filters=filters, weight_classes=weighers, group="filter_scheduler")
        self.flags(group=conf.GROUP, **self.options())
        return self.start_service("scheduler")

    def options(self) -> Mapping[str, Any]:
        """The ``[accel_sched]`` options that the scheduler starts with."""
        return {}

    def _patch(self, name: str, value: Any) -> None:
        self.useFixture(fixtures.MonkeyPatch(name, value))

    # Hosts

    def start_hosts(self, *hosts: Machine) -> None:
        for host in hosts:
            # Nova's helper would make the connection too, but refuses a host of 16 CPUs or more.
            self._get_connection = lambda *args, host=host: fakelibvirt.Connection(
                "qemu:///system",
                host_info=host.host_info(),
                pci_info=host.pci_info(),
                hostname=host.name,
            )
            self.start_compute(host.name)
            if host.rack:
                self.api.add_host_to_aggregate(self._aggregate_of(host.rack), host.name)

    def _aggregate_of(self, rack: str) -> int:
        if rack not in self._racks:
            self._racks[rack] = aggregate = self._create_aggregate(f"rack-{rack}")
            body = {"set_metadata": {"metadata": {"rack": rack}}}
            self.api.api_post(f"/os-aggregates/{aggregate}/action", body)
        return self._racks[rack]

    def keep_out_of_placement(self, *hosts: str) -> None:
        """Act as if these hosts, which are yet to start, had report_in_placement off.

        All of a test's services share one configuration, so the option cannot differ by host.
        """
        self._unreported.update(hosts)
        report = pci_placement_translator.update_provider_tree_for_pci
        self._patch(
            "nova.compute.pci_placement_translator.update_provider_tree_for_pci",
            lambda tree, host, *more: host not in hosts and report(tree, host, *more),
        )

    def fail_host(self, host: str) -> None:
        self.computes[host].stop()
        self.api.put_service(self.computes[host].service_ref.uuid, {"forced_down": True})

    # Servers

    def flavor(self, gpus: int, nics: int = 0, specs: Mapping[str, str] | None = None) -> str:
        """A flavor without GPUs has the CPUs and memory of a flavor with one."""
        aliases = ",".join(f"{name}:{n}" for name, n in (("gpu", gpus), ("nic", nics)) if n)
        flavor: str = self._create_flavor(
            vcpu=CPUS_PER_GPU * max(gpus, 1),
            memory_mb=1024 * RAM_GIB_PER_GPU * max(gpus, 1),
            disk=1,
            ephemeral=0,
            extra_spec={**({"pci_passthrough:alias": aliases} if aliases else {}), **(specs or {})},
        )
        return flavor

    def boot(self, flavor: str, host: str | None = None, group: str | None = None) -> str:
        [server] = self.boot_batch(flavor, 1, host, group)
        return server

    def boot_batch(
        self, flavor: str, count: int, host: str | None = None, group: str | None = None
    ) -> list[str]:
        servers = self._build(flavor, count, host, group)
        for server in servers:
            self.assertEqual("ACTIVE", server["status"], server.get("fault"))
        return [server["id"] for server in servers]

    def _build(
        self, flavor: str, count: int, host: str | None = None, group: str | None = None
    ) -> list[Any]:
        server = self._build_server(image_uuid=IMAGE, flavor_id=flavor, networks="none", host=host)
        server.update(min_count=count, max_count=count, return_reservation_id=True)
        body = {"server": server, "os:scheduler_hints": {"group": group} if group else {}}
        reservation = self.api.api_post("/servers", body).body["reservation_id"]
        listed = self.api.get_servers(detail=False, search_opts={"reservation_id": reservation})
        self.assertEqual(count, len(listed))
        return [self._settled(each["id"]) for each in listed]

    def server_group(self, policy: str) -> str:
        group: str = self.api.post_server_groups({"name": "job", "policy": policy})["id"]
        return group

    def resize(self, server: str, flavor: str) -> None:
        self.api.post_server_action(server, {"resize": {"flavorRef": flavor}})
        self.assertEqual("finished", self._outcome_of_move(server))
        self.assertEqual("VERIFY_RESIZE", self._settled(server)["status"])

    def confirm_resize(self, server: str) -> None:
        self.api.post_server_action(server, {"confirmResize": None})
        # The server is shown as active before its old host has released everything.
        self._wait_for(lambda: any(event["result"] for event in self._newest_events(server)))
        self.assertEqual("ACTIVE", self._settled(server)["status"])

    def evacuate(self, server: str) -> None:
        self.api.post_server_action(server, {"evacuate": {}})
        self.assertEqual("done", self._outcome_of_move(server))
        self.assertEqual("ACTIVE", self._settled(server)["status"])

    def _settled(self, server: str) -> Any:
        def without_task() -> Any:
            shown = self.api.get_server(server)
            is_busy = shown["OS-EXT-STS:task_state"] or shown["status"] == "BUILD"
            return None if is_busy else shown

        return self._wait_for(without_task)

    def _outcome_of_move(self, server: str) -> Any:
        def outcome() -> Any:
            moves = self.api.api_get(f"/os-migrations?instance_uuid={server}").body["migrations"]
            status = max(moves, key=lambda move: move["id"])["status"] if moves else None
            return status if status in ("finished", "done", "error", "failed") else None

        return self._wait_for(outcome)

    def _newest_events(self, server: str) -> Any:
        request = self.api.get_instance_actions(server)[0]["request_id"]
        return self.api.get_instance_action_details(server, request)["events"]

    def _wait_for(self, look: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := look()):
            self.assertLess(time.monotonic(), deadline, "Nova never finished.")
            time.sleep(0.15)
        return found

    # What came of it

    def host_of(self, server: str) -> str:
        host: str = self.api.get_server(server)[HOST]
        return host

    def devices_on(self, host: str) -> list[Any]:
        node = objects.ComputeNode.get_by_nodename(self._context, host)
        return list(objects.PciDeviceList.get_by_compute_node(self._context, node.id))

    def devices_of(self, server: str) -> list[Any]:
        on_host = self.devices_on(self.host_of(server))
        return [device for device in on_host if device.instance_uuid == server]

    def free_gpus(self) -> dict[str, int]:
        return {
            host: sum(_is_gpu(d) and d.is_available() for d in self.devices_on(host))
            for host in self.computes
        }

    def numa_nodes_of(self, server: str) -> set[int]:
        """The nodes that hold any of a pinned server's CPUs or devices."""
        node = objects.ComputeNode.get_by_nodename(self._context, self.host_of(server))
        host_cells = objects.NUMATopology.obj_from_db_obj(node.numa_topology).cells
        guest_cells = self.api.api_get(f"/servers/{server}/topology").body["nodes"]
        cpus = {cpu for cell in guest_cells for cpu in cell["cpu_pinning"].values()}
        self.assertEqual(self.api.get_server(server)["flavor"]["vcpus"], len(cpus))
        of_cpus = {cell.id for cell in host_cells if cell.pcpuset & cpus}
        return of_cpus | {device.numa_node for device in self.devices_of(server)}

    def assert_holds(self, server: str, host: str, gpus: int, nics: int = 0) -> None:
        """The tracker gave the server these devices, and placement shows the very same ones."""
        self.assertEqual(host, self.host_of(server))
        devices = self.devices_of(server)
        self.assertEqual({"allocated"} if devices else set(), {d.status for d in devices})
        held_gpus = sum(map(_is_gpu, devices))
        self.assertEqual((gpus, nics), (held_gpus, len(devices) - held_gpus))

        flavor = self.api.get_server(server)["flavor"]
        cpu = "PCPU" if flavor["extra_specs"].get("hw:cpu_policy") == "dedicated" else "VCPU"
        expected: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        expected[host].update({cpu: flavor["vcpus"], "MEMORY_MB": flavor["ram"], "DISK_GB": 1})
        if self.MODE is not Mode.TRACKER and host not in self._unreported:
            for device in devices:
                address = device.address if _is_gpu(device) else device.parent_addr
                resource_class = f"CUSTOM_PCI_{device.vendor_id}_{device.product_id}".upper()
                expected[f"{host}_{address.upper()}"][resource_class] += 1
        self.assertEqual(expected, self.allocations_of(server))

    def allocations_of(self, consumer: str) -> dict[str, dict[str, int]]:
        """Each provider is given by its name."""
        names = {provider["uuid"]: provider["name"] for provider in self._get_all_providers()}
        allocations = self._get_allocations_by_server_uuid(consumer)
        return {names[uuid]: held["resources"] for uuid, held in allocations.items()}

    def assert_boot_is_refused(self, flavor: str, count: int = 1, group: str | None = None) -> None:
        free = self.free_gpus()
        for server in self._build(flavor, count, group=group):
            self.assertEqual("ERROR", server["status"], f"It went to {server[HOST]}.")
            self.assertIn("No valid host", server["fault"]["message"])
            self.assertEqual({}, self.allocations_of(server["id"]))
        self.assertEqual(free, self.free_gpus())

    def assert_move_is_refused(self, server: str, action: Mapping[str, Any]) -> None:
        """The scheduler finds no host, and the server keeps what it had."""
        before = self.host_of(server), self.allocations_of(server), self.free_gpus()
        self.api.post_server_action(server, action)
        self.assertEqual("error", self._outcome_of_move(server), self.host_of(server))
        self._settled(server)
        causes = self._wait_for(
            lambda: " ".join(e["details"] for e in self._newest_events(server) if e["details"])
        )
        self.assertIn("No valid host", causes)
        self.assertEqual(
            before, (self.host_of(server), self.allocations_of(server), self.free_gpus())
        )


def _is_gpu(device: Any) -> bool:
    return bool(device.vendor_id == machines.GPU["vendor_id"])
