"""accel-sched inventory provider-yaml"""

import argparse
import importlib.util
import logging

from accel_sched.commands.shared.base import Command
from accel_sched.errors import BadInput
from accel_sched.inventory import flat, hardware
from accel_sched.text import nearest, printable

LOG = logging.getLogger(__name__)

_NOT_MERGED = "With this, Nova skips any $COMPUTE_NODE entry on the host. --merge copies it in."
_MERGED = "This includes a copy of the $COMPUTE_NODE entry. Make it again when that changes."


class ProviderYaml(Command):
    """Print Nova's provider.yaml for one host of an inventory file, in the flat model."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("file", metavar="FILE", help="The inventory file.")
        parser.add_argument("--host", metavar="NAME", required=True, help="A host in the file.")
        parser.add_argument(
            "--drained", action="store_true", help="Reserve it all, to keep new servers off it."
        )
        parser.add_argument(
            "--merge",
            metavar="FILE",
            help="The site's provider.yaml with the $COMPUTE_NODE entry, to copy that entry from. "
            "Nova skips it on a host that has an entry of its own.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        vocabulary = self.deployment.vocabulary
        hosts, host = hardware.load(parsed_args.file, vocabulary), parsed_args.host
        try:
            if host not in hosts:
                fix = "".join(f"; did you mean {close}?" for close in nearest(host, hosts, 1))
                raise BadInput(f"not in the file{fix}")
            ours = flat.sum_up(host, hosts[host], parsed_args.drained)
        except BadInput as error:
            raise BadInput(printable(f"{parsed_args.file}: host {host}: {error}")) from None
        theirs = flat.Additions({}, frozenset())
        if parsed_args.merge:
            theirs = flat.for_every_host(parsed_args.merge, host)
        for name in sorted(theirs.inventories.keys() & ours.inventories.keys()):
            LOG.warning("%s has %s too; the inventory file's stands", parsed_args.merge, name)
        document = flat.provider_config(host, theirs, ours)
        # An operator's workstation need not have Nova.
        if importlib.util.find_spec("nova"):
            from accel_sched.nova import provider_config

            provider_config.check(document)
        else:
            LOG.warning("not checked against Nova's schema, since Nova is not installed here")
        if not parsed_args.merge:
            LOG.warning("%s", _NOT_MERGED)
        comment = _MERGED if parsed_args.merge else _NOT_MERGED
        self.app.stdout.write(f"# {comment}\n{hardware.as_yaml(document)}")
