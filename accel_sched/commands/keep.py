"""accel-sched keep"""

from __future__ import annotations

import argparse
import contextlib
import logging
import signal
from collections.abc import Iterator

from accel_sched import background
from accel_sched.commands.shared import extras
from accel_sched.commands.shared.base import Command
from accel_sched.errors import BadInput
from accel_sched.fpga.keeper.progress import Progress
from accel_sched.fpga.keeper.service import Keeper, describe
from accel_sched.text import printable

LOG = logging.getLogger(__name__)

# Seconds.
DEFAULT_INTERVAL = 10
MAX_INTERVAL = 3600


class Keep(Command):
    """Keep functions loaded on idle regions, as a file says, and repair the regions in doubt."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("file", metavar="FILE", help="The keep file. It is read every minute.")
        parser.add_argument(
            "--once", action="store_true", help="Exit when there is nothing more to load."
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="Say what --once would load, and change nothing."
        )
        parser.add_argument(
            "--interval",
            metavar="SECONDS",
            type=float,
            default=DEFAULT_INTERVAL,
            help=f"Between looks at placement (default: {DEFAULT_INTERVAL}).",
        )
        parser.add_argument(
            "--metrics-port",
            metavar="PORT",
            type=int,
            help="Serve Prometheus metrics on this port, such as 9779; 0 takes a free one.",
        )
        parser.add_argument(
            "--metrics-address",
            metavar="ADDRESS",
            default="127.0.0.1",
            help="Where to serve them (default: %(default)s). Anyone who reaches it can read.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        _check(parsed_args)
        site, catalog = self.deployment.site(), self.deployment.catalog
        keeper = Keeper(site, parsed_args.file, lambda: catalog().library, LOG)
        if parsed_args.dry_run:
            lines = [f"{name}: would load {describe(load)}" for name, load in keeper.preview()]
            self.app.stdout.writelines(f"{printable(n)}\n" for n in lines or ["Nothing to load."])
            return 0
        earlier = signal.signal(signal.SIGTERM, lambda *_: keeper.stop())
        try:
            with _serving(keeper.progress, parsed_args.metrics_address, parsed_args.metrics_port):
                if parsed_args.once:
                    keeper.run_once()
                    return int(keeper.failed)
                keeper.run(parsed_args.interval)
                return 0
        finally:
            signal.signal(signal.SIGTERM, earlier)


def _check(parsed_args: argparse.Namespace) -> None:
    if not 0 < parsed_args.interval <= MAX_INTERVAL:
        raise BadInput(f"--interval must be above 0, and at most {MAX_INTERVAL}")
    if parsed_args.metrics_port is not None:
        extras.require("exporter")
        if not 0 <= parsed_args.metrics_port < 2**16:
            raise BadInput("--metrics-port must be from 0 to 65535")


@contextlib.contextmanager
def _serving(progress: Progress, address: str, port: int | None) -> Iterator[None]:
    if port is None:
        yield
        return
    from accel_sched.commands.exporter import gauges
    from accel_sched.fpga.keeper import metrics

    with gauges.listen(address, port, metrics.Collector(progress)) as listener:
        LOG.info("Serving /metrics on %s, port %d.", address, listener.server_port)
        background.start(listener.serve_forever)
        try:
            yield
        finally:
            listener.shutdown()
