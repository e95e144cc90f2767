"""accel-sched allocation"""

import argparse
import json
import logging

from accel_sched.commands.allocation import flux, holdings
from accel_sched.commands.shared.base import Listing, Rows
from accel_sched.fpga.bitstreams import Library

LOG = logging.getLogger(__name__)

# A cliff formatter would see only rows, and every cliff program would offer it.
_FLUX_R = "flux-r"


class Allocation(Listing):
    """Show the hosts, cards, regions and functions that servers hold."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("servers", metavar="SERVER", nargs="+", help="A name or an id.")
        meaning = (
            f"The output format (default: {self.formatter_default}). {_FLUX_R} is one Flux R "
            "document for all the servers; its ranks, core ids and GPU ids are logical."
        )
        self.add_format(_FLUX_R, self.formatter_default, meaning)
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        if parsed_args.formatter != _FLUX_R:
            return super().run(parsed_args)

        vocabulary, held = self.deployment.vocabulary, self._held(parsed_args.servers)
        document = flux.resource_set([h for found in held.values() for h in found], vocabulary)
        LOG.info("Ranks, core ids and GPU ids are logical: placement has counts, not ids.")
        indent = None if parsed_args.noindent else 2
        print(json.dumps(document, indent=indent), file=self.app.stdout)
        return 0

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        deployment = self.deployment
        catalog, vocabulary = deployment.catalog(), deployment.vocabulary
        held = self._held(parsed_args.servers)
        regions = (holding.region(vocabulary, None) for own in held.values() for holding in own)
        library = deployment.library_or_file(catalog) if any(regions) else Library()
        reads_marks = deployment.options.mark_regions
        return holdings.COLUMNS, [
            row
            for server, own in held.items()
            for row in holdings.rows(server, own, vocabulary, library, reads_marks)
        ]

    def _held(self, servers: list[str]) -> dict[str, list[holdings.Holding]]:
        cloud, roles = self.deployment.cloud, self.deployment.vocabulary.classes.pci
        held = holdings.of_servers(cloud.nova, cloud.placement, servers)
        roles.learn_from_names(
            (part.provider, part.amounts) for own in held.values() for part in own
        )
        return held
