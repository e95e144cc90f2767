"""The copies of each function, and the devices of each class, as rows and as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from accel_sched.tools.census import Census, Devices
from accel_sched.tools.columns import aligned
from accel_sched.tools.status.overview import NO_FUNCTION

FUNCTION_COLUMNS = ("Function", "Function Name", "Idle", "Busy", "Free Slots", "Loading", "Suspect")
DEVICE_COLUMNS = (
    "Resource Class",
    "Capacity",
    "Used",
    "Free",
    "Whole Hosts",
    "Whole Link Groups",
    "Stranded",
)

Row = Sequence[Any]


def function_rows(census: Census, names: Mapping[str, str]) -> list[Row]:
    """Named functions first, and blank regions last."""
    rows = [(one.function, names.get(one.function, ""), *one[1:]) for one in census.copies()]
    return sorted(rows, key=lambda row: (not row[0], not row[1], row[1], row[0]))


def function_lines(rows: Sequence[Row]) -> Iterator[str]:
    """The last two columns show only while some region is loading or suspect."""
    table = [
        (f"{name} ({function})" if name else function or NO_FUNCTION, *counts)
        for function, name, *counts in rows
    ]
    shown = None if any(any(row[-2:]) for row in rows) else -2
    return _lines(("Function", *FUNCTION_COLUMNS[2:shown]), table)


def device_lines(rows: Sequence[Devices]) -> Iterator[str]:
    table = [(*row[:-1], "-" if row.stranded is None else row.stranded) for row in rows]
    return _lines(DEVICE_COLUMNS, table)


def _lines(columns: Sequence[str], rows: Sequence[Row]) -> Iterator[str]:
    header = [column.capitalize() for column in columns]
    return aligned([header, *(row[: len(header)] for row in rows)] if rows else [])
