"""accel-sched keep"""

import argparse
import logging
import signal

from accel_sched.cli.base import Command
from accel_sched.errors import BadInput
from accel_sched.text import printable

LOG = logging.getLogger(__name__)

# Seconds.
DEFAULT_INTERVAL = 10
MAX_INTERVAL = 3600


class Keep(Command):
    """Keep functions loaded on idle regions, as a file says."""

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
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        from accel_sched.keeper.service import Keeper, describe

        if not 0 < parsed_args.interval <= MAX_INTERVAL:
            raise BadInput(f"--interval must be above 0, and at most {MAX_INTERVAL}")
        site, catalog = self.deployment.site(), self.deployment.catalog
        keeper = Keeper(site, parsed_args.file, lambda: catalog().library, LOG)
        if parsed_args.dry_run:
            lines = [f"{name}: would load {describe(load)}" for name, load in keeper.preview()]
            self.app.stdout.writelines(f"{printable(n)}\n" for n in lines or ["Nothing to load."])
            return 0
        earlier = signal.signal(signal.SIGTERM, lambda *_: keeper.stop())
        try:
            if parsed_args.once:
                keeper.run_once()
                return int(keeper.failed)
            keeper.run(parsed_args.interval)
            return 0
        finally:
            signal.signal(signal.SIGTERM, earlier)
