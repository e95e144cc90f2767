"""The rule that CONTRIBUTING.rst adds, with its code taken from that page."""

import json
import pathlib
import re
import sys
import textwrap
import types

import pytest

from accel_sched import rules
from accel_sched.schedule.choice import choose
from tests import decisions
from tests.schedule.builder import VGPU, host, placement, request, vgpus

PAGE = pathlib.Path(__file__).parents[2] / "CONTRIBUTING.rst"
SECTION = (
    PAGE.read_text().partition("\nAdding a rule\n")[2].partition("\nOther releases of Nova\n")[0]
)
RULE, LINES, TABLE = map(textwrap.dedent, re.findall(r"code:: python\n((?:\n|   .*\n)+)", SECTION))

FLEET = {"busy": host(vgpus(used=3)), "quiet": host(vgpus(used=1))}
REASON = "slices in use on its card: 1"


@pytest.fixture
def with_the_rule(monkeypatch):
    module = types.ModuleType("accel_sched.rules.quiet_card")
    exec(RULE, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    new, following = eval(f"[{LINES}]", {**vars(rules), **vars(module)})
    place = list(map(type, rules.ORDER)).index(type(following))
    monkeypatch.setattr(rules, "ORDER", (*rules.ORDER[:place], new, *rules.ORDER[place:]))


def test_without_the_rule_packing_fills_the_busy_card():
    assert choose(request([VGPU], FLEET)).choice.host == "busy"


def test_the_rule_decides_and_the_decision_has_its_reason(with_the_rule):
    chosen = choose(request([VGPU], FLEET)).choice
    assert chosen.host == "quiet" and REASON in chosen.remarks


def test_explain_shows_its_reason(with_the_rule, cli, tmp_path):
    state = request([VGPU], FLEET)
    candidates, summaries = placement(state.offers["busy"][0].fold.query, state.fleet.summaries)
    saved = tmp_path / "reply.json"
    saved.write_text(
        json.dumps({"allocation_requests": candidates, "provider_summaries": summaries})
    )
    result = cli("explain", "--property", "resources1:VGPU=1", "--candidates", saved, "-f", "json")
    assert result.status == 0, result.err
    best = json.loads(result.out)[0]
    assert best["Host"] == "quiet" and REASON in best["Reason"]


def test_why_shows_its_reason(with_the_rule, cli, tmp_path):
    record = decisions.record(choose(request([VGPU], FLEET)).choice)
    log = decisions.save(tmp_path / "decisions.jsonl", record)
    result = cli("why", record.decision.server, log, "--offline", "-f", "json")
    assert result.status == 0, result.err
    [chosen] = json.loads(result.out)
    assert chosen["Host"] == "quiet" and REASON in chosen["Reason"]


def test_the_table_on_the_page_passes(with_the_rule):
    names = {}
    exec(TABLE, names)
    [test] = [value for name, value in names.items() if name.startswith("test_")]
    [(_, rows)] = [mark.args for mark in test.pytestmark]
    assert rows
    for row in rows:
        test(*row)
