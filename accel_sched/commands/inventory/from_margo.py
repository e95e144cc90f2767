"""accel-sched inventory from-margo"""

import argparse
import logging

from accel_sched.commands.shared.base import Command
from accel_sched.files import Entry
from accel_sched.inventory import hardware, margo

LOG = logging.getLogger(__name__)


class FromMargo(Command):
    """Print an inventory file from a Margo device-capability document."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("file", metavar="FILE", help="The document: FILE.json, or YAML.")
        parser.add_argument(
            "--host",
            metavar="NAME",
            required=True,
            help="The compute node that it describes, or a hostlist of nodes that are alike.",
        )
        parser.add_argument(
            "--words", metavar="FILE", help="A table of the site's own type and vendor words."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        vocabulary = self.deployment.vocabulary
        devices, notes = margo.load_devices(parsed_args.file, margo.load_words(parsed_args.words))
        document = {"version": 1, "hosts": [{"name": parsed_args.host, "devices": devices}]}
        # Print nothing that apply would refuse.
        hardware.read(Entry(document, f"the inventory made from {parsed_args.file}"), vocabulary)
        for note in notes:
            LOG.warning("%s", note)
        self.app.stdout.write(hardware.as_yaml(document))
