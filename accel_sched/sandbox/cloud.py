"""The sandbox itself: start a scheduler, give it hosts, boot servers."""

import dataclasses
import json
import pathlib
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import fixtures
import nova.conf
import oslo_messaging
from nova import config, context, exception, objects, rpc
from nova.pci import request as pci_request

from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.sandbox.configurations import BASE, STOCK, WEIGHERS
from accel_sched.sandbox.databases import Databases
from accel_sched.sandbox.hardware import Provider, function_trait
from accel_sched.sandbox.placement_process import PlacementProcess

NoValidHost = exception.NoValidHost


@dataclasses.dataclass(frozen=True)
class Server:
    uuid: str
    host: str
    # Provider names by request-group suffix.
    groups: dict[str, list[str]]
    alternates: list["Server"]

    @property
    def devices(self) -> list[str]:
        """The providers of the groups with a suffix, such as those of a PCI alias."""
        return sorted(name for suffix, names in self.groups.items() if suffix for name in names)


class Sandbox(fixtures.Fixture):
    """Nova's configuration is global, so a process has one sandbox at a time."""

    def __init__(self, nova_conf: str = WEIGHERS, placement_conf: str = "") -> None:
        super().__init__()
        self._first_confs = nova_conf, placement_conf

    def _setUp(self) -> None:
        self.config_file = pathlib.Path(self.useFixture(fixtures.TempDir()).path) / "nova.conf"
        self.placement: PlacementProcess = self.useFixture(PlacementProcess())
        self._hosts: dict[str, Provider] = {}
        self._aggregates: list[Any] = []
        self.addCleanup(nova.conf.CONF.reset)
        self._configure(STOCK)
        rpc.init(nova.conf.CONF)
        self.addCleanup(rpc.cleanup)
        objects.register_all()
        self.context = context.RequestContext("user", "project", is_admin=True)
        self._databases = self.useFixture(Databases())
        self.useFixture(fixtures.MonkeyPatch("nova.scheduler.client.report.PLACEMENTCLIENT", None))
        self.restart(*self._first_confs)

    def restart(self, nova_conf: str, placement_conf: str = "") -> None:
        """Start anew with these lines of nova.conf and placement.conf. Hosts and servers stay."""
        from nova.scheduler import manager  # It reads the configuration as it loads.

        from accel_sched.nova import runtime

        # With these lines a command in another process can read the sandbox, as it would a cloud.
        api, cell = self._databases.api_url, self._databases.cell_url
        self._configure(
            f"[api_database]\nconnection = {api}\n[database]\nconnection = {cell}\n{nova_conf}"
        )
        self.placement.configure(placement_conf)
        runtime.shared.cache_clear()
        self.scheduler = manager.SchedulerManager()
        self._report_instances()

    def reset(self, *hosts: Provider) -> None:
        """Replace the fleet, and forget every server and flavor."""
        self._hosts = {root.name: root for root in hosts}
        self.placement.replace_fleet(hosts)
        self._databases.replace_hosts(hosts)
        if self._aggregates or any(root.location for root in hosts):
            self._replace_aggregates(hosts)
        self._names = {node.uuid: node.name for root in hosts for node, _ in root.walk()}
        self._report_instances()
        self.placement.requests()

    def request_spec(
        self, extra_specs: Mapping[str, str], vcpus: int = 1, ram: int = 2048, **fields: Any
    ) -> Any:
        """A RequestSpec as the API would build it; ``fields`` replace its own."""
        sizes = {"vcpus": vcpus, "memory_mb": ram, "root_gb": 1, "ephemeral_gb": 0, "swap": 0}
        flavor = objects.Flavor(flavorid="1", name="f", extra_specs=dict(extra_specs), **sizes)
        spec = objects.RequestSpec.from_components(
            self.context,
            instance_uuid=str(uuid.uuid4()),
            image={"properties": {}},
            flavor=flavor,
            numa_topology=None,
            pci_requests=pci_request.get_pci_requests_from_flavor(flavor),
            filter_properties={"scheduler_hints": {}},
            instance_group=None,
            availability_zone=None,
        )
        spec.is_bfv = False
        for name, value in fields.items():
            setattr(spec, name, value)
        return spec

    def schedule(self, spec: Any, count: int = 1) -> list[Server]:
        """Select and claim, as the conductor asks, and nothing more. Raises NoValidHost."""
        others = [str(uuid.uuid4()) for _ in range(count - 1)]
        return self.schedule_servers(spec, [spec.instance_uuid, *others])

    def schedule_servers(self, spec: Any, uuids: list[str]) -> list[Server]:
        """Like ``schedule``, for a caller that must know the servers' uuids beforehand."""
        spec.num_instances = len(uuids)
        try:
            selected = self.scheduler.select_destinations(
                self.context,
                spec_obj=spec,
                instance_uuids=uuids,
                return_objects=True,
                return_alternates=True,
            )
        except oslo_messaging.ExpectedException as expected:
            raise expected.exc_info[1] from None
        return [self._server(name, *found) for name, found in zip(uuids, selected)]

    def boot(self, extra_specs: Mapping[str, str], **fields: Any) -> Server:
        return self.boot_many(1, extra_specs, **fields)[0]

    def boot_many(self, count: int, extra_specs: Mapping[str, str], **fields: Any) -> list[Server]:
        servers = self.schedule(self.request_spec(extra_specs, **fields), count)
        self._report_pci_hosts(server.host for server in servers)
        return servers

    def delete(self, server: Server) -> None:
        self.placement.client.delete_allocations(server.uuid)
        self._report_pci_hosts([server.host])

    def occupy(self, provider: str, resources: Mapping[str, int]) -> None:
        """Allocate behind the scheduler's back, as another worker would."""
        [found] = self.placement.client.providers(name=provider)
        consumer = str(uuid.uuid4())
        self.placement.client.allocate(consumer, {found.uuid: resources}, "neighbour", "neighbour")
        self._report_pci_hosts(
            root.name
            for root in self._hosts.values()
            if provider in (c.name for c in root.children)
        )

    def program(self, region: str, function: str) -> bool:
        """Play Cyborg: load the function unless the region holds it. True if it loaded.

        Like Cyborg, it replaces the function traits and leaves the marks.
        """
        client, trait = self.placement.client, function_trait(function)
        current = client.read_traits(client.providers(name=region)[0])
        if trait in current.traits:
            return False
        meaning = Vocabulary().meaning
        kept = [t for t in current.traits if not meaning(t).function]
        client.create_trait(trait)
        client.set_traits(current.uuid, current.generation, [*kept, trait])
        return True

    def force_down(self, host: str) -> None:
        service = objects.Service.get_by_compute_host(self.context, host)
        service.forced_down = True
        service.save()

    def add_flavor(
        self, name: str, specs: Mapping[str, str], vcpus: int = 1, ram: int = 2048
    ) -> None:
        """Store a flavor in the API database, where it stays until the next ``reset``."""
        sizes = {"vcpus": vcpus, "memory_mb": ram, "root_gb": 1}
        objects.Flavor(
            self.context, flavorid=name, name=name, extra_specs=dict(specs), **sizes
        ).create()

    def name_of(self, provider: str) -> str:
        """Providers made through placement's API are not among ours."""
        return self._names.get(provider) or self.placement.client.provider(provider).name

    def report_usage(self, host: str) -> None:
        """Play nova-compute: until it reports, Nova's weighers take the host to be empty."""
        root = self._hosts[host]
        self._databases.set_usage(root, self.placement.usages_in_tree(root))

    def _report_pci_hosts(self, hosts: Iterable[str]) -> None:
        """Nova's PCI filter and weigher go by the compute node's pools, and not by placement."""
        for host in self._hosts.keys() & hosts:
            if any(child.pci for child in self._hosts[host].children):
                self.report_usage(host)

    def _replace_aggregates(self, hosts: Sequence[Provider]) -> None:
        """A scheduler reads aggregates when it starts. Afterwards the API tells it of changes."""
        for aggregate in self._aggregates:
            self.scheduler.delete_aggregate(self.context, aggregate)
        self._databases.replace_aggregates(hosts)
        self._aggregates = list(objects.AggregateList.get_all(self.context))
        self.scheduler.update_aggregates(self.context, self._aggregates)

    def _configure(self, nova_conf: str) -> None:
        self.config_file.write_text(BASE.format(url=self.placement.url) + nova_conf)
        nova.conf.CONF.reset()
        arguments = ["nova-scheduler", "--config-file", str(self.config_file)]
        config.parse_args(arguments, default_config_files=[], configure_db=False, init_rpc=False)
        # Newer Novas read the aliases once.
        if hasattr(pci_request, "get_alias_from_config"):
            pci_request.get_alias_from_config.cache_clear()

    def _report_instances(self) -> None:
        """As running computes do, which spares the scheduler a query for each host."""
        self.scheduler.host_manager._instance_info = {
            host: {"instances": {}, "updated": True} for host in self._hosts
        }

    def _server(self, server_uuid: str, selection: Any, *alternates: Any) -> Server:
        claimed = json.loads(selection.allocation_request) or {"mappings": {}}
        groups = {
            suffix: sorted(map(self.name_of, found))
            for suffix, found in claimed["mappings"].items()
        }
        others = [self._server(server_uuid, alternate) for alternate in alternates]
        return Server(server_uuid, selection.service_host, groups, others)
