"""accel-sched inventory apply"""

import argparse
import logging

from accel_sched.clients.concurrency import fan_out
from accel_sched.commands.shared.base import Command
from accel_sched.errors import BadInput, Error
from accel_sched.inventory import diff, hardware
from accel_sched.inventory.changes import Action
from accel_sched.inventory.reconciler import Reconciler, register_names

LOG = logging.getLogger(__name__)


class Apply(Command):
    """Make placement match a file of hosts, devices and regions.

    This describes hardware to the scheduler. It does not attach it to servers.
    """

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("file", metavar="FILE", help="The inventory file.")
        parser.add_argument(
            "--dry-run", action="store_true", help="Show the difference, and write nothing."
        )
        parser.add_argument(
            "--prune",
            action="store_true",
            help="On the file's hosts, remove the providers that apply made and the file no "
            "longer lists, unless servers hold them.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        vocabulary = self.deployment.vocabulary
        hosts = hardware.load(parsed_args.file, vocabulary)
        placement = self.deployment.cloud.placement
        reconciler = Reconciler(placement, hosts, vocabulary, parsed_args.prune)
        try:
            reconciler.check_names()
            plans = dict(zip(hosts, fan_out(reconciler.plan, list(hosts), "host")))
        except BadInput as error:
            raise BadInput(f"{parsed_args.file}: {error}") from None

        changes = [change for plan in plans.values() for change in plan]
        self.app.stdout.writelines(f"{line}\n" for c in changes for line in diff.lines(c))
        self.app.stdout.flush()
        if parsed_args.prune and (unlisted := reconciler.unlisted_hosts()):
            LOG.warning("%s", diff.unlisted(unlisted))
        if not parsed_args.dry_run:
            pending = [host for host in hosts if plans[host]]
            register_names(placement, (p for host in pending for p in hosts[host]))
            outcomes = fan_out(lambda host: reconciler.apply(host, plans[host]), pending, "host")
            changes = [change for outcome in outcomes for change in outcome]
        print(diff.summary(changes, parsed_args.dry_run), file=self.app.stdout)
        if blocked := [change for change in changes if change.action is Action.BLOCKED]:
            raise Error(diff.blocked(blocked))
