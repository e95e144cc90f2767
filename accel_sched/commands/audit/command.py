"""accel-sched audit"""

import argparse
import logging
from collections.abc import Iterable, Iterator
from typing import Any

from accel_sched.commands.audit.auditing import audit
from accel_sched.commands.audit.repairs import Repairs
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.commands.shared.findings import ERROR
from accel_sched.errors import ServiceError

LOG = logging.getLogger(__name__)

FIXED = "fixed"


class Audit(TextListing):
    """Find where placement and Cyborg disagree, and the servers that lack their functions."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--fix", action="store_true", help="Repair what cannot disturb a server."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        site, library = self.deployment.site(), self.deployment.catalog().library
        marks = self.deployment.options.mark_regions
        findings = audit(site, library, marks)
        fixed = []
        if parsed_args.fix and findings:
            repairs = Repairs(site, library)
            for finding in findings:
                try:
                    if repairs.repair(finding):
                        fixed.append(finding._replace(level=FIXED, fix=""))
                except ServiceError as error:
                    LOG.error("%s: %s", finding.subject, error)
        if fixed:  # A repair can bring another fault to light, such as the failure of a load.
            findings = audit(site, library, marks)
        if not findings:
            self.notes.append("Placement and Cyborg agree.")
        self.failed = any(finding.level == ERROR for finding in findings)
        rows = [(f.subject, f.level, f.code, f.cause, f.fix) for f in (*fixed, *findings)]
        return ("Provider", "Level", "Code", "Cause", "Fix"), rows

    def as_text(self, rows: Iterable[Any]) -> Iterator[str]:
        for provider, level, code, cause, fix in rows:
            yield f"{provider}: {level}: {cause} [{code}]"
            if fix:
                yield f"  fix: {fix}"
