"""Reading a CSV file as a spreadsheet may have saved it."""

from __future__ import annotations

import csv
import io
import re
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from accel_sched import files
from accel_sched.errors import BadInput
from accel_sched.model.identifiers import canonical_name
from accel_sched.simulation.clock import Clock
from accel_sched.text import from_cell, printable

MAX_MEBIBYTES = 16

_DELIMITERS = ",;\t|"
# A spreadsheet may put a title above the header.
_MAX_HEADER_LINE = 20
_TOTAL = re.compile(r"\s*((grand |sub-?)?totals?|sum):?\s*", re.IGNORECASE)

_Item = TypeVar("_Item")


class Form(NamedTuple):
    columns: Sequence[str]
    # What the rows are, such as "servers".
    items: str
    max_rows: int
    # This is added to the error for a file without these columns.
    advice: str = ""
    # These columns may be missing. Each has the names that a header may give it, the surest first.
    optional: Mapping[str, Sequence[str]] = types.MappingProxyType({})
    # A row of totals could pass for an item, so it is left out.
    skips_totals: bool = False


class Table:
    def __init__(self, path: str, form: Form) -> None:
        self._path = path
        data = files.read_bytes(path, MAX_MEBIBYTES)
        try:
            lines = list(io.StringIO(data.decode("utf-8-sig"), newline=""))
            header_index, self._delimiter = _find_header(lines, form)
            self._rows = dict(_rows(lines, header_index, self._delimiter, form))
        except UnicodeDecodeError:
            raise self._error("not UTF-8 text; save it as CSV in UTF-8") from None
        except BadInput as error:
            raise self._error(str(error)) from None
        if not self._rows:
            raise self._error(f"no {form.items} below the header")

    def clock(self) -> Clock:
        """The table must have the columns start and end."""
        times = [row[name] for row in self._rows.values() for name in ("start", "end")]
        return Clock(times, dot_may_group=self._delimiter == ";")

    def parse(self, parse_row: Callable[..., _Item]) -> list[_Item]:
        """``parse_row`` gets a row's cells as keyword arguments, and may raise BadInput."""
        items = []
        for line, cells in self._rows.items():
            try:
                items.append(parse_row(**cells))
            except BadInput as error:
                raise self._error(f"line {line}: {error}") from None
        return items

    def _error(self, cause: str) -> BadInput:
        return BadInput(printable(f"{self._path}: {cause}"))


def _find_header(lines: list[str], form: Form) -> tuple[int, str]:
    for index, line in enumerate(lines[:_MAX_HEADER_LINE]):
        for delimiter in _DELIMITERS:
            names = {canonical_name(name.strip().strip('"')) for name in line.split(delimiter)}
            if names.issuperset(form.columns):
                return index, delimiter
    raise BadInput(f"no header with the columns {','.join(form.columns)}{form.advice}")


def _rows(
    lines: list[str], header_index: int, delimiter: str, form: Form
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row with the number of its line."""
    reader = csv.reader(
        lines[header_index:], delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        header = [re.sub(r"[\s-]+", "_", canonical_name(name)) for name in next(reader)]
        headings = {column: column for column in form.columns}
        for column, names in form.optional.items():
            headings[column] = next((name for name in names if name in header), column)
        if any(header.count(name) != 1 for name in form.columns):
            raise BadInput(f"the header must have each of {','.join(form.columns)} once")
        if repeated := [name for name in headings.values() if header.count(name) > 1]:
            raise BadInput(f"the header has {repeated[0]} more than once")
        labels = {*header} - {*headings.values()} if form.skips_totals else set()
        filled = (cells for cells in reader if _is_item(cells, header, labels))
        for count, cells in enumerate(filled, 1):
            if count > form.max_rows:
                raise BadInput(f"more than the limit of {form.max_rows} {form.items}")
            if "".join(cells[len(header) :]).strip():
                raise BadInput(f"{len(cells)} cells, but the header has {len(header)}")
            by_name = dict(zip(header, cells))
            row = {key: from_cell(by_name.get(name, "").strip()) for key, name in headings.items()}
            yield header_index + reader.line_num, row
    except (BadInput, csv.Error) as error:
        raise BadInput(f"line {header_index + reader.line_num}: {error}") from None


def _is_item(cells: list[str], header: list[str], label_columns: set[str]) -> bool:
    """Pass over an empty row, and one that is labelled as the totals."""
    labels = (cell for name, cell in zip(header, cells) if name in label_columns)
    return bool("".join(cells).strip()) and not any(map(_TOTAL.fullmatch, labels))
