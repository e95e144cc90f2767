"""Version 1 of the decision log's format: a record as one line of JSON.

``schema.json`` describes it. A later release may add keys. Removing one, or changing its meaning,
takes a new version.
"""

from __future__ import annotations

import contextlib
import datetime
import json
from collections.abc import Iterable
from typing import Any, TypeVar

import cachetools
import jsonschema

from accel_sched.errors import BadInput
from accel_sched.files.entry import load_schema
from accel_sched.model.causes import Cause
from accel_sched.model.decision import Choice, Decision, DeviceChoice, Refusal, Removal
from accel_sched.records.record import (
    Accelerators,
    Place,
    Record,
    RecordedRequest,
    Span,
    WholeHosts,
)

T = TypeVar("T")

VERSION = 1
# This includes the line break. A usual line has one or two thousand bytes.
MAX_BYTES = 32 * 1024

# For a line that is too long: the characters of each text and the items of each list that stay.
# The last fits even if every character takes 12 bytes.
_CUTS = ((255, 64), (64, 64), (64, 8), (48, 1))

# Later drafts take 1.0 for an integer, which would make a verdict depend on a value.
_VALIDATOR = jsonschema.Draft4Validator(load_schema(__package__))
_MAX_SHAPES = 2048
_NESTED = (dict, list)


def encode(record: Record) -> bytes:
    """ASCII, so nothing in a tenant's text can end the line or reach a terminal."""
    time = record.request.time.isoformat(timespec="milliseconds")
    request = {**vars(record.request), "time": time}
    document = {"version": VERSION, "request": request, **vars(record.decision)}
    document.update(index=record.index, location=record.location)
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
        if not (isinstance(document, dict) and "version" in document):
            raise BadInput("not a record")
        if document["version"] != VERSION:
            raise BadInput(f"not of version {VERSION}, which is all that this release reads")
        if fault := _find_fault(document):
            raise BadInput(fault)
    except (ValueError, RecursionError):
        raise BadInput("torn, or not JSON") from None
    return _record(document)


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


def _shape(value: Any) -> Any:
    """Return what is left of a JSON value without its texts, numbers and lengths of lists."""
    kind = type(value)
    if kind is dict:
        kinds = [_shape(item) if type(item) in _NESTED else type(item) for item in value.values()]
        return *value, *kinds
    return frozenset(map(_shape, value)) if kind is list else kind


# jsonschema takes some 25 times as long as parsing does. The schema speaks only of keys and types,
# so its verdict holds for every document of the same shape, and a log has only dozens of shapes.
@cachetools.cached(cachetools.LRUCache(_MAX_SHAPES), key=_shape)
def _find_fault(document: Any) -> str | None:
    """The words name no value, since other documents will get them too."""
    for error in _VALIDATOR.iter_errors(document):
        keys = [key for key in error.absolute_path if isinstance(key, str)]
        rule: Any = error.validator_value
        if error.validator == "required":
            missing = next(key for key in rule if key not in error.instance)
            return f"{'.'.join([*keys, missing])} is missing"
        subject = "an item of " * isinstance(error.absolute_path[-1], int) + ".".join(keys)
        return f"{subject} is not of type {rule if isinstance(rule, str) else ' or '.join(rule)}"
    return None


def _record(document: Any) -> Record:
    request = document["request"]
    asked = request.get("accelerators")
    return _build(
        Record,
        document,
        request=_build(
            RecordedRequest,
            request,
            time=_time(request["time"]),
            accelerators=None if asked is None else tuple(map(_accelerators, asked)),
            whole_hosts=_build_each(WholeHosts, request.get("whole_hosts", ())),
            spans=_build_each(Span, request.get("spans", ())),
        ),
        decision=_decision(document),
        location=_build_each(Place, document.get("location", ())),
    )


def _accelerators(document: Any) -> Accelerators:
    return _build(Accelerators, document, resource_classes=tuple(document["resource_classes"]))


def _decision(document: Any) -> Decision:
    return _build(
        Decision,
        document,
        choice=document["choice"] and _choice(document["choice"]),
        runners_up=tuple(map(_choice, document["runners_up"])),
        refusals=_build_each(Refusal, document["refusals"]),
        filters=_build_each(Removal, document.get("filters", ())),
        asked=tuple(document["asked"]),
        problems=tuple(document["problems"]),
        would_choose=document["would_choose"] and _choice(document["would_choose"]),
        diagnosis=(cause := document.get("diagnosis")) and _build(Cause, cause),
        ranking=(),
    )


def _choice(document: Any) -> Choice:
    devices = _build_each(DeviceChoice, document["devices"])
    return _build(Choice, document, devices=devices, remarks=tuple(document["remarks"]))


def _build(kind: type[T], document: Any, **converted: Any) -> T:
    """Make a dataclass of a JSON object, and pass over the keys of a later release."""
    fields = vars(kind)["__dataclass_fields__"]
    if not document.keys() <= fields.keys():
        document = {key: document[key] for key in fields if key in document}
    return kind(**{**document, **converted} if converted else document)


def _build_each(kind: type[T], documents: Iterable[Any]) -> tuple[T, ...]:
    return tuple([_build(kind, document) for document in documents])


def _time(text: str) -> datetime.datetime:
    with contextlib.suppress(ValueError):
        time = datetime.datetime.fromisoformat(text)
        if time.tzinfo and 1970 < time.year < 9000:
            return time
    raise BadInput("request.time is not a time since 1971 with a time zone")
