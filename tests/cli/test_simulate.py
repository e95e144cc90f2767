import contextlib
import html.parser
import json
import pathlib
import sys

import pytest

from accel_sched import sandbox
from accel_sched.simulation import replay, trace, workload

EXAMPLE = pathlib.Path(__file__).parents[2] / "etc/trace.csv"


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def simulate(cli, cloud, monkeypatch):
    # A process has one sandbox, and the tests' is running.
    monkeypatch.setattr(sandbox, "Sandbox", lambda: contextlib.nullcontext(cloud))

    def run(*arguments):
        result = cli("simulate", *arguments, "-f", "json")
        assert result.status == 0, result.err
        return *json.loads(result.out), result.err

    return run


@pytest.fixture
def trace_of(tmp_path):
    def write(*rows, name="trace.csv"):
        path = tmp_path / name
        path.write_text("\n".join(["start,end,function", *rows]), "utf-8")
        return path

    return write


def test_with_room_for_every_function_the_plugin_loads_each_once(simulate, trace_of):
    functions = ["gzip", "aes", "sha3"]
    path = trace_of(*(f"{n},{n + 1},{name}" for n, name in enumerate(functions * 3)))
    stock, plugin, notes = simulate("--trace", path, "--regions", 5, "--seconds-per-reprogram", 2.5)
    assert stock["Placed"] == plugin["Placed"] == 9
    assert (plugin["Reprogrammings"], plugin["Warm Percent"]) == (len(functions), 66.7)
    avoided = stock["Reprogrammings"] - len(functions)
    assert plugin["Seconds Saved"] == avoided * 2.5 > 0
    assert f"saves {avoided * 2.5:g} seconds" in notes


def test_a_generated_workload_gives_the_same_figures_again(simulate):
    stock, plugin, _ = first = simulate("--regions", 1)
    assert 0 < stock["Placed"] == plugin["Placed"] <= len(workload.generate(1))
    assert "Seconds Saved" not in plugin
    assert simulate("--regions", 1) == first


def test_a_fleet_that_is_too_small_is_told_its_size(simulate, trace_of):
    path = trace_of("0,,a", "1,3,b", "2,4,c", "3,5,b")
    stock, plugin, notes = simulate("--trace", path, "--regions", 2)
    assert stock["Placed"] == plugin["Placed"] == 3
    assert "1 of 4 servers found no free region; all would fit with --regions 3" in notes
    assert simulate("--trace", path, "--regions", 3)[1]["Placed"] == 4


def test_stock_nova_spreads_servers_as_it_does_with_real_computes(simulate, trace_of):
    servers = trace.read(trace_of("0,,a", "1,,a"))
    landings = replay.compare(servers, [None] * 8).stock.landings
    assert {landing.region.partition(".")[0] for landing in landings} == {"host1", "host2"}


def test_the_report_stands_alone_and_names_stay_text(simulate, trace_of, tmp_path):
    names = ["<script>alert(1)</script>", r"$\frac{$", "_hidden", "$regions &amp;", "压缩"]
    names += [f"f{n}" for n in range(9)]
    rows = [f"{n},{n + 1},{name}" for n, name in enumerate([*names, "\x1b[2J"])]
    report = tmp_path / "report.html"
    path = trace_of(*rows, name="<img src=x>.csv")
    stock, _, _ = simulate("--trace", path, "--regions", 2, "--report", report)
    page = Page(report)
    assert {*names, r"\x1b[2J", "3 more", f"stock Nova: {stock['Reprogrammings']}"} <= {*page.texts}
    assert page.tags.count("svg") == 2
    assert not {"script", "img", "link", "image"} & {*page.tags}
    assert all(value[0] == "#" for name, value in page.attributes if name.endswith(("href", "src")))
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("row", ["5,5,gzip", "5,,gzip", "-1e19,1e19,gzip"])
def test_one_server_makes_a_report(simulate, trace_of, tmp_path, row):
    simulate("--trace", trace_of(row), "--regions", 1, "--report", tmp_path / "report.html")
    assert "gzip" in Page(tmp_path / "report.html").texts


def test_the_example_fits_the_fleet_that_the_manual_gives_it():
    assert workload.peak(trace.read(str(EXAMPLE))) <= 8


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--trace missing.csv", "missing.csv: No such file"),
        ("--trace .", "Is a directory"),
        ("--regions 0", "from 1 to 1000"),
        ("--regions 1001", "from 1 to 1000"),
        ("--seconds-per-reprogram nan", "above 0"),
        ("--seconds-per-reprogram -1", "above 0"),
        ("--report missing/report.html", "no folder missing"),
        ("--report .", "it is a folder"),
        ("--trace trace.csv --report ./trace.csv", "overwrite the trace"),
    ],
)
def test_a_bad_argument_gives_one_line_before_the_replay(
    cli, monkeypatch, tmp_path, arguments, words
):
    monkeypatch.chdir(tmp_path)
    result = cli("simulate", *arguments.split())
    [line] = result.err.splitlines()
    assert result.status == 1
    assert words in line


def test_only_the_report_needs_matplotlib(cli, simulate, trace_of, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert simulate("--trace", trace_of("0,1,gzip"))[1]["Placed"] == 1
    [line] = cli("simulate", "--report", tmp_path / "report.html").err.splitlines()
    assert "matplotlib" in line
    assert "pip install '.[report]'" in line
