"""Simultaneous requests for GPUs in the PCI tracker, on eight scheduler processes.

The workers share only placement and Nova's databases. A host hears of a server one to two seconds
after the scheduler's answer, and then saves its records one by one. A boot whose claim fails there
goes on to its alternates, as the conductor would send it. An evacuation has none.
"""

from __future__ import annotations

import argparse
import collections
import concurrent.futures
import logging
import multiprocessing
import random
import statistics
import threading
import time
from collections.abc import Callable, Sequence

from accel_sched import sandbox  # isort: skip

from nova import objects, thread_pool_factory

from tests.flavors import start_worker
from tests.nova.busy_site import BusySite, Request
from tests.sites.compute import ClaimFailed
from tests.sites.machines import GIB, Machine
from tests.sites.pci import GPU, Mode, spread

WORKERS = 8
RACKS = "[accel_sched]\ntopology_keys = rack\n"
ONE_GPU = {"vcpus": 4, "ram": 32 * GIB}

# A forked worker finds the site here.
_site: BusySite


def _choose(primitive: object, servers: list[str]) -> list[sandbox.Server]:
    spec = objects.RequestSpec.obj_from_primitive(primitive, _site.cloud.context)
    return _site.choose(Request(spec, servers))


class Burst:
    """Sends requests at once, and follows each to its end."""

    def __init__(self, site: BusySite, chance: random.Random) -> None:
        self.site = site
        self.failed_builds = self.calls = 0
        self._chance = chance
        self._locks = {host: threading.Lock() for host in site.computes}
        self._members: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)

    def run(self, requests: Sequence[Request]) -> list[str | None]:
        """Return each server's host, or None if it got none."""
        global _site
        _site, cloud = self.site, self.site.cloud
        thread_pool_factory.reset_all_executors()  # As nova-scheduler does before it forks.
        forking = multiprocessing.get_context("fork")
        with forking.Pool(WORKERS, start_worker, [cloud]) as self._workers:
            cloud.placement.requests()
            with concurrent.futures.ThreadPoolExecutor(len(requests)) as conductors:
                hosts = list(conductors.map(self._follow, requests))
        self.calls = len(cloud.placement.requests())
        return hosts

    def _follow(self, request: Request) -> str | None:
        chosen = self._workers.apply(_choose, [request.spec.obj_to_primitive(), request.servers])
        self.site.answer(request, chosen)
        for number, server in enumerate([*chosen, *chosen[0].alternates] if chosen else []):
            if number and (request.source or not self._claims_alternate(request, server)):
                continue
            time.sleep(self._chance.uniform(1, 2))
            if self._builds(request, server):
                return server.host
            self.failed_builds += 1
            if not request.source:
                self.site.cloud.placement.client.delete_allocations(server.uuid)
        return None

    def _claims_alternate(self, request: Request, server: sandbox.Server) -> bool:
        spec, cloud = request.spec, self.site.cloud
        amounts = {"VCPU": spec.vcpus, "MEMORY_MB": spec.memory_mb, "DISK_GB": spec.root_gb}
        claim = {"allocations": {sandbox.Provider(server.host).uuid: {"resources": amounts}}}
        client = cloud.scheduler.placement_client
        return client.claim_resources(cloud.context, server.uuid, claim, "project", "user", "1.36")

    def _builds(self, request: Request, server: sandbox.Server) -> bool:
        group = request.spec.instance_group
        with self._locks[server.host]:
            if group and group.policy == "affinity":  # This is nova-compute's late check.
                if any(host != server.host for _, host in self._members[group.uuid]):
                    return False
                self._members[group.uuid].append((server.uuid, server.host))
            try:
                for _ in self.site.build_in_steps(request, server):
                    time.sleep(0.03)
            except ClaimFailed:
                return False
        return True


def fleet(cloud: sandbox.Sandbox, nova_conf: str, used: Sequence[int], racks: int = 0) -> BusySite:
    """Each host has eight GPUs, of which so many are in use."""
    machines = [
        Machine(f"h{n}", spread(GPU, 8), location={"rack": f"r{n % racks}"} if racks else {})
        for n in range(len(used))
    ]
    site = BusySite(cloud, Mode.TRACKER, machines, nova_conf)
    for machine, gpus in zip(machines, used):
        if gpus:
            site.run_on(machine.name, f"gpu:{gpus}", vcpus=4 * gpus, ram=32 * GIB * gpus)
    return site


