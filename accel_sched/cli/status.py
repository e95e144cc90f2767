"""accel-sched status"""

import argparse
import logging
from collections.abc import Iterable
from typing import Any

from accel_sched.cli.listing import Rows, TextListing
from accel_sched.errors import ServiceError

LOG = logging.getLogger(__name__)


class Status(TextListing):
    """Show hosts, cards and regions with their functions and use, and each function's copies."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--functions", action="store_true", help="Show only the copies of each function."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        from accel_sched.cli import site
        from accel_sched.cli.cloud import Cloud, fan_out
        from accel_sched.tools import survey
        from accel_sched.tools.status import overview

        options = site.options(self.app.options)
        cloud = Cloud(self.app.options.os_cloud)
        catalog = site.catalog(options, cloud)
        surveyed = survey.take(cloud.placement, fan_out)
        try:
            names = catalog.library.names
        except ServiceError as error:
            LOG.warning("showing functions without Glance's names: %s", error)
            names = site.catalog(options, None).library.names
        fleet = overview.Overview(surveyed, catalog.vocabulary, names)
        tree, functions = list(fleet.tree_lines()), list(fleet.function_lines())
        if not tree:
            self.notes.append("Placement has no accelerators.")
        if parsed_args.functions:
            self._lines = functions
            return overview.FUNCTION_COLUMNS, fleet.copies()
        self._lines = [*tree, "", *functions] if functions else tree
        return overview.DEVICE_COLUMNS, fleet.device_rows()

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return self._lines
