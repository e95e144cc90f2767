"""Booting and deleting a workload's servers on GPU hosts in the sandbox."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Sequence

from accel_sched import sandbox
from accel_sched.model.classes import pci_class
from accel_sched.sandbox import gpus
from accel_sched.sandbox.hardware import PciIdentity
from accel_sched.simulation import local_cloud
from accel_sched.simulation.gpus import workload
from accel_sched.simulation.gpus.run import Comparison, Landing, Run
from accel_sched.simulation.gpus.workload import GpuServer, Host
from accel_sched.simulation.local_cloud import Scheduler, Timeline

# With placement as it comes, one request for eight GPUs would take minutes.
STOCK = Scheduler("Stock Nova", gpus.STOCK, gpus.TUNED_PLACEMENT)
TUNED = Scheduler("Tuned Nova", gpus.TUNED, gpus.TUNED_PLACEMENT)
PLUGIN = Scheduler("accel-sched", gpus.PLUGIN)

# GiB; so much that the disk decides nothing but ties.
_DISK = 10**9


def compare(
    cloud: sandbox.Sandbox, hosts: Sequence[Host], servers: Sequence[GpuServer]
) -> Comparison:
    return Comparison(
        *(run(cloud, scheduler, hosts, servers) for scheduler in (STOCK, TUNED, PLUGIN))
    )


def run(
    cloud: sandbox.Sandbox,
    scheduler: Scheduler,
    hosts: Sequence[Host],
    servers: Sequence[GpuServer],
) -> Run:
    """``servers`` are in order of start. One that is refused does not come back."""
    models = Models(hosts, servers)
    trees = [_tree(number, host, models) for number, host in enumerate(hosts)]
    nova_conf = f"{scheduler.nova_conf}[pci]\n{''.join(models.alias_lines())}{_topology(hosts)}"
    local_cloud.begin_run(cloud, scheduler._replace(nova_conf=nova_conf), trees)
    numbers = {tree.name: number for number, tree in enumerate(trees)}
    timeline, landings = Timeline(), []
    for request in local_cloud.with_progress(list(workload.requests(servers)), scheduler.name):
        timeline.advance(request[0].start)
        booted = _boot(cloud, models, request)
        if not booted:
            landings += [Landing(server) for server in request]
        for server, placed in zip(request, booted):
            cloud.report_usage(placed.host)
            timeline.at(server.end, functools.partial(_delete, cloud, placed))
            landings.append(Landing(server, numbers[placed.host]))
    return Run(scheduler.name, hosts, landings)


class Models:
    """The devices and the aliases that a site would set up to serve these servers.

    Each model has a resource class of its own. But an alias can ask placement for only one class,
    so models that a server takes alike share theirs, and traits tell them apart.
    """

    def __init__(self, hosts: Sequence[Host], servers: Sequence[GpuServer]) -> None:
        self._present = sorted({model for host in hosts for model in host.models})
        choices = sorted({self._choice(server) for server in servers if server.gpus} - {()})
        self._aliases = {choice: f"model{number}" for number, choice in enumerate(choices)}
        # For each model, these are all of the models in its class.
        self._classes = {model: frozenset([model]) for model in self._present}
        for choice in choices:
            joined = frozenset(other for model in choice for other in self._classes[model])
            self._classes.update(dict.fromkeys(joined, joined))

    def flavor(self, server: GpuServer) -> dict[str, str] | None:
        """Return None for a server whose model no host has."""
        if not (server.gpus and self._present):
            return gpus.flavor(server.gpus)
        alias = self._aliases.get(self._choice(server))
        return {"pci_passthrough:alias": f"{alias}:{server.gpus}"} if alias else None

    def alias_lines(self) -> Iterator[str]:
        for choice, name in self._aliases.items():
            product = self._product(choice[0])
            fields = {"name": name, "vendor_id": gpus.VENDOR, "product_id": product}
            traits = {"traits": trait} if (trait := self._trait(choice)) else {}
            yield f"alias = {json.dumps({**fields, 'device_type': 'type-PCI', **traits})}\n"

    def describe(self, device: sandbox.Provider, model: str) -> None:
        """Make a GPU of the sandbox one of this model."""
        product = self._product(model)
        device.inventory = {pci_class(gpus.VENDOR, product): 1}
        device.pci = PciIdentity(gpus.VENDOR, product, numa_node=0)
        device.traits += filter(
            None, (self._trait(choice) for choice in self._aliases if model in choice)
        )

    def _choice(self, server: GpuServer) -> tuple[str, ...]:
        return tuple(filter(server.accepts, self._present))

    def _product(self, model: str) -> str:
        return f"{int(gpus.PRODUCT, 16) + self._present.index(min(self._classes[model])):04x}"

    def _trait(self, choice: tuple[str, ...]) -> str | None:
        """A choice of a whole class needs no trait."""
        is_whole = self._classes[choice[0]] == set(choice)
        return None if is_whole else f"CUSTOM_{self._aliases[choice].upper()}"


def _tree(number: int, host: Host, models: Models) -> sandbox.Provider:
    tree = gpus.gpu_host(f"host{number}", host.gpus, vcpus=host.vcpus, ram=host.ram)
    # Nova takes equal hosts in the order of a set, so each has a little less than the last.
    tree.inventory["DISK_GB"] = _DISK - number
    tree.location = host.location
    for device, model in zip(tree.children, host.models):
        models.describe(device, model)
    return tree


def _topology(hosts: Sequence[Host]) -> str:
    """Nova without the plugin does not read these lines."""
    keys = [key for key in workload.LEVELS if any(key in host.location for host in hosts)]
    return f"[accel_sched]\ntopology_keys = {','.join(keys)}\n"


def _boot(cloud: sandbox.Sandbox, models: Models, request: list[GpuServer]) -> list[sandbox.Server]:
    """Return no servers if the request is refused."""
    first = request[0]
    if (flavor := models.flavor(first)) is None:
        return []
    try:
        return cloud.boot_many(len(request), flavor, vcpus=first.vcpus, ram=first.ram)
    except sandbox.NoValidHost:
        return []


def _delete(cloud: sandbox.Sandbox, server: sandbox.Server) -> None:
    cloud.delete(server)
    cloud.report_usage(server.host)
