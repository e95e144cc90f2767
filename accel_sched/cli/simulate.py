"""accel-sched simulate"""

from __future__ import annotations

import argparse
import logging
import os
import pathlib

from accel_sched.cli import extras
from accel_sched.cli.listing import Listing, Rows
from accel_sched.errors import BadInput
from accel_sched.model.text import printable
from accel_sched.simulation import durations, workload
from accel_sched.simulation.run import Comparison

LOG = logging.getLogger(__name__)

COLUMNS = ("Scheduler", "Placed", "Reprogrammings", "Warm Percent")
MAX_SECONDS_PER_REPROGRAM = 86400


class Simulate(Listing):
    """Estimate the gain: replay a workload with stock Nova and with the plugin."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--trace",
            metavar="FILE",
            help="A CSV of servers with the columns start,end,function "
            "(default: a generated workload).",
        )
        parser.add_argument(
            "--regions",
            metavar="N",
            type=int,
            default=32,
            help="The number of FPGA regions in the fleet (default: %(default)s).",
        )
        parser.add_argument(
            "--seconds-per-reprogram",
            metavar="SECONDS",
            type=float,
            help="How long one reprogramming takes, to report the time saved.",
        )
        parser.add_argument(
            "--report", metavar="FILE.html", help="Write charts to one self-contained HTML file."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        _check(parsed_args)
        from accel_sched.simulation import trace

        path, regions = parsed_args.trace, parsed_args.regions
        servers = workload.generate(regions) if path is None else trace.read(path)
        LOG.info("Replaying %d servers on %d regions, twice...", len(servers), regions)
        from accel_sched.simulation import replay

        runs = replay.compare(servers, [None] * regions)
        self.notes.append(_gain(runs, parsed_args.seconds_per_reprogram))
        if runs.plugin.unplaced:
            self.notes.append(
                f"{runs.plugin.unplaced} of {len(servers)} servers found no free region; "
                f"all would fit with --regions {workload.peak(servers)}."
            )
        if parsed_args.report is not None:
            self._write_report(runs, parsed_args)
        return _rows(runs, parsed_args.seconds_per_reprogram)

    def _write_report(self, runs: Comparison, parsed_args: argparse.Namespace) -> None:
        from accel_sched.simulation import report

        source = os.path.basename(parsed_args.trace or "Generated workload")
        page = report.page(runs, source, parsed_args.seconds_per_reprogram)
        try:
            pathlib.Path(parsed_args.report).write_text(page, "utf-8")
        except OSError as error:  # The figures took long, so they are still printed.
            LOG.error("%s: %s", printable(parsed_args.report), error.strerror)
            self.failed = True
        else:
            self.notes.append(f"The report is in {parsed_args.report}.")


def _check(parsed_args: argparse.Namespace) -> None:
    """Whatever can be found wrong before the replay, which takes minutes."""
    extras.require("sandbox")
    if not 1 <= parsed_args.regions <= workload.MAX_REGIONS:
        raise BadInput(f"--regions must be from 1 to {workload.MAX_REGIONS}")
    seconds = parsed_args.seconds_per_reprogram
    if seconds is not None and not 0 < seconds <= MAX_SECONDS_PER_REPROGRAM:
        raise BadInput(
            f"--seconds-per-reprogram must be above 0, and at most {MAX_SECONDS_PER_REPROGRAM}"
        )
    if parsed_args.report is not None:
        extras.require("report")
        if cause := _why_unwritable(pathlib.Path(parsed_args.report), parsed_args.trace):
            raise BadInput(printable(f"--report {parsed_args.report}: {cause}"))


def _why_unwritable(report: pathlib.Path, trace: str | None) -> str | None:
    if report.is_dir():
        return "it is a folder; name a file"
    if not report.parent.is_dir():
        return f"there is no folder {report.parent}"
    if trace and report.resolve() == pathlib.Path(trace).resolve():
        return "it would overwrite the trace"
    if not os.access(report if report.exists() else report.parent, os.W_OK):
        return "no permission to write it"
    return None


def _gain(runs: Comparison, seconds_each: float | None) -> str:
    gain = f"accel-sched avoided {runs.avoided} of {runs.stock.reprogrammings} reprogrammings"
    if seconds_each:
        gain += f", which saves {durations.in_words(runs.avoided * seconds_each)}"
    return f"{gain}."


def _rows(runs: Comparison, seconds_each: float | None) -> Rows:
    rows = [
        (run.scheduler, run.placed, run.reprogrammings, round(100 * run.warm_share, 1))
        for run in runs
    ]
    if not seconds_each:
        return COLUMNS, rows
    stock, plugin = rows
    saved = round(runs.avoided * seconds_each, 3)
    return (*COLUMNS, "Seconds Saved"), [(*stock, 0.0), (*plugin, saved)]
