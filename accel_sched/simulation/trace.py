"""Reading a CSV of servers: start, end and function."""

import csv
import io
import math
from collections.abc import Iterator

from accel_sched import files
from accel_sched.errors import BadInput
from accel_sched.model.identifiers import canonical_name
from accel_sched.model.text import printable
from accel_sched.model.vocabulary import Vocabulary
from accel_sched.simulation.clock import Clock
from accel_sched.simulation.workload import MAX_SERVERS, Server

COLUMNS = ("start", "end", "function")
MAX_MEBIBYTES = 16
# That of a flavor's key.
MAX_NAME_LENGTH = 255

_DELIMITERS = ",;\t|"
# A spreadsheet may put a title above the header.
_MAX_HEADER_LINE = 20

# A line's number, and its start, end and function.
_Row = tuple[int, str, str, str]


def read(path: str) -> list[Server]:
    """The servers in order of start, whatever the order of the rows."""
    data = files.read_bytes(path, MAX_MEBIBYTES)
    try:
        return _parse(list(io.StringIO(data.decode("utf-8-sig"), newline="")))
    except UnicodeDecodeError:
        cause = "not UTF-8 text; save it as CSV in UTF-8"
    except BadInput as error:
        cause = str(error)
    raise BadInput(printable(f"{path}: {cause}"))


def _parse(lines: list[str]) -> list[Server]:
    header_index, delimiter = _find_header(lines)
    rows = list(_rows(lines, header_index, delimiter))
    if not rows:
        raise BadInput("no servers below the header")
    clock = Clock([time for row in rows for time in row[1:3]], dot_may_group=delimiter == ";")
    servers = []
    for line, *cells in rows:
        try:
            servers.append(_server(clock, *cells))
        except BadInput as error:
            raise BadInput(f"line {line}: {error}") from None
    return _with_one_spelling(servers)


def _find_header(lines: list[str]) -> tuple[int, str]:
    for index, line in enumerate(lines[:_MAX_HEADER_LINE]):
        for delimiter in _DELIMITERS:
            names = {canonical_name(name.strip().strip('"')) for name in line.split(delimiter)}
            if names.issuperset(COLUMNS):
                return index, delimiter
    raise BadInput(f"no header with the columns {','.join(COLUMNS)}")


def _rows(lines: list[str], header_index: int, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(
        lines[header_index:], delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        header = [canonical_name(name) for name in next(reader)]
        if any(header.count(name) != 1 for name in COLUMNS):
            raise BadInput(f"the header must have each of {','.join(COLUMNS)} once")
        filled = (cells for cells in reader if "".join(cells).strip())
        for count, cells in enumerate(filled, 1):
            if count > MAX_SERVERS:
                raise BadInput(f"more than the limit of {MAX_SERVERS} servers")
            if "".join(cells[len(header) :]).strip():
                raise BadInput(f"{len(cells)} cells, but the header has {len(header)}")
            by_name = dict(zip(header, cells))
            start, end, function = (by_name.get(name, "").strip() for name in COLUMNS)
            yield header_index + reader.line_num, start, end, function
    except (BadInput, csv.Error) as error:
        raise BadInput(f"line {header_index + reader.line_num}: {error}") from None


def _server(clock: Clock, start: str, end: str, function: str) -> Server:
    if not (start and function):
        raise BadInput(f"no {'function' if start else 'start'}")
    if len(function) > MAX_NAME_LENGTH:
        raise BadInput(f"the function is longer than the limit of {MAX_NAME_LENGTH} characters")
    server = Server(clock.seconds(start), clock.seconds(end) if end else math.inf, function)
    if server.end < server.start:
        raise BadInput(f"the end, {end}, is before the start, {start}")
    return server


def _with_one_spelling(servers: list[Server]) -> list[Server]:
    """Of the spellings that the scheduler takes for one function, the earliest stands."""
    vocabulary = Vocabulary()

    def meaning(text: str) -> str:
        function = vocabulary.typed_function(text)
        return function.id if function else canonical_name(text)

    spellings: dict[str, str] = {}
    return [
        Server(start, end, spellings.setdefault(meaning(function), function))
        for start, end, function in sorted(servers)
    ]
