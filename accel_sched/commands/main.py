"""The program and its global options."""

from __future__ import annotations

import argparse
import importlib.metadata
import logging
import os
import sys
from typing import Any, NoReturn

from cliff import app, commandmanager, help

from accel_sched.commands.shared.base import aligned

# This is what --help lists, in the order of the manual.
GROUPS = {
    "Everyday commands": {
        "doctor": "Check the scheduler's configuration",
        "check": "Check flavors for mistakes",
        "capacity": "Count how many more servers of each flavor fit",
        "explain": "Show where a flavor would boot now, or why not",
        "plan": "Find the moves that empty a host or make room",
        "status": "Show the accelerators, and which are free",
        "allocation": "Show the devices that servers hold",
        "why": "Show why a server got its host, or got none",
        "report": "Sum up the scheduler's past decisions",
        "exporter": "Serve metrics to Prometheus",
    },
    "Only for FPGAs": {
        "keep": "Keep functions loaded on idle regions",
        "load": "Load a function into idle regions now",
        "audit": "Find where placement and Cyborg disagree",
        "unmark": "Remove the scheduler's marks from regions",
    },
    "The inventory": {
        "inventory drain": "Keep new servers off a GPU, an FPGA or a host",
        "inventory undrain": "Offer drained devices again",
        "inventory apply": "Make placement match an inventory file",
        "inventory provider-yaml": "Print Nova's provider.yaml for one host",
        "inventory from-margo": "Make an inventory file from a Margo document",
    },
    "Trying it out, with no cloud": {
        "demo": "Boot a few servers with and without the plugin",
        "simulate": "Replay a workload with and without the plugin",
    },
    "Help": {
        "help": "Show the options of a command",
        "complete": "Print a script for bash completion",
    },
}


class _Commands(commandmanager.CommandManager):
    """cliff would import every command at the start. This leaves it to import the one that runs."""

    def load_commands(self, namespace: str) -> None:
        for entry_point in importlib.metadata.distribution("accel-sched").entry_points:
            if entry_point.group == namespace:
                self.commands[entry_point.name.replace("_", " ")] = entry_point


class App(app.App):
    NAME = "accel-sched"

    def __init__(self, **streams: Any) -> None:
        super().__init__(
            description="FPGA and GPU scheduling for OpenStack Nova.",
            version=importlib.metadata.version("accel-sched"),
            command_manager=_Commands("accel_sched.commands"),
            deferred_help=True,
            **streams,
        )

    def build_option_parser(self, *args: Any, **kwargs: Any) -> argparse.ArgumentParser:
        parser = super().build_option_parser(*args, **kwargs)
        parser.allow_abbrev = False
        parser.add_argument(
            "--os-cloud",
            metavar="NAME",
            default=os.environ.get("OS_CLOUD"),
            help="The cloud in clouds.yaml (default: OS_CLOUD, or else the OS_* variables).",
        )
        parser.add_argument(
            "--config-file",
            metavar="FILE",
            dest="config_arguments",
            action="append",
            type=lambda path: (path, False),
            default=[],
            help="A --config-file of the scheduler, such as nova.conf. May repeat.",
        )
        parser.add_argument(
            "--config-dir",
            metavar="DIR",
            dest="config_arguments",
            action="append",
            type=lambda path: (path, True),
            help="A --config-dir of the scheduler. May repeat. Keep the scheduler's order.",
        )
        parser.add_argument(
            "--default-config",
            action="store_true",
            help="Read what a scheduler with neither of those does: nova.conf, then nova.conf.d.",
        )
        return parser

    def configure_logging(self) -> None:
        super().configure_logging()
        if not (self.options.debug or self.options.log_file):
            # Nova's filters log a dozen lines for each host, and only a level spares making them.
            logging.getLogger().setLevel(logging.getLogger().handlers[-1].level)
        if not self.options.debug:
            # Libraries report a failure in many lines; ours says it in one.
            logging.getLogger().handlers[-1].addFilter(
                lambda record: (
                    record.name == self.LOG.name or record.name.startswith("accel_sched.commands")
                )
            )

    def interact(self) -> None:
        self._print_help()

    def print_help_if_requested(self) -> None:
        if self.options.deferred_help:
            self._print_help()

    def run_subcommand(self, argv: list[str]) -> int:
        if argv == ["help"]:
            self._print_help()
        return super().run_subcommand(argv)

    def _print_help(self) -> NoReturn:
        """This replaces cliff's one alphabetical list of commands."""
        self.parser.print_help(self.stdout)
        lines = aligned((row for group in GROUPS.values() for row in group.items()), "l")
        for title, group in GROUPS.items():
            self.stdout.write(f"\n{title}:\n")
            self.stdout.writelines(f"  {next(lines).rstrip()}\n" for _ in group)
        raise help.HelpExit()


def main(argv: list[str] | None = None) -> int:
    # An older Nova patches threads and sockets for eventlet as it loads. The commands have imported
    # their libraries by then, and a half-patched process hangs.
    os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "true"
    return App().run(sys.argv[1:] if argv is None else argv)
