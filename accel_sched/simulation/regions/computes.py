"""Playing nova-compute and Cyborg's agents in simulated time, and writing down what happens."""

from __future__ import annotations

import collections
import functools
import uuid

from accel_sched import sandbox
from accel_sched.sandbox import cyborg
from accel_sched.simulation.local_cloud import Timeline
from accel_sched.simulation.regions.run import Landing, Run
from accel_sched.simulation.regions.workload import FpgaServer, Regions


def image_of(function: str) -> str:
    """Each function of a replay has one made-up bitstream."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, function))


class Computes:
    def __init__(
        self, cloud: sandbox.Sandbox, timeline: Timeline, regions: Regions, result: Run
    ) -> None:
        self.cloud = cloud
        self.timeline = timeline
        self.load_seconds = regions.load_seconds
        self.result = result
        # Cyborg's own record of each region's function.
        self._loaded = dict(zip(result.regions, regions.loaded))
        # By region and server's uuid, the function of each server that has not been disturbed.
        self._running: dict[str, dict[str, str]] = collections.defaultdict(dict)

    def boot(self, server: FpgaServer) -> None:
        try:
            booted = cyborg.boot(self.cloud, image_of(server.function))
        except sandbox.NoValidHost:
            self.result.landings.append(Landing(server))
            return
        self.cloud.report_usage(booted.host)
        [region] = booted.devices
        # Cyborg goes by the last load that has ended, so a bind during a load programs again.
        waits = self._loaded[region] != server.function
        self.result.landings.append(Landing(server, region, waits))
        self._running[region][booted.uuid] = server.function
        if waits:
            loaded = min(server.start + self.load_seconds, server.end)
            self.timeline.at(loaded, functools.partial(self.program, region, server.function))
        self.timeline.at(server.end, functools.partial(self._delete, region, booted))

    def program(self, region: str, function: str) -> None:
        self.cloud.program(region, function)
        self._loaded[region] = function
        before = self._running[region]
        self._running[region] = {server: own for server, own in before.items() if own == function}
        self.result.disturbed += len(before) - len(self._running[region])

    def _delete(self, region: str, booted: sandbox.Server) -> None:
        self._running[region].pop(booted.uuid, None)
        self.cloud.delete(booted)
        self.cloud.report_usage(booted.host)
