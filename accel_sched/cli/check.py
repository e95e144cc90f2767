"""accel-sched check"""

import argparse
import os
from collections.abc import Iterable, Iterator
from typing import Any

from accel_sched.cli.listing import Rows, TextListing
from accel_sched.errors import BadInput

COLUMNS = ("Flavor", "Level", "Code", "Key", "Value", "Cause", "Fix")


class Check(TextListing):
    """Find the mistakes in flavors, and in their device profiles and images."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("flavors", metavar="FLAVOR", nargs="*", help="A name or an id.")
        parser.add_argument("--all", action="store_true", help="Check every flavor.")
        parser.add_argument(
            "--property",
            metavar="KEY=VALUE",
            action="append",
            default=[],
            help="A key to check as if the flavor had it. May repeat. "
            "Without a flavor, it needs no cloud.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        from accel_sched.advice import flavors, review
        from accel_sched.advice.findings import ERROR
        from accel_sched.cli import site
        from accel_sched.cli.cloud import Cloud

        names, specs = parsed_args.flavors, flavors.parse_properties(parsed_args.property)
        if parsed_args.all == bool(names or specs):
            raise BadInput("give either --all, or flavors and --property KEY=VALUE arguments")
        options = site.options(self.app.options.config_file)
        chosen = [flavors.Flavor()]
        if names or parsed_args.all or self.app.options.os_cloud or os.environ.get("OS_AUTH_URL"):
            cloud = Cloud(self.app.options.os_cloud)
            catalog = site.catalog(options, cloud)
            reviewer: review.Reviewer = review.CloudReviewer(catalog, cloud.placement, cloud.glance)
            if names or parsed_args.all:
                listed = flavors.list_all(cloud.nova)
                chosen = [flavors.find(listed, name) for name in dict.fromkeys(names)] or listed
        else:
            reviewer = review.Reviewer(site.catalog(options, None))
            self.notes.append("No cloud is named: regions, images and profiles were not checked.")
        rows = [
            (flavor.name, level, found.code, found.key, found.value, found.cause, found.fix)
            for flavor in chosen
            for level, found in reviewer.findings(flavor.with_specs(specs))
        ]
        errors = sum(level == ERROR for _, level, *_ in rows)
        self.notes.append(
            f"Flavors: {len(chosen)}, errors: {errors}, warnings: {len(rows) - errors}"
        )
        self.failed = bool(errors)
        return COLUMNS, rows

    def as_text(self, rows: Iterable[Any]) -> Iterator[str]:
        for flavor, level, code, key, value, cause, fix in rows:
            where = f"{flavor}: " if flavor else ""
            yield f"{where}{level} [{code}] {f'{key}={value}' if value else key!r}"
            yield f"  cause: {cause}"
            yield f"  fix:   {fix}"
