import contextlib
import html.parser
import json
import pathlib
import sys

import pytest

from accel_sched import sandbox
from accel_sched.simulation.gpus import files as gpu_files
from accel_sched.simulation.regions import files, workload

EXAMPLES = pathlib.Path(__file__).parents[2] / "etc"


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


def test_on_shared_regions_stock_nova_disturbs_servers_and_the_plugin_refuses(simulate, trace_of):
    path = trace_of("0,,gzip", "1,,gzip", "2,,aes", "3,,gzip")
    stock, plugin, notes = simulate("--trace", path, "--regions", 1, "--slots", 4)
    assert (stock["Placed"], stock["Disturbed"]) == (4, 3)
    assert (plugin["Placed"], plugin["Disturbed"]) == (3, 0)
    assert "under 3 running servers" in notes
    assert "1 of 4 servers found no free region." in notes


def test_a_real_clouds_keep_file_gives_a_third_row(simulate, trace_of, tmp_path):
    keep, report = tmp_path / "keep.yaml", tmp_path / "report.html"
    keep.write_text(
        "version: 1\nfunctions:\n- {name: gzip, idle: 1}\n"
        "- {name: fft, idle: 1, image: 5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11}\n"
    )
    path = trace_of("0,,GZIP", "1,,gzip", "2,,aes")
    arguments = "--keep", keep, "--seconds-per-reprogram", 0.5, "--report", report
    _, plugin, kept, notes = simulate("--trace", path, "--regions", 6, *arguments)
    columns = "Waited", "Background Loads", "Refused", "Reprogrammings"
    assert [plugin[name] for name in columns] == [3, 0, 0, 3]
    assert [kept[name] for name in columns] == [1, 4, 0, 5]
    assert kept["Seconds Saved"] == 1
    assert "names fft, which no server asks for" in notes
    assert {"fft", "after 4 background loads"} <= {*Page(report).texts}


def test_a_fleet_makes_it_compare_three_schedulers_on_gpus(simulate, tmp_path):
    fleet, servers, report = (tmp_path / name for name in ("f.csv", "<b>.csv", "report.html"))
    fleet.write_text("vcpus,ram,gpus\n32,65536,2\n32,65536,2\n")
    servers.write_text(
        "start,end,vcpus,ram,gpus\n0,,24,49152,1\n1,,4,8192,1\n2,,4,8192,2\n3,4,64,8192,0\n"
    )
    *rows, notes = simulate("--fleet", fleet, "--trace", servers, "--report", report)
    assert [list(row.values()) for row in rows] == [
        ["Stock Nova", 2, 2, 2, 50.0],
        ["Tuned Nova", 3, 1, 0, 0.0],
        ["accel-sched", 3, 1, 0, 0.0],
    ]
    assert "1 of 4 servers are too large for every host" in notes
    page = Page(report)
    assert {"Stock Nova: 50.0% refused", "host2", "2 GPUs"} <= {*page.texts}
    assert page.tags.count("svg") == 2
    assert "b" not in page.tags
    assert "rack" not in notes + " ".join(page.texts)


def test_more_hosts_answer_what_they_would_have_saved(simulate, tmp_path):
    fleet, servers = tmp_path / "f.csv", tmp_path / "t.csv"
    fleet.write_text("vcpus,ram,gpus,model\n32,65536,2,T4\n32,65536,2,T4\n32,65536,4,H100\n")
    servers.write_text("start,end,vcpus,ram,gpus,model\n" + "0,,4,8192,4,H100\n" * 4)
    flags = "--add-hosts", "2:h100", "--report", tmp_path / "report.html"
    *rows, notes = simulate("--fleet", fleet, "--trace", servers, *flags)
    assert "t.csv, with added hosts" in flags[-1].read_text()
    assert [row["Refused"] for row in rows] == [1, 1, 1]
    assert "Hosts added: 2, each with 4 H100 GPUs, 32 vCPUs and 65536 MiB of RAM." in notes


