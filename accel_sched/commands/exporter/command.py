"""accel-sched exporter"""

import argparse
import logging

from accel_sched.commands.shared import extras
from accel_sched.commands.shared.base import Command
from accel_sched.commands.shared.findings import Finding
from accel_sched.errors import BadInput

LOG = logging.getLogger(__name__)

MAX_INTERVAL = 86400


class Exporter(Command):
    """Serve the fleet's regions, copies, devices and audit findings as Prometheus gauges."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--address",
            default="127.0.0.1",
            help="Where to listen (default: %(default)s). Anyone who reaches it can read.",
        )
        parser.add_argument(
            "--port", type=int, default=9778, help="0 takes a free one (default: %(default)s)."
        )
        parser.add_argument(
            "--interval",
            metavar="SECONDS",
            type=float,
            default=60,
            help="Between readings of the fleet (default: %(default)s).",
        )
        parser.add_argument(
            "--audit-interval",
            metavar="SECONDS",
            type=float,
            default=600,
            help="Between audits, which read Cyborg too; 0 for none (default: %(default)s).",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        _check(parsed_args)
        from accel_sched.clients.rest import NoSuchService
        from accel_sched.commands import audit
        from accel_sched.commands.exporter import gauges
        from accel_sched.commands.shared import flavors, query

        deployment = self.deployment
        # Bad options, credentials or a bad catalog file must fail now, and not at every reading.
        aliases, site, nova = deployment.aliases, deployment.site(), deployment.cloud.nova
        deployment.catalog(offline=True)
        marks, audits = deployment.options.mark_regions, parsed_args.audit_interval > 0

        def read_findings() -> list[Finding]:
            try:
                return audit.audit(site, deployment.catalog().library, marks)
            except NoSuchService:  # With no Cyborg, there is nothing to disagree with.
                return []

        collector = gauges.Collector(
            lambda: deployment.catalog().library,
            lambda: query.shapes_of(flavors.list_all(nova), deployment.catalog(), aliases).known,
            lambda library: deployment.census(site.placement.survey(site.vocabulary), library),
            read_findings if audits else None,
            LOG,
        )
        with gauges.listen(parsed_args.address, parsed_args.port, collector) as listener:
            LOG.info("Serving /metrics on %s, port %d.", parsed_args.address, listener.server_port)
            gauges.keep_calling(collector.refresh_fleet, parsed_args.interval)
            if audits:
                gauges.keep_calling(collector.refresh_audit, parsed_args.audit_interval)
            listener.serve_forever()


def _check(parsed_args: argparse.Namespace) -> None:
    extras.require("exporter")
    if not 0 <= parsed_args.port < 2**16:
        raise BadInput("--port must be from 0 to 65535")
    if not 0 < parsed_args.interval <= MAX_INTERVAL:
        raise BadInput(f"--interval must be above 0, and at most {MAX_INTERVAL}")
    if not 0 <= parsed_args.audit_interval <= MAX_INTERVAL:
        raise BadInput(f"--audit-interval must be from 0 to {MAX_INTERVAL}")
