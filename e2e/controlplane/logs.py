"""Read what the services logged."""

import re
from typing import NamedTuple

# oslo.log's default format. Each line of a traceback repeats this prefix.
RECORD = re.compile(r"^\S+ \S+ \d+ (?P<level>[A-Z]+) (?P<logger>\S+) ?(?P<text>.*)$", re.MULTILINE)

TAIL_LINES = 15
TAIL_WIDTH = 400


class Record(NamedTuple):
    level: str
    logger: str
    text: str


def records(path, package):
    """The lines that the loggers of one Python package wrote."""
    found = (Record(*fields) for fields in RECORD.findall(path.read_text()))
    return [record for record in found if record.logger.split(".")[0] == package]


def tail(path):
    lines = path.read_text(errors="replace").splitlines()
    return [line[:TAIL_WIDTH] for line in lines[-TAIL_LINES:]]