def test_with_racks_the_result_has_the_batches_kept_in_one(simulate, tmp_path):
    fleet, servers, report = (tmp_path / name for name in ("f.csv", "t.csv", "report.html"))
    fleet.write_text("vcpus,ram,gpus,rack,model\n" + "8,8192,1,0,<i>\n8,8192,1,1,<i>\n" * 2)
    servers.write_text("start,end,vcpus,ram,gpus,count,model\n0,,1,512,1,2,<i>\n1,,1,512,1,3,x\n")
    *rows, notes = simulate("--fleet", fleet, "--trace", servers, "--report", report)
    columns = "Placed", "Refused", "Batches Placed", "In One Rack"
    assert [[row[name] for name in columns] for row in rows] == [
        [2, 3, 1, 0],
        [2, 3, 1, 0],
        [2, 3, 1, 1],
    ]
    assert "accel-sched kept 1 of 1 in one rack, tuned Nova 0 of 1" in notes
    assert "No host has X, so its servers are refused: 3." in notes
    page = Page(report)
    assert {"Batches in one rack", "2 racks", "<I>"} <= {*page.texts}


def test_a_fleet_alone_gets_a_generated_workload(simulate, tmp_path):
    (tmp_path / "fleet.csv").write_text("vcpus,ram,gpus\n8,8192,1\n")
    *rows, _ = simulate("--fleet", tmp_path / "fleet.csv", "--report", tmp_path / "report.html")
    assert [row["Placed"] + row["Refused"] for row in rows] == [4, 4, 4]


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
    assert workload.peak(files.read_trace(str(EXAMPLES / "trace.csv"))) <= 8


@pytest.mark.parametrize("name", ["gpu", "rack"])
def test_the_gpu_examples_suit_each_other(name):
    hosts = gpu_files.read_fleet(str(EXAMPLES / f"{name}-fleet.csv"))
    servers = gpu_files.read_trace(str(EXAMPLES / f"{name}-trace.csv"))
    assert all(any(host.can_hold(server) for host in hosts) for server in servers)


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
        ("--fleet fleet.csv --report fleet.csv", "overwrite the trace, the fleet"),
        ("--save-fleet new.csv --trace gpus.csv", "a step of its own; give --trace to the next"),
        ("--save-fleet keep.yaml", "must end in .csv"),
        ("--save-fleet missing/new.csv", "no folder missing"),
        ("--save-fleet a.csv --save-trace ./a.csv", "name the same file"),
        ("--save-trace new.csv --days 0", "above 0"),
        ("--days 3", "is for --save-trace"),
        ("--add-hosts 3", "is for a --fleet"),
        ("--fleet fleet.csv --add-hosts four", "give a number from 1 to 999"),
        ("--fleet fleet.csv --add-hosts 4:T4", "no host has that model"),
        ("--slots 0", "from 1 to 64"),
        ("--fleet fleet.csv --regions 32", "--regions is for FPGA regions"),
        ("--fleet fleet.csv --keep keep.yaml", "--keep is for FPGA regions"),
        ("--trace gpus.csv", "a GPU trace needs --fleet"),
        ("--fleet fleet.csv --trace gpus.csv", "no server fits any host; ram is in MiB"),
        ("--keep missing.yaml", "missing.yaml: No such file"),
        ("--keep fleet.csv", "fleet.csv"),
        ("--keep keep.yaml --regions 2", "keeps 3 regions idle, but --regions is 2"),
    ],
)
def test_a_bad_argument_gives_one_line_before_the_replay(
    cli, monkeypatch, tmp_path, arguments, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fleet.csv").write_text("vcpus,ram,gpus\n64,512,8")
    (tmp_path / "gpus.csv").write_text("start,end,vcpus,ram,gpus\n0,1,4,8192,1")
    (tmp_path / "keep.yaml").write_text("version: 1\nfunctions: [{name: f1, idle: 3}]")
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


@pytest.mark.parametrize(
    ("heading", "said"),
    [("model", "GPU models in the fleet: DELL R760."), ("gpu_name", "GPUs are taken as alike.")],
)
def test_a_gpu_replay_first_says_which_models_it_read(cli, monkeypatch, tmp_path, heading, said):
    monkeypatch.setattr("accel_sched.simulation.local_cloud.start", None)  # This spares the replay.
    fleet, trace = tmp_path / "fleet.csv", tmp_path / "trace.csv"
    fleet.write_text(f"{heading},vcpus,ram,gpus\nDell R760,8,8192,4\n")
    trace.write_text("start,end,vcpus,ram,gpus\n0,1,4,8192,1\n")
    assert said in cli("simulate", "--fleet", fleet, "--trace", trace).err
