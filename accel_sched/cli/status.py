"""accel-sched status"""

import argparse
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from accel_sched.cli.listing import Rows, TextListing
from accel_sched.errors import ServiceError

if TYPE_CHECKING:
    from accel_sched.catalog.direct import DirectCatalog
    from accel_sched.cli.cloud import Cloud
    from accel_sched.fleet.fragmentation import Shape

LOG = logging.getLogger(__name__)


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
        from accel_sched.cli import site
        from accel_sched.cli.cloud import Cloud, fan_out
        from accel_sched.tools import survey
        from accel_sched.tools.census import Census
        from accel_sched.tools.status import overview, totals

        options = site.options(self.app.options)
        cloud = Cloud(self.app.options.os_cloud)
        catalog = site.catalog(options, cloud)
        surveyed = survey.take(cloud.placement, fan_out)
        library = site.library(options, catalog)
        census = Census(
            {provider.uuid: provider.summary() for provider in surveyed},
            catalog.vocabulary,
            library.function_of if options.mark_regions else None,
        )
        tree = overview.Overview(surveyed, census, library.names)
        functions = totals.function_rows(census, library.names)
        self._lines = list(tree.lines())
        if not self._lines:
            self.notes.append("Placement has no accelerators.")
        if parsed_args.functions:
            self._lines = list(totals.function_lines(functions))
            return totals.FUNCTION_COLUMNS, functions
        if parsed_args.devices:
            devices = census.devices(self._shapes(cloud, catalog))
            self._lines = list(totals.device_lines(devices))
            return totals.DEVICE_COLUMNS, devices
        if functions:
            self._lines += ["", *totals.function_lines(functions)]
        # Of regions alone, the copies have said what is free.
        has_others = census.fleet.accelerator_classes - catalog.vocabulary.classes.fpgas
        if has_others and parsed_args.formatter == "text":
            self._lines += ["", *totals.device_lines(census.devices(self._shapes(cloud, catalog)))]
        return overview.COLUMNS, tree.rows()

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return self._lines

    def _shapes(self, cloud: "Cloud", catalog: "DirectCatalog") -> set["Shape"]:
        from accel_sched.cli import site
        from accel_sched.tools import flavors, shapes

        aliases = site.aliases(self.app.options)
        try:
            found = shapes.of_flavors(flavors.list_all(cloud.nova), catalog, aliases)
        except ServiceError as error:
            LOG.warning("not counting stranded devices: %s", error)
            return set()
        if found.unread:
            self.notes.append(
                f"Stranded leaves out flavors whose PCI alias is unknown: {len(found.unread)}, "
                f"such as {found.unread[0]}. Give the --config-file with nova-api's [pci] alias."
            )
        return found.known
