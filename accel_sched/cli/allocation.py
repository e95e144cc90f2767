"""accel-sched allocation"""

import argparse
import json
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cliff import lister

from accel_sched.errors import BadInput

if TYPE_CHECKING:
    from accel_sched.cli.cloud import Cloud
    from accel_sched.tools.allocation.holdings import Holding

LOG = logging.getLogger(__name__)

# Not a cliff formatter: those see only rows, and would be offered by every cliff program.
_FLUX_R = "flux-r"


class Allocation(lister.Lister):
    """Show the hosts, cards, regions and functions that servers hold."""

    conflict_handler = "resolve"

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("servers", metavar="SERVER", nargs="+", help="A name or an id.")
        self._formatter_group.add_argument(
            "-f",
            "--format",
            dest="formatter",
            choices=sorted([*self._formatter_plugins.names(), _FLUX_R]),
            default=self.formatter_default,
            help=f"The output format (default: {self.formatter_default}). {_FLUX_R} is one Flux R "
            "document for all the servers; its ranks, core ids and GPU ids are logical.",
        )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        if parsed_args.formatter != _FLUX_R:
            return super().run(parsed_args)
        from accel_sched import conf
        from accel_sched.cli import site
        from accel_sched.cli.cloud import Cloud
        from accel_sched.tools.allocation import flux

        vocabulary = conf.vocabulary(site.options(self.app.options))
        held = _read(Cloud(self.app.options.os_cloud), parsed_args.servers)
        document = flux.resource_set([h for found in held.values() for h in found], vocabulary)
        LOG.info("Ranks, core ids and GPU ids are logical: placement has counts, not ids.")
        indent = None if parsed_args.noindent else 2
        print(json.dumps(document, indent=indent), file=self.app.stdout)
        return 0

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        from accel_sched.cli import site
        from accel_sched.cli.cloud import Cloud
        from accel_sched.request.bitstreams import Library
        from accel_sched.tools.allocation import table

        options = site.options(self.app.options)
        cloud = Cloud(self.app.options.os_cloud)
        catalog = site.catalog(options, cloud)
        held = _read(cloud, parsed_args.servers)
        vocabulary = catalog.vocabulary
        regions = (one.region(vocabulary, None) for found in held.values() for one in found)
        library = site.library(options, catalog) if any(regions) else Library()
        return table.COLUMNS, [
            row
            for server, holdings in held.items()
            for row in table.rows(server, holdings, vocabulary, library, options.mark_regions)
        ]


def _read(cloud: "Cloud", servers: Sequence[str]) -> dict[str, list["Holding"]]:
    """By server as it was typed. One that is given twice, by name and by id, counts once."""
    from accel_sched.cli.cloud import fan_out
    from accel_sched.tools.allocation import holdings

    ids = fan_out(lambda server: holdings.find_server(cloud.nova, server), servers, "server")
    typed = dict(zip(ids, servers))
    found = fan_out(lambda uuid: holdings.read(cloud.placement, uuid), list(typed), "server")
    held = dict(zip(typed.values(), found))
    for server in held:
        if not held[server]:
            raise BadInput(
                f"placement has no allocations for server {server!r}: "
                "it does not exist, is shelved, or was never scheduled"
            )
    return held
