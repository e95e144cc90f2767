"""accel-sched exporter"""

from __future__ import annotations

import argparse
import functools
import logging
from typing import TYPE_CHECKING

from accel_sched.commands.audit import auditing
from accel_sched.commands.shared import extras
from accel_sched.commands.shared.base import Command
from accel_sched.commands.shared.findings import Finding
from accel_sched.commands.shared.view import SchedulerView, View
from accel_sched.errors import BadInput, NoSuchService, ServiceError
from accel_sched.fpga.keeper.snapshot import Site

if TYPE_CHECKING:
    from accel_sched.commands.shared.deployment import Deployment

LOG = logging.getLogger(__name__)

MAX_INTERVAL = 86400


class Exporter(Command):
    """Serve the fleet's devices, regions, capacity and audit findings as Prometheus gauges."""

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
            "--capacity-interval",
            metavar="SECONDS",
            type=float,
            default=300,
            help="Between counts of how many more servers fit; 0 for none (default: %(default)s).",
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
        from accel_sched.commands.exporter import gauges

        deployment = self.deployment
        # Bad options, credentials or a bad catalog file must fail now, and not at every reading.
        views = _Views(deployment)
        by_scheduler = views.sees_tracker and not deployment.names_a_cloud
        deployment.catalog(offline=True)
        deployment.aliases.read({})
        audits, counts = parsed_args.audit_interval > 0, parsed_args.capacity_interval > 0
        site = deployment.site() if audits and not by_scheduler else None

        def read_findings(site: Site) -> list[Finding]:
            marks = deployment.options.mark_regions
            try:
                return auditing.audit(site, deployment.catalog().library, marks)
            except NoSuchService:  # With no Cyborg, there is nothing to disagree with.
                return []

        audit = functools.partial(read_findings, site) if site else None
        collector = gauges.Collector(views.next, audit, counts, LOG)
        with gauges.listen(parsed_args.address, parsed_args.port, collector) as listener:
            LOG.info("Serving /metrics on %s, port %d.", parsed_args.address, listener.server_port)
            if audits and by_scheduler:
                LOG.info("No cloud is named, so there is no audit of FPGA regions.")
            gauges.keep_calling(collector.refresh_fleet, parsed_args.interval)
            if counts:
                gauges.keep_calling(collector.refresh_capacity, parsed_args.capacity_interval)
            if audit:
                gauges.keep_calling(collector.refresh_audit, parsed_args.audit_interval)
            listener.serve_forever()


class _Views:
    """A gauge has no room for a note, so a reading fails where a command would go on with less."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self.sees_tracker = View.of(deployment).sees_tracker

    def next(self) -> View:
        view = SchedulerView(self._deployment) if self.sees_tracker else View.of(self._deployment)
        self.sees_tracker |= view.sees_tracker
        if view.silent_cells:
            raise ServiceError(f"cell {view.silent_cells[0]} does not answer")
        return view


def _check(parsed_args: argparse.Namespace) -> None:
    extras.require("exporter")
    if not 0 <= parsed_args.port < 2**16:
        raise BadInput("--port must be from 0 to 65535")
    if not 0 < parsed_args.interval <= MAX_INTERVAL:
        raise BadInput(f"--interval must be above 0, and at most {MAX_INTERVAL}")
    for name in "audit", "capacity":
        if not 0 <= getattr(parsed_args, f"{name}_interval") <= MAX_INTERVAL:
            raise BadInput(f"--{name}-interval must be from 0 to {MAX_INTERVAL}")