def evacuations(cloud: sandbox.Sandbox, nova_conf: str, chance: random.Random) -> dict[str, float]:
    site = fleet(cloud, nova_conf, [0] * 3 + [chance.randint(4, 7) for _ in range(12)] + [0] * 6)
    dead = ["h0", "h1", "h2"]
    running = [(site.run_on(host, "gpu:1", **ONE_GPU), host) for host in dead for _ in range(8)]
    for host in dead:
        cloud.force_down(host)
    hosts = Burst(site, chance).run([site.accept_evacuation(*server) for server in running])
    return {"Of 24 evacuations, those that fail": hosts.count(None)}


def affinity(cloud: sandbox.Sandbox, nova_conf: str, chance: random.Random) -> dict[str, float]:
    """The groups come one after another, and the four members of each come at once."""
    counts = {}
    for kind, aliases in ("GPU", "gpu:2"), ("plain", ""):
        site, failed = fleet(cloud, nova_conf, [0] * 12), 0
        for _ in range(10):
            group = site.server_group("affinity")
            members = [site.accept(aliases, vcpus=16, ram=120 * GIB, group=group) for _ in range(4)]
            failed += Burst(site, chance).run(members).count(None)
        counts[f"Of 40 {kind} members of affinity groups, those in ERROR"] = failed
    return counts


def required_racks(cloud: sandbox.Sandbox, conf: str, chance: random.Random) -> dict[str, float]:
    site, specs = (
        fleet(cloud, conf + RACKS, [0] * 32, racks=8),
        {"others:together:rack": "required"},
    )
    spanning = refused = 0
    for _ in range(8):
        group = site.server_group("soft-anti-affinity")
        whole = {"vcpus": 64, "ram": 480 * GIB, "group": group}
        hosts = Burst(site, chance).run([site.accept("gpu:8", specs, **whole) for _ in range(4)])
        spanning += len({site.computes[h].machine.location["rack"] for h in hosts if h}) > 1
        refused += hosts.count(None)
    return {"Of 8 groups, those that span racks": spanning, "Their members in ERROR": refused}


def whole_hosts(cloud: sandbox.Sandbox, nova_conf: str, chance: random.Random) -> dict[str, float]:
    site = fleet(cloud, nova_conf, [7, 7, 6, 5] + [0] * 6)
    Burst(site, chance).run([site.accept("gpu:1", **ONE_GPU) for _ in range(7)])
    whole = sum(site.free_gpus(host) == 8 for host in site.computes)
    return {"Whole hosts left of 6, after a burst of 7": whole}


def burst(cloud: sandbox.Sandbox, nova_conf: str, chance: random.Random) -> dict[str, float]:
    site = fleet(cloud, nova_conf, [chance.randint(4, 7) for _ in range(16)] + [0] * 8)
    racers = Burst(site, chance)
    hosts = racers.run([site.accept("gpu:1", **ONE_GPU) for _ in range(48)])
    return {
        "Failed builds in a burst of 48": racers.failed_builds,
        "Its servers in ERROR": hosts.count(None),
        "Its calls to placement for each boot": round(racers.calls / 48, 1),
    }


CASES: dict[str, Callable[..., dict[str, float]]] = {
    case.__name__: case for case in (evacuations, affinity, required_racks, whole_hosts, burst)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # Nova warns of each lost claim.
    with sandbox.Sandbox() as cloud:
        for case in arguments.cases or CASES:
            for name, nova_conf in ("Stock Nova", sandbox.STOCK), ("Plugin", sandbox.WEIGHERS):
                runs = [
                    CASES[case](cloud, nova_conf, random.Random(n)) for n in range(arguments.seeds)
                ]
                for row in runs[0]:
                    figures = [run[row] for run in runs]
                    print(f"{name}: {row}: {statistics.median(figures)} {figures}", flush=True)


if __name__ == "__main__":
    main()
