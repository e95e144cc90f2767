"""accel-sched check"""

import argparse
import os
from collections.abc import Iterable, Iterator
from typing import Any

from accel_sched.clients.concurrency import progress
from accel_sched.commands.check import running
from accel_sched.commands.check.racks import keys_to_assume
from accel_sched.commands.check.review import CloudReviewer, Reviewer
from accel_sched.commands.shared import flavors
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.commands.shared.findings import ERROR, Finding
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.view import SchedulerView, View
from accel_sched.errors import BadInput, Error

COLUMNS = ("Flavor", "Level", "Code", "Key", "Value", "Cause", "Fix")

_WITHOUT_NOVA = "Nova is not installed here: its other keys, such as hw:, were not checked."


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
        names, specs = parsed_args.flavors, flavors.parse_properties(parsed_args.property)
        if parsed_args.all == bool(names or specs):
            raise BadInput("give either --all, or flavors and --property KEY=VALUE arguments")
        of_servers: Iterable[tuple[str, Finding]] = ()
        if names or parsed_args.all:
            view = View.of(self.deployment)
            listed = view.flavors()
            chosen = [flavors.find(listed, name) for name in dict.fromkeys(names)] or listed
            chosen = [flavor.with_specs(specs) for flavor in chosen]
            reviewer = CloudReviewer(view, keys_to_assume(chosen, self.deployment))
            in_turn = progress(chosen, len(chosen), "flavor")
            reviews = [(flavor.name, self._review(reviewer, flavor)) for flavor in in_turn]
            if parsed_args.all and isinstance(view, SchedulerView):
                of_servers = running.findings(view.databases.servers_since(None), reviewer.refusals)
            self.notes += view.notes
        else:
            reviews = [("", self._review_keys(Flavor(specs=specs)))]
        of_flavors = ((name, found) for name, findings in reviews for found in findings)
        rows = [
            (name, found.level, found.code, found.subject, found.value, found.cause, found.fix)
            for name, found in (*of_flavors, *of_servers)
        ]
        errors = sum(level == ERROR for _, level, *_ in rows)
        self.notes.append(
            f"Flavors: {len(reviews)}, errors: {errors}, warnings: {len(rows) - errors}"
        )
        self.failed = bool(errors)
        return COLUMNS, rows

    def as_text(self, rows: Iterable[Any]) -> Iterator[str]:
        for flavor, level, code, key, value, cause, fix in rows:
            where = f"{flavor}: " if flavor else ""
            subject = f" {f'{key}={value}' if value else key!r}" if key else ""
            yield f"{where}{level} [{code}]{subject}"
            yield f"  cause: {cause}"
            yield f"  fix:   {fix}"

    def _review_keys(self, flavor: Flavor) -> list[Finding]:
        """A cloud that only the environment names is used if it can be."""
        deployment, why_offline = self.deployment, "No cloud is named"
        assumed = keys_to_assume([flavor], deployment)
        if deployment.names_a_cloud or deployment.reads_databases:
            try:
                return self._review(CloudReviewer(View.of(deployment), assumed), flavor)
            except Error as error:
                if self.app.options.os_cloud != os.environ.get("OS_CLOUD"):
                    raise
                why_offline = f"The cloud cannot be used ({error})"
        self.notes.append(f"{why_offline}: regions, images and profiles were not checked.")
        catalog = deployment.catalog(offline=True, assumed_keys=assumed)
        reviewer = Reviewer(catalog, deployment.aliases, deployment.on_demand, assumed)
        return self._review(reviewer, flavor)

    def _review(self, reviewer: Reviewer, flavor: Flavor) -> list[Finding]:
        findings = reviewer.findings(flavor)
        notes = sorted(reviewer.notes) + [_WITHOUT_NOVA] * reviewer.validators.missed
        self.notes += [note for note in notes if note not in self.notes]
        return findings
