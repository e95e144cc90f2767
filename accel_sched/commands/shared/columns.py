"""A table of counts as plain text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from accel_sched.text import printable


def aligned(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """The first column is a name, to the left. The others are figures, to the right."""
    table = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table)]
    for name, *figures in table:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
