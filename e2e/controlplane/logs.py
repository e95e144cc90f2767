"""Read what the services logged."""

import re
from typing import NamedTuple

# oslo.log's default format. Each line of a traceback repeats this prefix.
RECORD = re.compile(
    r"^\S+ \S+ (?P<process>\d+) (?P<level>[A-Z]+) (?P<logger>\S+) ?(?P<text>.*)$", re.MULTILINE
)

SLOW_SERVICE = re.compile(r"Stopped waiting for|(with)?in \d+ seconds|answers again")

TAIL_LINES = 15
TAIL_WIDTH = 400


class Record(NamedTuple):
    process: str  # its id
    level: str
    logger: str
    text: str


def of_plugin(path):
    """The plugin's lines in a service's log, but for those that a busy machine causes."""
    found = (Record(*fields) for fields in RECORD.findall(path.read_text()))
    ours = (record for record in found if record.logger.split(".")[0] == "accel_sched")
    return [record for record in ours if not SLOW_SERVICE.search(record.text)]


def tail(path):
    lines = path.read_text(errors="replace").splitlines()
    return [line[:TAIL_WIDTH] for line in lines[-TAIL_LINES:]]
