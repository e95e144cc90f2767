"""Version 1 of the decision log's format: a record as one line of JSON.

A later release may add keys. Removing one, or changing its meaning, takes a new version.
"""

from __future__ import annotations

import datetime
import json
from collections.abc import Callable
from typing import Any, TypeVar

from accel_sched.errors import BadInput
from accel_sched.records.record import Record, RecordedRequest
from accel_sched.schedule.decision import Choice, Decision, DeviceChoice, Refusal

T = TypeVar("T")

VERSION = 1
# This includes the line break. A usual line has one or two thousand bytes.
MAX_BYTES = 32 * 1024

# For a line that is too long: the characters of each text and the items of each list that stay.
# The last fits even if every character takes 12 bytes.
_CUTS = ((255, 64), (64, 64), (64, 8), (48, 1))


def encode(record: Record) -> bytes:
    """ASCII, so nothing in a tenant's text can end the line or reach a terminal."""
    time = record.request.time.isoformat(timespec="milliseconds")
    request = {**vars(record.request), "time": time}
    document = {"version": VERSION, "request": request, **vars(record.decision)}
    del document["ranking"]
    line = _dump(document)
    for characters, items in _CUTS:
        if len(line) <= MAX_BYTES:
            break
        essentials = {**json.loads(line), "runners_up": [], "truncated": True}
        line = _dump(_cut(essentials, characters, items))
    return line


def decode(line: bytes) -> Record:
    try:
        document = json.loads(line)
    except (ValueError, RecursionError):
        raise BadInput("torn, or not JSON") from None
    if not (isinstance(document, dict) and "version" in document):
        raise BadInput("not a record")
    if document["version"] != VERSION:
        raise BadInput(f"not of version {VERSION}, which is all that this release reads")
    return Record(_request(document.get("request")), _decision(document))


def _dump(document: Any) -> bytes:
    try:
        text = json.dumps(document, default=vars, separators=(",", ":"), allow_nan=False)
    except ValueError:  # An aggregate can make a weight of Nova's NaN, which JSON cannot hold.
        return _dump(json.loads(json.dumps(document, default=vars), parse_constant=lambda _: None))
    return f"{text}\n".encode()


def _cut(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(item, characters, items) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, characters, items) for item in value[:items]]
    return value[:characters] if isinstance(value, str) else value


def _object(kind: Callable[..., T], **fields: Any) -> Callable[[Any], T]:
    """The reader of a JSON object. A field has a set of types, or a reader of its own."""
    plain = [(key, types) for key, types in fields.items() if not callable(types)]
    nested = [(key, read) for key, read in fields.items() if callable(read)]

    def read_object(document: Any) -> T:
        values, key = {}, plain[0][0]
        try:
            for key, types in plain:
                values[key] = value = document[key]
                if type(value) not in types:
                    raise TypeError
            for key, read in nested:
                values[key] = read(document[key])
        except (KeyError, TypeError, ValueError):
            raise BadInput(f"{key!r} is missing or wrong") from None
        return kind(**values)

    return read_object


def _list(read: Callable[[Any], T]) -> Callable[[Any], tuple[T, ...]]:
    def read_list(items: Any) -> tuple[T, ...]:
        if type(items) is not list:
            raise TypeError
        return tuple(map(read, items))

    return read_list


def _text(value: Any) -> str:
    if type(value) is not str:
        raise TypeError
    return value


def _time(text: str) -> datetime.datetime:
    time = datetime.datetime.fromisoformat(text)
    if time.tzinfo is None or not 1970 < time.year < 9000:
        raise ValueError
    return time


def _choice_or_none(document: Any) -> Choice | None:
    return None if document is None else _choice(document)


_TEXT, _COUNT, _NUMBER, _FLAG, _NULL = {str}, {int}, {int, float}, {bool}, {type(None)}

_request = _object(
    RecordedRequest,
    time=_time,
    seconds=_NUMBER,
    id=_TEXT,
    global_id=_TEXT | _NULL,
    project=_TEXT | _NULL,
    flavor=_TEXT | _NULL,
    vcpus=_COUNT,
    ram=_COUNT,
    is_move=_FLAG,
    servers=_COUNT,
)
_device = _object(
    DeviceChoice,
    group=_TEXT,
    provider=_TEXT,
    state=_TEXT,
    description=_TEXT,
    function=_TEXT | _NULL,
    overwrites=_TEXT | _NULL,
    programs=_FLAG,
)
_choice = _object(
    Choice,
    host=_TEXT,
    verdict=_TEXT,
    devices=_list(_device),
    remarks=_list(_text),
    weight=_NUMBER | _NULL,
)
_decision = _object(
    Decision,
    server=_TEXT,
    choice=_choice_or_none,
    cause=_TEXT | _NULL,
    runners_up=_list(_choice),
    refusals=_list(_object(Refusal, code=_TEXT, reason=_TEXT, hosts=_COUNT)),
    asked=_list(_text),
    problems=_list(_text),
    lost_claims=_COUNT,
    shadow=_FLAG,
    would_choose=_choice_or_none,
    would_do_better=_FLAG,
)
