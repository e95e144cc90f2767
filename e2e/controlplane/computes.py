"""The nova-compute processes, and their services in Nova."""

import contextlib
import shutil

from controlplane import backends

GPUS_IN_USE = (
    "SELECT address FROM nova.pci_devices AS device"
    " JOIN nova.compute_nodes AS node ON node.id = device.compute_node_id"
    " WHERE status != 'available' AND device.deleted = 0 AND node.deleted = 0"
)


class Computes:
    def __init__(self, control_plane, config, controller_configs):
        self._workspace = control_plane.workspace
        self._processes = control_plane.processes
        self._api = control_plane.api
        self._config = config
        self._controller_configs = controller_configs
        self._gpus = {}

    def start(self, *hosts):
        """Start these hosts, and wait until Nova can send them servers."""
        earlier = self._heartbeats()
        for host in hosts:
            (self._workspace.state / host).mkdir(exist_ok=True)
            own = self._workspace.render("nova-compute.conf", to=f"nova-{host}.conf", host=host)
            configs = self._config, f"--config-file={own}"
            command = "python", "-m", "controlplane.shims.nova_compute", *configs
            self._processes.start(f"nova-{host}", *command, GPUS=self._gpus.get(host, 0))

        def ready():
            latest = self._heartbeats()
            beating = all(latest.get(host) != earlier.get(host) for host in hosts)
            return beating and self._providers().keys() >= set(hosts)

        self._processes.wait_for(", ".join(hosts), ready)
        if set(hosts) - earlier.keys():
            discover = "cell_v2", "discover_hosts"
            self._processes.run("nova-manage", *self._controller_configs, *discover)

    def stop(self, *hosts):
        for host in hosts:
            self._processes.stop(f"nova-{host}")

    def add(self, *hosts, gpus):
        """Start new hosts, each with this many GPUs in its PCI tracker."""
        self._gpus |= dict.fromkeys(hosts, gpus)
        self.start(*hosts)

    def remove(self, *hosts):
        """Take added hosts out of Nova and placement. They must have no servers."""
        self.stop(*hosts)
        for host in hosts:
            self._api.compute.delete(self._service_url(host))
            shutil.rmtree(self._workspace.state / host)
            del self._gpus[host]

    @contextlib.contextmanager
    def forced_down(self, host):
        """Nova takes the host to be down for the length of the block, though its services run."""
        url = self._service_url(host)
        self._api.compute.put(url, json={"forced_down": True})
        try:
            yield
        finally:
            self._api.compute.put(url, json={"forced_down": False})

    def wait_until_gpus_are_free(self, host="%"):
        """After a move, the old host keeps the server's GPUs until its periodic update."""
        query = f"{GPUS_IN_USE} AND node.host LIKE '{host}'"
        self._processes.wait_for(
            "free GPUs", lambda: not backends.sql(self._workspace, self._processes, query)
        )

    def allocations(self):
        """Each consumer and host that placement has an allocation for, as sorted pairs."""
        return sorted(
            (consumer, host)
            for host, provider in self._providers().items()
            for reply in [self._api.placement.get(f"/resource_providers/{provider}/allocations")]
            for consumer in reply.json()["allocations"]
        )

    def _heartbeats(self):
        """The time of each host's last heartbeat, which is None before its first."""
        return {service["host"]: service["updated_at"] for service in self._services()}

    def _services(self):
        return self._api.compute.get("/os-services?binary=nova-compute").json()["services"]

    def _service_url(self, host):
        (service,) = (service for service in self._services() if service["host"] == host)
        return f"/os-services/{service['id']}"

    def _providers(self):
        """The uuid of each compute node's provider, by its host. A full one is listed too."""
        reply = self._api.placement.get("/resource_providers?required=COMPUTE_NODE")
        return {found["name"]: found["uuid"] for found in reply.json()["resource_providers"]}
