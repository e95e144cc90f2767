"""accel-sched simulate"""

from __future__ import annotations

import argparse
import importlib.util
import logging
import os
import pathlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from accel_sched.commands.shared import extras
from accel_sched.commands.shared.base import Listing, Rows, check_output
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, SchedulerView, View
from accel_sched.commands.simulate.live_fleet import LiveFleet
from accel_sched.commands.simulate.live_trace import LiveTrace
from accel_sched.errors import BadInput
from accel_sched.fpga.bitstreams import Library
from accel_sched.simulation.gpus import files as gpu_files
from accel_sched.simulation.gpus import run as gpu_run
from accel_sched.simulation.gpus import workload as gpu_workload
from accel_sched.simulation.regions import files, run, workload
from accel_sched.simulation.regions.workload import MAX_REGIONS, MAX_SLOTS
from accel_sched.text import printable

LOG = logging.getLogger(__name__)

DEFAULT_DAYS = 30
MAX_DAYS = 3650
DEFAULT_REGIONS = 32
MAX_SECONDS_PER_REPROGRAM = 86400

_FPGA_ONLY = ("regions", "slots", "seconds_per_reprogram", "keep")
_Run = TypeVar("_Run")


class Simulate(Listing):
    """Estimate the gain: replay a workload with stock Nova and with the plugin."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--trace",
            metavar="FILE",
            help="A CSV of servers with the columns start,end,function or, with --fleet, "
            "start,end,vcpus,ram,gpus and perhaps model, and count or batch "
            "(default: a generated workload).",
        )
        parser.add_argument(
            "--fleet",
            metavar="FILE",
            help="Simulate GPUs, on the hosts of this CSV with the columns vcpus,ram,gpus "
            "and perhaps model, rack, spine and count.",
        )
        parser.add_argument(
            "--save-fleet",
            metavar="FILE.csv",
            help="Instead of replaying, write the live cloud's hosts to a file for --fleet, "
            "and count its FPGA regions.",
        )
        parser.add_argument(
            "--save-trace",
            metavar="FILE.csv",
            help="Instead of replaying, write the live cloud's running servers and past requests "
            "to a file for --trace. It needs the scheduler's configuration.",
        )
        parser.add_argument(
            "--days",
            metavar="N",
            type=float,
            help=f"How far back --save-trace goes (default: {DEFAULT_DAYS}).",
        )
        parser.add_argument(
            "--add-hosts",
            metavar="N[:MODEL]",
            action="append",
            help="Add this many hosts of the fleet's commonest kind with GPUs, or with that model. "
            "May repeat.",
        )
        parser.add_argument(
            "--regions",
            metavar="N",
            type=int,
            help=f"The number of FPGA regions in the fleet (default: {DEFAULT_REGIONS}).",
        )
        parser.add_argument(
            "--slots",
            metavar="N",
            type=int,
            help="How many servers can share a region (default: 1).",
        )
        parser.add_argument(
            "--seconds-per-reprogram",
            metavar="SECONDS",
            type=float,
            help="How long one reprogramming takes (default: no time). Reports the time saved.",
        )
        parser.add_argument(
            "--keep", metavar="FILE", help="Replay once more, with a keeper that has this file."
        )
        parser.add_argument(
            "--report", metavar="FILE.html", help="Write charts to one self-contained HTML file."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        if parsed_args.save_fleet is not None or parsed_args.save_trace is not None:
            return self._save(parsed_args)
        _check(parsed_args)
        return self._regions(parsed_args) if parsed_args.fleet is None else self._gpus(parsed_args)

    def _save(self, parsed_args: argparse.Namespace) -> Rows:
        """Nova's configuration is global, so a process that reads the cloud must never replay."""
        days = DEFAULT_DAYS if parsed_args.days is None else parsed_args.days
        _check_saving(parsed_args, days, self.deployment.config_files)
        view = View.of(self.deployment)
        census = view.census(Library())
        fleet = LiveFleet(view, census)
        self.notes += fleet.remarks()
        models = fleet.models()
        if path := parsed_args.save_trace:
            if not isinstance(view, SchedulerView):
                raise BadInput(f"--save-trace reads Nova's databases: {HOW_TO_SEE_ALL}")
            text, remarks = LiveTrace(view, census, days).as_csv()
            self.notes += remarks
            self._write("trace", path, text)
        if (path := parsed_args.save_fleet) and models:
            self._write(f"fleet of {len(fleet.hosts):,} hosts", path, fleet.as_csv())
        elif path:
            self.notes.append(f"No host in service has a GPU, so {path} was not written.")
        return ("Model", "Hosts", "GPUs"), models

    def _regions(self, parsed_args: argparse.Namespace) -> Rows:
        count, slots = parsed_args.regions or DEFAULT_REGIONS, parsed_args.slots or 1
        path, seconds = parsed_args.trace, parsed_args.seconds_per_reprogram
        servers = workload.generate(count, slots) if path is None else files.read_trace(path)
        keep = None
        if parsed_args.keep is not None:
            keep = files.read_keep_file(parsed_args.keep, servers, count)
            asked = {server.function for server in servers}
            for name in [kept.name for kept in keep.functions if kept.name not in asked]:
                LOG.warning("The keep file names %s, which no server asks for.", printable(name))
        times = "three times" if keep else "twice"
        LOG.info("Replaying %d servers on %d regions, %s...", len(servers), count, times)
        from accel_sched.simulation import local_cloud
        from accel_sched.simulation.regions import replay

        regions = workload.Regions([None] * count, slots, seconds or 0.0)
        with local_cloud.start() as cloud:
            runs = replay.compare(cloud, regions, servers, keep)
        self.notes += run.notes(runs, slots, seconds)
        if parsed_args.report is not None:
            from accel_sched.simulation.regions import report

            page = report.page(runs, _source(path), slots, seconds)
            self._write("report", parsed_args.report, page)
        return _rows(run.columns(runs, slots, seconds), runs.runs)

    def _gpus(self, parsed_args: argparse.Namespace) -> Rows:
        hosts, path = gpu_files.read_fleet(parsed_args.fleet), parsed_args.trace
        servers = gpu_workload.generate(hosts) if path is None else gpu_files.read_trace(path)
        for addition in parsed_args.add_hosts or ():
            hosts += (added := gpu_workload.more_hosts(hosts, addition))
            self.notes.append(f"Hosts added: {len(added)}, each with {added[0].describe()}.")
        for caveat in gpu_workload.caveats(hosts, servers):
            LOG.warning("%s", caveat)
        if gpu_workload.too_large(hosts, servers) == len(servers):
            raise BadInput("no server fits any host; ram is in MiB, in both files")
        LOG.info("%s", printable(gpu_workload.describe_models(hosts)))
        if not importlib.util.find_spec("placement.conf.workarounds"):
            LOG.warning("This placement is too old to be tuned, so Nova's runs may take hours.")
        LOG.info("Replaying %d servers on %d hosts, three times...", len(servers), len(hosts))
        from accel_sched.simulation import local_cloud
        from accel_sched.simulation.gpus import replay

        with local_cloud.start() as cloud:
            runs = replay.compare(cloud, hosts, servers)
        self.notes += gpu_run.notes(runs)
        if parsed_args.report is not None:
            from accel_sched.simulation.gpus import report

            source = _source(path) + ", with added hosts" * bool(parsed_args.add_hosts)
            self._write("report", parsed_args.report, report.page(runs, source))
        return _rows(gpu_run.columns(runs), runs)

    def _write(self, what: str, path: str, text: str) -> None:
        try:
            pathlib.Path(path).write_text(text, "utf-8")
        except OSError as error:  # The figures took long, so they are still printed.
            LOG.error("%s: %s", printable(path), error.strerror)
            self.failed = True
        else:
            self.notes.append(f"The {what} is in {path}.")


