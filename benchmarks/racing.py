"""Requests for eight images, racing over eight scheduler processes that share only the databases.

They come in bursts that ask for more than is free. Nothing is deleted during a burst, so a slot
that is free at its end could have gone to a request that it refused. Between bursts the loads end,
and half of the servers leave.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import logging
import multiprocessing
import random
from collections.abc import Iterator

from accel_sched import sandbox  # isort: skip

import sqlalchemy as sa
from nova import thread_pool_factory
from nova.db.api import api as api_db
from nova.db.api import models as api_models

from tests.flavors import start_worker
from tests.nova import cyborg
from tests.services import Services

PROCESSES = 8
IMAGES = [f"image{n}" for n in range(8)]
BURST = 20
# By the slots of a region: how many regions there are, two to a host.
REGIONS = {1: 32, 4: 10}

# A forked worker finds the sandbox here.
_cloud: sandbox.Sandbox


def _boot(profile: str) -> sandbox.Server | None:
    spec = cyborg.request_spec(_cloud, profile)
    with _awaiting_scheduler(spec.instance_uuid), contextlib.suppress(sandbox.NoValidHost):
        return _cloud.schedule(spec)[0]
    return None


@contextlib.contextmanager
def _awaiting_scheduler(server: str) -> Iterator[None]:
    """Nova's API keeps a build request until the scheduler has answered."""
    table, engine = api_models.BuildRequest, api_db.context_manager.writer.get_engine()
    with engine.begin() as connection:
        connection.execute(sa.insert(table).values(instance_uuid=server, project_id="project"))
    yield
    with engine.begin() as connection:
        connection.execute(sa.delete(table).where(table.instance_uuid == server))


def _start_worker() -> None:
    start_worker(_cloud)


def race(cloud: sandbox.Sandbox, slots: int, requests: int) -> collections.Counter[str]:
    chance, counts = random.Random(0), collections.Counter()
    names = [f"r{n}" for n in range(REGIONS[slots])]
    devices = [cyborg.device(name, slots=slots) for name in names]
    cloud.reset(*(sandbox.host(f"h{n}", *devices[n : n + 2]) for n in range(0, len(names), 2)))
    running: list[tuple[str, sandbox.Server]] = []
    thread_pool_factory.reset_all_executors()  # As nova-scheduler does before it forks.
    with multiprocessing.get_context("fork").Pool(PROCESSES, _start_worker) as workers:
        for _ in range(requests // BURST):
            burst = chance.choices(IMAGES, k=BURST)
            cloud.placement.requests()
            landed = list(zip(burst, workers.map(_boot, burst, chunksize=1)))
            counts["calls to placement"] += len(cloud.placement.requests())
            running += [(image, server) for image, server in landed if server]
            on = {name: [i for i, s in running if cyborg.region(s) == name] for name in names}
            for image, server in landed:
                if server:
                    counts["placed"] += 1
                    counts["beside another image"] += len(set(on[cyborg.region(server)])) > 1
                else:
                    is_safe = (
                        len(there) < slots and set(there) <= {image} for there in on.values()
                    )
                    counts["refused with a safe slot free"] += any(is_safe)
            for name, there in on.items():
                used = cloud.placement.client.usages(sandbox.Provider(name).uuid)["FPGA"]
                counts["leaked slots"] += used - len(there)
                if there:
                    cyborg.finish_load(cloud, name, there[-1])
            chance.shuffle(running)
            for _ in range(len(running) // 2):
                cloud.delete(running.pop()[1])
    return counts


def main() -> None:
    global _cloud
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1000)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # Nova warns of each lost claim.
    services = Services()
    for image in IMAGES:
        cyborg.add_bitstream(services, image)
    with sandbox.Sandbox() as _cloud:
        for name, nova_conf in ("Plugin", sandbox.WEIGHERS), ("Stock Nova", sandbox.STOCK):
            for slots in REGIONS:
                _cloud.restart(nova_conf + services.nova_conf())
                counts = race(_cloud, slots, arguments.requests)
                print(f"{name}, {slots} slots a region: {dict(counts)}", flush=True)
    services.close()


if __name__ == "__main__":
    main()
