"""The decision log's released formats. Never edit a sample; add a new one beside it."""

import json
import pathlib

from accel_sched.records import lines

SAMPLE = pathlib.Path(__file__).with_name("decisions-v1.jsonl")


def has_all_of(written, released):
    """A later release may add keys."""
    if isinstance(released, dict):
        return all(key in written and has_all_of(written[key], released[key]) for key in released)
    if isinstance(released, list):
        return len(written) == len(released) and all(map(has_all_of, written, released))
    return written == released


def test_a_version_1_line_opens_whole_and_is_still_written_so():
    for line in SAMPLE.read_bytes().splitlines():
        assert has_all_of(json.loads(lines.encode(lines.decode(line))), json.loads(line))


def test_a_line_without_the_added_keys_is_not_taken_for_a_plain_server():
    records = map(lines.decode, SAMPLE.read_bytes().splitlines())
    assert {record.request.accelerators for record in records} == {None}


def test_a_version_1_log_adds_up_as_it_did(cli):
    result = cli("report", SAMPLE, "-f", "json")
    keys = ("records", "placed", "warm", "cold", "programmings", "overwrites", "would_do_better")
    assert [json.loads(result.out)[key] for key in keys] == [7, 5, 1, 3, 1, 2, 1]
    assert json.loads(result.out)["no_valid_host"] == {"unsafe": 1, "malformed-flavor": 1}
    assert result.err == ""
