"""Reading decision logs, a line at a time."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator

from accel_sched.errors import BadInput
from accel_sched.records import lines
from accel_sched.records.record import Record
from accel_sched.text import printable

# A file that begins with this many lines that are no records is something else.
_MAX_BAD_START = 100
# Room for the spaces that another program may have put into a line.
_MAX_LINE = 2 * lines.MAX_BYTES


def read(
    paths: Iterable[str], warn: Callable[[str], None], containing: bytes = b""
) -> Iterator[Record]:
    """Each file's records, in order. What cannot be read costs one warning for the file.

    Lines without ``containing`` are passed over, which is much faster than decoding them.
    """
    distinct = {os.path.realpath(path): path for path in paths}
    for path in distinct.values():
        try:
            yield from _records(path, lambda message: warn(printable(message)), containing)
        except OSError as error:
            raise BadInput(printable(f"{path}: {error.strerror or error}")) from None


def _records(path: str, warn: Callable[[str], None], containing: bytes) -> Iterator[Record]:
    is_a_log, skipped, first_skipped = False, 0, ""
    for number, line in enumerate(_lines(path, warn), 1):
        if line.isspace() or (is_a_log and containing not in line):
            continue
        try:
            record = lines.decode(line)
        except BadInput as error:
            skipped, first_skipped = skipped + 1, first_skipped or f"line {number}: {error}"
            if skipped >= _MAX_BAD_START and not is_a_log:
                break
        else:
            is_a_log = True
            if containing in line:
                yield record
    # A log may hold nothing but the line that filled the disk.
    if skipped > 1 and not is_a_log:
        raise BadInput(printable(f"{path} is no decision log, plain or .gz: {first_skipped}"))
    if skipped:
        more = f", and {skipped - 1:,} more" if skipped > 1 else ""
        warn(f"{path}: skipped {first_skipped}{more}")


def _lines(path: str, warn: Callable[[str], None]) -> Iterator[bytes]:
    """A line that is too long is cut to its start."""
    with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as file:
        try:
            while line := file.readline(_MAX_LINE):
                yield line
                while len(line) == _MAX_LINE and not line.endswith(b"\n"):
                    line = file.readline(_MAX_LINE)
        except (EOFError, zlib.error) as error:
            warn(f"{path}: skipped the rest: {error}")
