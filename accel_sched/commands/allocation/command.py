"""accel-sched allocation"""

from __future__ import annotations

import argparse
import functools
import json
import logging
from typing import TYPE_CHECKING

from accel_sched.commands.allocation import flux, holdings
from accel_sched.commands.allocation.holdings import Holding
from accel_sched.commands.shared.base import Listing, Rows
from accel_sched.commands.shared.view import TRACKER_UNSEEN
from accel_sched.errors import Error
from accel_sched.fpga.bitstreams import Library

if TYPE_CHECKING:
    from accel_sched.nova.databases import Databases

LOG = logging.getLogger(__name__)

# A cliff formatter would see only rows, and every cliff program would offer it.
_FLUX_R = "flux-r"
_SILENT = "Cell {} did not answer, so its PCI tracker is not read."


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

        vocabulary, (_, held) = self.deployment.vocabulary, self._held(parsed_args.servers)
        document = flux.resource_set([h for found in held.values() for h in found], vocabulary)
        LOG.info("Ranks, core ids and GPU ids are logical: placement has counts, not ids.")
        indent = None if parsed_args.noindent else 2
        print(json.dumps(document, indent=indent), file=self.app.stdout)
        return 0

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        deployment, vocabulary = self.deployment, self.deployment.vocabulary
        ids, held = self._held(parsed_args.servers)
        devices = self._databases.pci_devices(ids) if self._databases else []
        vocabulary.classes.pci.learn([device.function for device in devices])
        catalog = deployment.catalog(apis=deployment.apis)
        regions = (holding.region(vocabulary, None) for own in held.values() for holding in own)
        library = deployment.library_or_file(catalog) if any(regions) else Library()
        reads_marks = deployment.options.mark_regions
        found: list[tuple[str, ...]] = []
        for uuid, server in ids.items():
            own = [device for device in devices if device.server == uuid]
            found += holdings.rows(server, held[server], vocabulary, library, reads_marks, own)
        if self._databases:
            self.notes += [_SILENT.format(name) for name in self._databases.silent_names]
        elif any(not row[holdings.COLUMNS.index("Resources")] for row in found):
            self.notes.append(TRACKER_UNSEEN)
        return holdings.COLUMNS, found

    @functools.cached_property
    def _databases(self) -> Databases | None:
        try:
            return self.deployment.load_databases() if self.deployment.reads_databases else None
        except Error as error:
            if not self.deployment.names_a_cloud:
                raise
            self.notes.append(f"{str(error).rstrip('.')}. So this goes by the APIs alone.")
            return None

    def _held(self, servers: list[str]) -> tuple[dict[str, str], dict[str, list[Holding]]]:
        deployment = self.deployment
        ids = holdings.ids_of(self._databases or deployment.cloud.nova, servers)
        held = holdings.of_servers(deployment.apis.placement, ids)
        parts = ((part.provider, part.amounts) for own in held.values() for part in own)
        deployment.vocabulary.classes.pci.learn_from_names(parts)
        return ids, held
