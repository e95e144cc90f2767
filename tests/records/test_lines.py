import dataclasses
import json

import pytest

from accel_sched.errors import BadInput
from accel_sched.records import lines
from accel_sched.schedule.decision import Choice, Decision, DeviceChoice, Refusal
from tests.decisions import choice, record


def filled(text, count):
    """Every text is this one, and every list has so many items."""
    device = DeviceChoice(text, text, text, text, text, text, True)
    one = Choice(text, text, (device,) * count, (text,) * count, 1.5)
    refusals = (Refusal(text, text, 7),) * count
    texts = (text,) * count
    made = Decision(text, one, text, (one,) * 3, refusals, texts, texts, 2, True, one, True)
    request = dict.fromkeys(("id", "global_id", "project", "flavor"), text)
    return dataclasses.replace(record(request=request), decision=made)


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
        (b'"request":', b'"other":', "'seconds' is missing or wrong"),
        (b'"programs":false', b'"programs":"no"', "'programs' is missing or wrong"),
        (b'"remarks":[]', b'"remarks":"abc"', "'remarks' is missing or wrong"),
        (b'"asked":[]', b'"asked":[1]', "'asked' is missing or wrong"),
        (b"+00:00", b"", "'time' is missing or wrong"),
        (b"2026-03", b"0001-01", "'time' is missing or wrong"),
        (b"}\n", b"", "torn"),
    ],
)
def test_a_line_that_is_no_record_names_the_cause(old, new, cause):
    with pytest.raises(BadInput, match=cause):
        lines.decode(lines.encode(record(choice())).replace(old, new))
