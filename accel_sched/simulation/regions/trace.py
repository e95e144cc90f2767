"""Reading a CSV of servers: start, end and function."""

import functools

from accel_sched.errors import BadInput
from accel_sched.fleet.identifiers import canonical_name
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.simulation.clock import Clock
from accel_sched.simulation.regions.workload import MAX_SERVERS, Server
from accel_sched.simulation.table import Form, Table

# A flavor's key has the same limit.
MAX_NAME_LENGTH = 255

_FORM = Form(("start", "end", "function"), "servers", MAX_SERVERS, "; a GPU trace needs --fleet")


def read(path: str) -> list[Server]:
    """The servers in order of start, whatever the order of the rows."""
    table = Table(path, _FORM)
    return _with_one_spelling(table.parse(functools.partial(_server, table.clock())))


def _server(clock: Clock, start: str, end: str, function: str) -> Server:
    if not function:
        raise BadInput("no function")
    if len(function) > MAX_NAME_LENGTH:
        raise BadInput(f"the function is longer than the limit of {MAX_NAME_LENGTH} characters")
    return Server(*clock.lifetime(start, end), function)


def _with_one_spelling(servers: list[Server]) -> list[Server]:
    """Where the scheduler would take several spellings for one function, use the earliest."""
    vocabulary = Vocabulary()

    def meaning(text: str) -> str:
        function = vocabulary.typed_function(text)
        return function.id if function else canonical_name(text)

    spellings: dict[str, str] = {}
    return [
        Server(start, end, spellings.setdefault(meaning(function), function))
        for start, end, function in sorted(servers)
    ]
