"""accel-sched unmark"""

import argparse
from collections.abc import Iterable
from typing import Any

from accel_sched.cli.base import Rows, TextListing
from accel_sched.errors import BadInput


class Unmark(TextListing):
    """Remove the marks that say which image each region was given, and delete their traits.

    Without a NAME it also deletes the keeper's pins, and the conductor's unused device profiles.
    Set [accel_sched] mark_regions = false first: while it is on, they protect running servers.
    """

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "names",
            metavar="NAME",
            nargs="*",
            help="A region, a card or a host, by its name in placement, or a hostlist of them "
            "(default: every region).",
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="Show what would go, and write nothing."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        from accel_sched.clients.cyborg import Cyborg
        from accel_sched.clients.rest import fan_out
        from accel_sched.fleet import hostlist
        from accel_sched.fleet.marks import marks_in
        from accel_sched.tools import unmark

        names = [name for text in parsed_args.names for name in hostlist.expand(text)]
        if parsed_args.names and not names:
            raise BadInput("NAME is empty; leave it out to unmark every region")
        placement = self.deployment.cloud.placement
        marked = unmark.select(placement.survey(), names)
        if parsed_args.dry_run:
            self.notes.append(f"Regions to unmark: {len(marked)}. Nothing was written.")
        else:
            fan_out(lambda provider: unmark.remove(placement, provider), marked, "region")
            unmark.delete_traits(placement, expect_none_left=not names)
            self.notes.append(f"Regions unmarked: {len(marked)}.")
        if not names:
            cyborg = Cyborg(self.deployment.cloud.cyborg)
            self.notes += unmark.delete_pins(placement, parsed_args.dry_run)
            self.notes += unmark.delete_profiles(cyborg, parsed_args.dry_run)
        return ("Provider", "Mark"), [
            (provider.name, trait)
            for provider in marked
            for trait in sorted(mark.trait for mark in marks_in(provider.traits))
        ]

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return ("  ".join(row) for row in rows)
