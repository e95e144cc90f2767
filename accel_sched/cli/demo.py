"""accel-sched demo"""

import argparse
import logging

from accel_sched.cli import extras
from accel_sched.cli.listing import Listing, Rows
from accel_sched.simulation.run import Landing
from accel_sched.simulation.workload import REGIONS_PER_HOST, Server

LOG = logging.getLogger(__name__)

# What the regions hold at the start, host by host.
LOADED = ("gzip", "aes", "sha3", None, "h264", "gzip", "aes", None)
WANTED = "aes h264 gzip gzip sha3 fft aes gzip h264 fft gzip aes"
# Each server is deleted as the third after it boots.
LIFETIME = 3


class Demo(Listing):
    """Boot the same servers with stock Nova and with the plugin, on a local cloud."""

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        extras.require("sandbox")
        LOG.info("Starting Nova's scheduler and placement...")
        from accel_sched.simulation import replay

        servers = [Server(n, n + LIFETIME, function) for n, function in enumerate(WANTED.split())]
        stock, plugin = replay.compare(servers, LOADED)
        held = [f"{name} {function or 'blank':5}" for name, function in zip(stock.regions, LOADED)]
        LOG.info("The regions at the start; up to %d servers run at a time:", LIFETIME)
        for first in range(0, len(held), REGIONS_PER_HOST):
            LOG.info("  %s", "   ".join(held[first : first + REGIONS_PER_HOST]).rstrip())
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
    return f"{landing.region} {'reprogrammed' if landing.reprogrammed else 'warm'}"
