"""accel-sched exporter"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cliff import command

from accel_sched.cli import extras
from accel_sched.errors import BadInput

if TYPE_CHECKING:
    from accel_sched.tools.exporter.collector import Readers

LOG = logging.getLogger(__name__)

MAX_INTERVAL = 86400


class Exporter(command.Command):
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
        from accel_sched.tools.exporter import server
        from accel_sched.tools.exporter.collector import Collector

        readers = _readers(self.app.options)
        audits = parsed_args.audit_interval > 0
        collector = Collector(readers if audits else readers._replace(audit=None), LOG)
        with server.listen(parsed_args.address, parsed_args.port, collector) as listener:
            LOG.info("Serving /metrics on %s, port %d.", parsed_args.address, listener.server_port)
            server.keep_calling(collector.refresh_fleet, parsed_args.interval)
            if audits:
                server.keep_calling(collector.refresh_audit, parsed_args.audit_interval)
            listener.serve_forever()


def _check(parsed_args: argparse.Namespace) -> None:
    extras.require("exporter")
    if not 0 <= parsed_args.port < 2**16:
        raise BadInput("--port must be from 0 to 65535")
    if not 0 < parsed_args.interval <= MAX_INTERVAL:
        raise BadInput(f"--interval must be above 0, and at most {MAX_INTERVAL}")
    if not 0 <= parsed_args.audit_interval <= MAX_INTERVAL:
        raise BadInput(f"--audit-interval must be from 0 to {MAX_INTERVAL}")


def _readers(arguments: argparse.Namespace) -> Readers:
    """A catalog remembers what it has read, so each reading makes its own."""
    from accel_sched.cli import site
    from accel_sched.cli.cloud import Cloud, fan_out
    from accel_sched.clients.rest import NoSuchService
    from accel_sched.fleet.fragmentation import Shape
    from accel_sched.request.bitstreams import Library
    from accel_sched.tools import flavors, shapes, survey
    from accel_sched.tools.audit import audit
    from accel_sched.tools.census import Census
    from accel_sched.tools.exporter.collector import Readers
    from accel_sched.tools.findings import Finding

    options, aliases = site.options(arguments), site.aliases(arguments)
    vocabulary = site.catalog(options, None).vocabulary
    cloud = Cloud(arguments.os_cloud)

    def read_library() -> Library:
        return site.catalog(options, cloud).library

    def read_shapes() -> set[Shape]:
        catalog = site.catalog(options, cloud)
        return shapes.of_flavors(flavors.list_all(cloud.nova), catalog, aliases).known

    def read_census(library: Library) -> Census:
        summaries = {one.uuid: one.summary() for one in survey.take(cloud.placement, fan_out)}
        return Census(summaries, vocabulary, library.function_of if options.mark_regions else None)

    def read_findings() -> Sequence[Finding]:
        clients = audit.site_of(cloud.placement, cloud.cyborg, cloud.glance, vocabulary, fan_out)
        try:
            return audit.audit(clients, read_library(), fan_out, options.mark_regions)
        except NoSuchService:  # With no Cyborg, there is nothing to disagree with.
            return []

    return Readers(read_library, read_shapes, read_census, read_findings)
