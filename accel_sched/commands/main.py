"""The program and its global options."""

from __future__ import annotations

import argparse
import importlib.metadata
import logging
import os
import sys
from typing import Any

from cliff import app, commandmanager


class App(app.App):
    NAME = "accel-sched"

    def __init__(self, **streams: Any) -> None:
        super().__init__(
            description="FPGA and GPU scheduling for OpenStack Nova.",
            version=importlib.metadata.version("accel-sched"),
            command_manager=commandmanager.CommandManager("accel_sched.commands"),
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
        if not self.options.debug:
            # Libraries report a failure in many lines; ours says it in one.
            logging.getLogger().handlers[-1].addFilter(
                lambda record: (
                    record.name == self.LOG.name or record.name.startswith("accel_sched.commands")
                )
            )

    def interact(self) -> None:
        self.run_subcommand(["help"])


def main(argv: list[str] | None = None) -> int:
    return App().run(sys.argv[1:] if argv is None else argv)
