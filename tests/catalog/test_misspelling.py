import difflib
import random

import pytest

from accel_sched.text import nearest

NUMBERED = [f"function-{number:04}" for number in range(5000)]
LONG = "".join(random.Random(1).choices("abcdefgh-", k=255))
NAMES = [*NUMBERED, "gzip", "gunzip", "resnet-50", "resnet-101", LONG]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gzpi", "gzip"),
        ("gizp", "gzip"),
        ("zip", "gzip"),
        ("resnet50", "resnet-50"),
        ("fucntion-4321", "function-4321"),
        ("function_0007", "function-0007"),
        ("function-1234x", "function-1234"),
        pytest.param(LONG[:100] + "x" + LONG[102:], LONG, id="255 characters"),
    ],
)
def test_the_name_that_was_meant_comes_first(typed, meant):
    assert nearest(typed, NAMES)[0] == meant


@pytest.mark.parametrize("typed", ["", "sha", "x" * 255, "function-" * 28])
def test_a_name_like_no_other_gets_no_suggestion(typed):
    assert nearest(typed, NAMES) == []


def test_few_names_are_compared_in_full(monkeypatch):
    compared = []
    monkeypatch.setattr(difflib, "get_close_matches", lambda _, names, *__: compared.extend(names))
    nearest("function-", NAMES)
    assert 0 < len(compared) <= 12
