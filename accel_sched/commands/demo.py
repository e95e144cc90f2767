"""accel-sched demo"""

import argparse
import logging
import math
import string
from collections.abc import Iterator

from accel_sched.commands.shared import extras
from accel_sched.commands.shared.base import Listing, Rows
from accel_sched.simulation.gpus import run as gpu_run
from accel_sched.simulation.gpus import workload as gpu_workload
from accel_sched.simulation.regions.run import Landing
from accel_sched.simulation.regions.workload import REGIONS_PER_HOST, FpgaServer, Regions

LOG = logging.getLogger(__name__)

# What the regions hold at the start, host by host.
LOADED = ("gzip", "aes", "sha3", None, "h264", "gzip", "aes", None)
FUNCTIONS = "aes h264 gzip gzip sha3 fft aes gzip h264 fft gzip aes"
# Each server is deleted as the third after it boots.
LIFETIME = 3

GPU_HOST_COUNT, GPUS_PER_HOST, VCPUS_PER_HOST = 3, 4, 32
# The GPUs and vCPUs of each server. All stay.
GPU_SERVERS = ((1, 20), (1, 4), (2, 16), (2, 8), (4, 32), (2, 16))
_MIB_PER_VCPU = 4096


class Demo(Listing):
    """Boot the same servers with stock Nova and with the plugin, on a local cloud."""

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        extras.require("sandbox")
        LOG.info("Starting Nova's scheduler and placement...")
        from accel_sched.simulation import local_cloud
        from accel_sched.simulation.gpus import replay as gpu_replay
        from accel_sched.simulation.regions import replay

        servers = [FpgaServer(n, n + LIFETIME, name) for n, name in enumerate(FUNCTIONS.split())]
        with local_cloud.start() as cloud:
            stock, plugin, _ = replay.compare(cloud, Regions(LOADED), servers)
            gpu_runs = gpu_replay.compare(cloud, _gpu_hosts(), _gpu_servers())
        held = [f"{name} {function or 'blank':5}" for name, function in zip(stock.regions, LOADED)]
        lines = [*_gpu_lines(gpu_runs), ""]
        lines.append(
            f"FPGAs: these are the regions at first, and {LIFETIME} servers run at a time."
        )
        for first in range(0, len(held), REGIONS_PER_HOST):
            lines.append(f"  {'   '.join(held[first : first + REGIONS_PER_HOST]).rstrip()}")
        # Like the notes, these lines must not come among rows that a program reads.
        stream = self.app.stdout if parsed_args.formatter == "table" else self.app.stderr
        stream.writelines(f"{line}\n" for line in lines)
        self.notes.append(
            f"Regions reprogrammed for {len(servers)} servers: {stock.reprogrammings} with "
            f"stock Nova, {plugin.reprogrammings} with accel-sched."
        )
        pairs = zip(stock.landings, plugin.landings)
        return ("Server", "Function", stock.scheduler, plugin.scheduler), [
            (number, before.server.function, _where(before), _where(after))
            for number, (before, after) in enumerate(pairs, 1)
        ]


def _where(landing: Landing) -> str:
    if landing.region is None:
        return "no host"
    return f"{landing.region} {'reprogrammed' if landing.waited else 'warm'}"


def _gpu_hosts() -> list[gpu_workload.Host]:
    sizes = VCPUS_PER_HOST, VCPUS_PER_HOST * _MIB_PER_VCPU, GPUS_PER_HOST
    return [gpu_workload.Host(f"host{n + 1}", *sizes) for n in range(GPU_HOST_COUNT)]


def _gpu_servers() -> list[gpu_workload.GpuServer]:
    return [
        gpu_workload.GpuServer(start, math.inf, vcpus, vcpus * _MIB_PER_VCPU, gpus)
        for start, (gpus, vcpus) in enumerate(GPU_SERVERS)
    ]


def _gpu_lines(runs: gpu_run.Comparison) -> Iterator[str]:
    """Each host as its GPUs: a server's letter, or a dot for a free one."""
    sizes = (f"{name} {g}/{v}" for name, (g, v) in zip(string.ascii_uppercase, GPU_SERVERS))
    yield f"GPUs: {GPU_HOST_COUNT} hosts of {GPUS_PER_HOST} GPUs and {VCPUS_PER_HOST} vCPUs."
    yield f"The servers, with their GPUs/vCPUs: {', '.join(sizes)}."
    for run in runs:
        holders: list[str] = [""] * len(run.hosts)
        refused = []
        for letter, (server, host) in zip(string.ascii_uppercase, run.landings):
            if host is None:
                refused.append(letter)
            else:
                holders[host] += letter * server.gpus
        hosts = " ".join(f"[{letters:.<{GPUS_PER_HOST}}]" for letters in holders)
        outcome = f"no host for {', '.join(refused)}" if refused else "all placed"
        yield f"  {run.scheduler:11}  {hosts}  {outcome}"
