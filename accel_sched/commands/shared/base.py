"""What the commands have in common: their base classes, and how they print.

A command's help must be quick, and must work without Nova and the optional extras. So those, and
the clients of the cloud, are imported only when the command runs.
"""

from __future__ import annotations

import abc
import argparse
import functools
import os
import pathlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import prettytable
from cliff import command, lister
from cliff.formatters.table import TableFormatter

from accel_sched.errors import BadInput
from accel_sched.text import as_cell, printable

if TYPE_CHECKING:
    from accel_sched.commands.shared.deployment import Deployment

Rows = tuple[Sequence[str], Iterable[Any]]

_TEXT = "text"
_GAP = "  "


class Command(command.Command):
    @functools.cached_property
    def deployment(self) -> Deployment:
        from accel_sched.commands.shared.deployment import Deployment

        return Deployment(self.app.options)


class _Table(TableFormatter):
    """An unknown figure is left blank. cliff would print "None", which reads as zero."""

    def emit_list(self, column_names: Sequence[str], data: Iterable[Any], *args: Any) -> None:
        rows = [["" if cell is None else cell for cell in row] for row in data]
        super().emit_list(column_names, rows, *args)


class Listing(Command, lister.Lister):
    """``take_action`` may add to ``notes``, which follow the rows, and set ``failed``."""

    conflict_handler = "resolve"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.notes: list[str] = []
        self.failed = False

    def add_format(self, name: str, default: str, meaning: str) -> None:
        """Replace cliff's ``--format`` by an option that also offers the command's own format."""
        choices = sorted([*self._formatter_plugins.names(), name])
        self._formatter_group.add_argument(
            "-f", "--format", dest="formatter", choices=choices, default=default, help=meaning
        )

    def run(self, parsed_args: argparse.Namespace) -> int:
        self._print_rows(parsed_args)
        self.app.stdout.flush()
        # A program that reads the rows must find nothing else among them.
        for_people = parsed_args.formatter in ("table", _TEXT)
        _print(self.notes, self.app.stdout if for_people else self.app.stderr)
        return int(self.failed)

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Iterable[Any]
    ) -> int:
        rows = [[printable(c) if isinstance(c, str) else c for c in row] for row in data]
        if parsed_args.formatter == "csv":
            rows = [[as_cell(c) if isinstance(c, str) else c for c in row] for row in rows]
        elif parsed_args.formatter == "table":
            self.formatter = _Table()
        return super().produce_output(parsed_args, column_names, rows)

    def _print_rows(self, parsed_args: argparse.Namespace) -> None:
        super().run(parsed_args)


class TextListing(Listing):
    """A table would cramp these rows, so the default format is the command's own text."""

    @abc.abstractmethod
    def as_text(self, rows: Iterable[Any]) -> Iterable[str]: ...

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        meaning = f"The output format (default: {_TEXT}, or table with -c or --sort-column)."
        self.add_format(_TEXT, _TEXT, meaning)
        return parser

    def _print_rows(self, parsed_args: argparse.Namespace) -> None:
        if parsed_args.formatter == _TEXT and (parsed_args.columns or parsed_args.sort_columns):
            parsed_args.formatter = "table"
        if parsed_args.formatter == _TEXT:
            _print(self.as_text(self.take_action(parsed_args)[1]), self.app.stdout)
        else:
            super()._print_rows(parsed_args)


def aligned(rows: Iterable[Iterable[object]], align: Literal["l", "r"] = "r") -> Iterator[str]:
    """The first column is a name, to the left. By default the others are figures, to the right."""
    table = prettytable.PrettyTable(header=False, border=False)
    table.add_rows([[printable(str(cell)) for cell in row] for row in rows])
    for position, field in enumerate(table.field_names):
        table.align[field] = align if position else "l"
    text = table.get_string(left_padding_width=0, right_padding_width=len(_GAP))
    return (line.removesuffix(_GAP) for line in text.splitlines())


def _print(lines: Iterable[str], stream: Any) -> None:
    stream.writelines(f"{printable(line)}\n" for line in lines)


def check_output(flag: str, path: str, inputs: Iterable[str], kind: str, suffix: str = "") -> None:
    """Refuse now what would fail then, or would replace an input. ``kind`` names the inputs."""
    output = pathlib.Path(path)
    if output.is_dir():
        cause = "it is a folder; name a file"
    elif not output.parent.is_dir():
        cause = f"there is no folder {output.parent}"
    elif any(output.resolve() == pathlib.Path(read).resolve() for read in inputs):
        cause = f"it would overwrite the {kind}"
    elif not os.access(output if output.exists() else output.parent, os.W_OK):
        cause = "no permission to write it"
    elif not path.lower().endswith(suffix):
        # After "--html decisions.jsonl*", the shell has made the first log the output.
        cause = f"the name must end in {suffix}"
    else:
        return
    raise BadInput(printable(f"{flag} {path}: {cause}"))