def _check(parsed_args: argparse.Namespace) -> None:
    """Whatever can be found wrong before the replay, which takes minutes."""
    extras.require("sandbox")
    given = {name for name, value in vars(parsed_args).items() if value is not None}
    if "days" in given:
        raise BadInput("--days is for --save-trace")
    if "add_hosts" in given and "fleet" not in given:
        raise BadInput("--add-hosts is for a --fleet of GPU hosts")
    for name in _FPGA_ONLY:
        if {name, "fleet"} <= given:
            raise BadInput(f"{_flag(name)} is for FPGA regions, and --fleet for GPUs")
    for name, most in ("regions", MAX_REGIONS), ("slots", MAX_SLOTS):
        if name in given and not 1 <= getattr(parsed_args, name) <= most:
            raise BadInput(f"--{name} must be from 1 to {most}")
    seconds = parsed_args.seconds_per_reprogram
    if seconds is not None and not 0 < seconds <= MAX_SECONDS_PER_REPROGRAM:
        raise BadInput(
            f"--seconds-per-reprogram must be above 0, and at most {MAX_SECONDS_PER_REPROGRAM}"
        )
    if "report" in given:
        extras.require("report")
        inputs = filter(None, (parsed_args.trace, parsed_args.fleet, parsed_args.keep))
        check_output("--report", parsed_args.report, inputs, "trace, the fleet or the keep file")


def _check_saving(parsed_args: argparse.Namespace, days: float, inputs: Sequence[str]) -> None:
    outputs = {name: getattr(parsed_args, name) for name in ("save_fleet", "save_trace")}
    outputs = {_flag(name): path for name, path in outputs.items() if path is not None}
    for name in "fleet", "trace", "report", "add_hosts", *_FPGA_ONLY:
        if getattr(parsed_args, name) is not None:
            raise BadInput(f"{min(outputs)} is a step of its own; give {_flag(name)} to the next")
    for flag, path in outputs.items():
        check_output(flag, path, inputs, "configuration", ".csv")
    if len(set(map(os.path.realpath, outputs.values()))) < len(outputs):
        raise BadInput("--save-fleet and --save-trace name the same file")
    if not 0 < days <= MAX_DAYS:
        raise BadInput(f"--days must be above 0, and at most {MAX_DAYS}")


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _source(trace: str | None) -> str:
    return os.path.basename(trace or "Generated workload")


def _rows(columns: Mapping[str, Callable[[_Run], object]], runs: Iterable[_Run]) -> Rows:
    return tuple(columns), [[value(run) for value in columns.values()] for run in runs]
