import contextlib
import dataclasses
import json

import jsonschema
import pytest

from accel_sched.errors import BadInput
from accel_sched.files.entry import load_schema
from accel_sched.model.decision import Choice, Decision, DeviceChoice, Refusal, Removal
from accel_sched.records import lines
from accel_sched.records.record import Accelerators, Place, Span, WholeHosts
from tests.decisions import choice, record

SCHEMA = load_schema("accel_sched.records")


def filled(text, count):
    """Every text is this one, and every list has so many items."""
    device = DeviceChoice(text, text, text, text, text, text, True)
    one = Choice(text, text, (device,) * count, (text,) * count, 1.5)
    refusals = (Refusal(text, text, 7),) * count
    texts = (text,) * count
    filters = (Removal(text, 7),) * count
    made = Decision(
        text, one, text, (one,) * 3, refusals, filters, texts, texts, 2, True, one, True
    )
    request = {
        **dict.fromkeys(("id", "global_id", "project", "flavor"), text),
        "accelerators": (Accelerators(texts, 8, 4, True, text),) * min(count, 70),
        "whole_hosts": (WholeHosts(text, 7),) * count,
        "spans": (Span(text, 2),) * count,
    }
    location = (Place(text, text),) * count
    return dataclasses.replace(record(request=request, index=1, location=location), decision=made)


def slots(value):
    """Yield each object or list in a JSON value, with each of its keys or indexes."""
    if isinstance(value, (dict, list)):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@pytest.mark.parametrize("text", ["", '"}\n{"version":1', "\x1b[2J\r\0\x7f", "é\u2028😀", "\udcff"])
def test_any_text_comes_back_from_one_line_of_printable_ascii(text):
    line = lines.encode(filled(text, 1))
    assert line.endswith(b"\n")
    assert line[:-1].decode("ascii").isprintable()
    assert lines.decode(line) == filled(text, 1)


@pytest.mark.parametrize(("text", "count"), [("x" * 10**5, 1), ("x", 2000), ("😀" * 300, 70)])
def test_a_record_of_any_size_is_cut_to_the_limit_and_says_so(text, count):
    line = lines.encode(filled(text, count))
    assert len(line) <= lines.MAX_BYTES
    assert json.loads(line)["truncated"] is True
    assert text.startswith(lines.decode(line).decision.choice.host)


def test_the_runners_up_go_before_any_of_64_chosen_devices():
    wide = Choice("node1", "blank", choice("blank", programs=True).devices * 64)
    kept = lines.decode(lines.encode(record(wide, runners_up=(wide,) * 3))).decision
    assert (kept.choice, kept.runners_up) == (wide, ())


@pytest.mark.parametrize("weight", ["nan", "inf"])
def test_a_weight_that_json_cannot_hold_is_null(weight):
    line = lines.encode(record(Choice("node1", "free", weight=float(weight))))
    assert b'"weight":null' in line


def test_a_key_from_a_later_release_is_passed_over():
    one = record(choice())
    assert lines.decode(lines.encode(one).replace(b'"host"', b'"new":[1],"host"')) == one


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version":1', b'"version":2', "not of version 1"),
        (b'"version"', b'"level"', "not a record"),
        (b'"request":', b'"other":', "^request is missing"),
        (b'"programs":false', b'"programs":"no"', "choice.devices.programs is not of type boolean"),
        (b'"remarks":[]', b'"remarks":"abc"', "choice.remarks is not of type array"),
        (b'"asked":[]', b'"asked":[1]', "an item of asked is not of type string"),
        (b'"flavor":"f"', b'"flavor":1', "request.flavor is not of type string or null"),
        (b'"vcpus":1', b'"vcpus":1.0', "request.vcpus is not of type integer"),
        (b'"host":', b'"other":', "choice.host is missing"),
        (b"+00:00", b"", "request.time is not a time"),
        (b"2026-03", b"0001-01", "request.time is not a time"),
        (b"}\n", b"", "torn"),
    ],
)
def test_a_line_that_is_no_record_names_the_cause(old, new, cause):
    line = lines.encode(record(choice()))
    lines.decode(line)  # The verdict on a good line must not pass for one that is nearly like it.
    with pytest.raises(BadInput, match=cause):
        lines.decode(line.replace(old, new))


def test_each_value_that_is_written_is_checked_and_each_key_may_be_missing_without_a_crash():
    document = json.loads(lines.encode(filled("x", 1)))
    document["would_choose"], document["runners_up"][1:] = None, []
    added = set()
    for parent, key in slots(document):
        value = parent[key]
        parent[key] = [[]] if isinstance(value, (str, dict)) else "x"
        with pytest.raises(BadInput):
            lines.decode(json.dumps(document).encode())
        if isinstance(key, str):
            del parent[key]
            with contextlib.suppress(BadInput):
                lines.decode(json.dumps(document).encode())
                added.add(key)
        parent[key] = value
    of_request = {"accelerators", "is_confirmed", "is_bare_metal", "whole_hosts", "spans"}
    assert added == {"index", "location", "filters", "diagnosis", *of_request}


def test_the_schema_speaks_only_of_keys_and_types_as_one_verdict_serves_each_shape():
    jsonschema.Draft4Validator.check_schema(SCHEMA)
    names = [SCHEMA["definitions"], *(p[key] for p, key in slots(SCHEMA) if key == "properties")]
    keywords = {key for parent, key in slots(SCHEMA) if type(parent) is dict if parent not in names}
    assert keywords - {"$schema", "title", "description", "definitions"} == {
        *("type", "required", "properties", "items", "allOf", "$ref")
    }
