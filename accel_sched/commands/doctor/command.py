"""accel-sched doctor"""

import argparse
import importlib.util
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from accel_sched.commands.shared import extras
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.commands.shared.findings import ERROR
from accel_sched.errors import BadInput, Error, UnsupportedNova

_WIDTH = 100


class Doctor(TextListing):
    """Check that the plugin would work in a scheduler with the given configuration."""

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        options = self.app.options
        if not (options.config_arguments or options.default_config):
            raise BadInput(
                "give the scheduler's --config-file and --config-dir arguments, "
                "or --default-config if it has none"
            )
        if importlib.util.find_spec("nova") is None:
            raise Error(
                "this command needs nova: run it in the scheduler's Python environment, "
                "or in the accel-sched source tree, run pip install '.[sandbox]'"
            )
        rows = self._diagnose()
        self.failed = any(status == ERROR for _, status, _ in rows)
        return ("Check", "Status", "Detail"), rows

    def as_text(self, rows: Iterable[Any]) -> Iterator[str]:
        for check, status, detail in rows:
            label = f"{status:9}{check:13}"
            yield from textwrap.wrap(
                detail,
                _WIDTH,
                initial_indent=label,
                subsequent_indent=" " * len(label),
                break_long_words=False,
                break_on_hyphens=False,
            )

    def _diagnose(self) -> list[tuple[str, str, str]]:
        try:
            with extras.loading_nova():
                from accel_sched.commands.doctor import diagnosis

                findings = diagnosis.diagnose(self.deployment)
        except ImportError as error:
            raise UnsupportedNova(f"the plugin does not load in this Nova: {error}") from None
        return [(f.code, f.level, f"{f.cause} {f.fix}".rstrip()) for f in findings]
