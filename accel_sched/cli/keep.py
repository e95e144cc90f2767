"""accel-sched keep"""

import argparse
import logging
import signal

from cliff import command

from accel_sched.errors import BadInput
from accel_sched.text import printable

LOG = logging.getLogger(__name__)

# Seconds.
DEFAULT_INTERVAL = 10
MAX_INTERVAL = 3600


class Keep(command.Command):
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
        from accel_sched import conf
        from accel_sched.cli import site
        from accel_sched.cli.cloud import Cloud, fan_out
        from accel_sched.keeper.service import Keeper, describe
        from accel_sched.tools.audit.audit import site_of

        if not 0 < parsed_args.interval <= MAX_INTERVAL:
            raise BadInput(f"--interval must be above 0, and at most {MAX_INTERVAL}")
        options = site.options(self.app.options)
        cloud = Cloud(self.app.options.os_cloud)
        vocabulary = conf.vocabulary(options)
        clients = site_of(cloud.placement, cloud.cyborg, cloud.glance, vocabulary, fan_out)
        keeper = Keeper(
            clients, parsed_args.file, lambda: site.catalog(options, cloud).library, LOG
        )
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
