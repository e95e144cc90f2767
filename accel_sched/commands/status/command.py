"""accel-sched status"""

import argparse
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.errors import ServiceError

if TYPE_CHECKING:
    from accel_sched.catalog.direct import DirectCatalog
    from accel_sched.fleet.fragmentation import Shape

LOG = logging.getLogger(__name__)

_TRACKER = "Devices that only Nova's PCI tracker has are not shown. The scheduler does see them."


class Status(TextListing):
    """Show hosts, cards and regions, each function's copies, and what is free of each class."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        only = parser.add_mutually_exclusive_group()
        only.add_argument(
            "--functions", action="store_true", help="Show only the copies of each function."
        )
        only.add_argument(
            "--devices",
            action="store_true",
            help="Show only the free and the stranded devices of each resource class.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        from accel_sched.commands.status import overview

        catalog = self.deployment.catalog()
        surveyed = self.deployment.cloud.placement.survey(self.deployment.vocabulary)
        library = self.deployment.library_or_file(catalog)
        census = self.deployment.census(surveyed, library)
        tree = overview.Overview(surveyed, census, library.names)
        functions = overview.function_rows(census, library.names)
        self._lines = list(tree.lines())
        if not self._lines:
            self.notes.append("Placement has no accelerators.")
        aliases = self.deployment.aliases
        if not aliases.in_placement and (aliases.lines or not self._lines):
            self.notes.append(_TRACKER)
        if parsed_args.functions:
            self._lines = list(overview.function_lines(functions))
            return overview.FUNCTION_COLUMNS, functions
        if parsed_args.devices:
            devices = census.devices(self._shapes(catalog))
            self._lines = list(overview.device_lines(devices))
            return overview.DEVICE_COLUMNS, devices
        if functions:
            self._lines += ["", *overview.function_lines(functions)]
        # Where there are only regions, the table of copies already says what is free.
        has_others = census.fleet.accelerator_classes - catalog.vocabulary.classes.fpgas
        if has_others and parsed_args.formatter == "text":
            self._lines += ["", *overview.device_lines(census.devices(self._shapes(catalog)))]
        return overview.COLUMNS, tree.rows()

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return self._lines

    def _shapes(self, catalog: "DirectCatalog") -> set["Shape"]:
        from accel_sched.commands.shared import flavors, query

        aliases, nova = self.deployment.aliases, self.deployment.cloud.nova
        try:
            found = query.shapes_of(flavors.list_all(nova), catalog, aliases)
        except ServiceError as error:
            LOG.warning("not counting stranded devices: %s", error)
            return set()
        if found.unread:
            self.notes.append(
                f"Stranded leaves out flavors whose PCI alias is unknown: {len(found.unread)}, "
                f"such as {found.unread[0]}. Give the --config-file with nova-api's [pci] alias."
            )
        return found.known
