"""accel-sched report"""

from __future__ import annotations

import argparse
import functools
import json
import logging
import pathlib

from accel_sched.commands.report import tables
from accel_sched.commands.report.summary import Summary
from accel_sched.commands.report.trace import GPUS, REGIONS, Trace
from accel_sched.commands.shared import extras
from accel_sched.commands.shared.base import Command, check_output
from accel_sched.errors import BadInput
from accel_sched.records import reading
from accel_sched.simulation.regions.workload import MAX_SERVERS
from accel_sched.text import printable

LOG = logging.getLogger(__name__)

_EARLIER = (
    "The trace lacks the servers that ran before the first record, so a replay has more room than "
    "the cloud had. simulate --save-trace has them too."
)


class Report(Command):
    """Add up decision logs: refusals, whole hosts, racks, warm share and shadow mode."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("files", metavar="FILE", nargs="+", help="A decision log, or its .gz.")
        parser.add_argument(
            "-f",
            "--format",
            choices=["json", "text"],
            default="text",
            help="The output format (default: %(default)s).",
        )
        parser.add_argument(
            "--html", metavar="FILE.html", help="Write charts to one self-contained HTML file."
        )
        traces = parser.add_mutually_exclusive_group()
        traces.add_argument(
            "--trace",
            metavar="FILE.csv",
            help="Write the FPGA servers as a trace for simulate, with their lifetimes from Nova.",
        )
        traces.add_argument(
            "--gpu-trace", metavar="FILE.csv", help="Likewise, every server with its GPUs."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        _check(parsed_args)
        summary, trace = Summary(), _trace(parsed_args)
        cloud = self.deployment.cloud if trace else None
        for record in reading.read(parsed_args.files, functools.partial(LOG.warning, "%s")):
            summary.add(record)
            if trace:
                trace.add(record)
        document = summary.document()
        as_json = parsed_args.format == "json"
        lines = [json.dumps(document, indent=2)] if as_json else tables.text(document)
        print(*lines, sep="\n", file=self.app.stdout, flush=True)
        if parsed_args.html:
            from accel_sched.commands.report import page  # It needs the report extra.

            _write("page", parsed_args.html, page.render(document))
        if trace and cloud:
            text, remarks = trace.as_csv(cloud.nova.deletions_since)
            for remark in [*remarks, *[_EARLIER] * bool(parsed_args.gpu_trace)]:
                LOG.warning("%s", remark)
            _write("trace", parsed_args.trace or parsed_args.gpu_trace, text)


def _check(parsed_args: argparse.Namespace) -> None:
    """Whatever can be found wrong before the reading, which may take a minute."""
    if parsed_args.html:
        extras.require("report")
    for flag, path, suffix in (
        ("--html", parsed_args.html, ".html"),
        ("--trace", parsed_args.trace, ".csv"),
        ("--gpu-trace", parsed_args.gpu_trace, ".csv"),
    ):
        if path is not None:
            check_output(flag, path, parsed_args.files, "decision log", suffix)


def _trace(parsed_args: argparse.Namespace) -> Trace | None:
    if parsed_args.gpu_trace:
        return Trace(GPUS, MAX_SERVERS)
    return Trace(REGIONS, MAX_SERVERS) if parsed_args.trace else None


def _write(what: str, path: str, text: str) -> None:
    try:
        pathlib.Path(path).write_text(text, "utf-8")
    except OSError as error:
        raise BadInput(printable(f"{path}: {error.strerror}")) from None
    LOG.info("The %s is in %s.", what, printable(path))
