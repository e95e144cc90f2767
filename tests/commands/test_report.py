import html.parser
import json
import random
import tracemalloc
import uuid

import pytest
from nova import objects

from accel_sched.commands.report import summary
from accel_sched.sandbox import WEIGHERS, Provider, gpus, host
from accel_sched.schedule.decision import Choice, Refusal
from accel_sched.simulation.gpus import files as gpu_files
from accel_sched.simulation.regions import trace, workload
from tests.decisions import START, choice, record, recording_to, save
from tests.flavors import function_id

WARM, BLANK = choice(), choice("blank", programs=True)
OVERWRITE = choice("overwrite", "fft", "gzip", programs=True)
BUSY = (Refusal("busy", "another server is using it", 3),)
MIXED = [
    record(WARM),
    record(BLANK, 60),
    record(OVERWRITE, 120, refusals=BUSY),
    record(choice(programs=True), 180),
    record(Choice("node1", "free"), 240),
    record(None, 3600, cause="unsafe", refusals=BUSY),
]
SHADOW = [
    record(OVERWRITE, shadow=True, would_choose=choice(function="fft"), would_do_better=True),
    record(BLANK, 1, shadow=True, would_do_better=True),
    record(WARM, 2, shadow=True, would_choose=WARM),
    # Ours is unknown.
    record(WARM, 3, shadow=True, lost_claims=1),
]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions.jsonl"


def figures(cli, *files):
    return json.loads(cli("report", *files, "-f", "json").out)


def test_the_text(cli, log):
    assert cli("report", save(log, *MIXED)).out.splitlines() == [
        "Records: 6, from 2026-03-02 08:00:00 to 2026-03-02 09:00:00 UTC",
        "",
        "Totals",
        "                                        accel-sched",
        "  Servers placed                                  5",
        "  Placed with accelerators                        4",
        "  No valid host                                   1",
        "  Warm regions                                    1",
        "  Cold regions                                    2",
        "  Regions reloaded with their function            1",
        "  Warm share                                  25.0%",
        "  Programmings by Cyborg                          3",
        "  Functions overwritten                           1",
        "",
        "Functions",
        "  Function  Warm  Cold  Reloaded  Programmings  Overwritten",
        "  gzip         1     1         1             2            1",
        "  fft          0     1         0             1            0",
        "",
        "No valid host",
        "  Cause                                      Servers",
        "  every candidate that was left was refused        1",
        "",
        "Devices refused as unsafe or unfit",
        "  Cause  Decisions",
        "  busy           2",
    ]


def test_shadow_figures_are_kept_apart_and_said_to_be_per_decision(cli, log):
    found = figures(cli, save(log, *SHADOW, record(BLANK)))
    keys = ("placed", "refused", "programmings", "warm_share")
    assert [[found[side][key] for key in keys] for side in summary.SIDES] == [
        [1, 0, 1, 0.0],
        [4, 0, 2, 0.5],
        [3, 1, 0, 1.0],
    ]
    assert (found["records"], found["programmings"]) == (5, 3)
    text = cli("report", log).out
    assert "would have done better in 2 of 4 decisions (50.0%)" in text
    assert "per decision, not a replay" in text


@pytest.mark.parametrize(
    ("key", "slots", "while_loading", "afterwards"),
    [("bitstream_id", 3, 2, 0), ("function_id", 1, 1, 1)],
)
def test_programmings_are_counted_as_cyborg_makes_them(
    cloud, services, cli, log, key, slots, while_loading, afterwards
):
    gzip = function_id("gzip")
    image = services.add_image({"accel:function_id": gzip})
    value = image if key == "bitstream_id" else str(uuid.UUID(gzip))
    services.add_profile("p", {"resources:FPGA": "1", f"accel:{key}": value})
    cloud.reset(host("a", Provider("region", {"FPGA": slots})))
    cloud.restart(WEIGHERS + services.nova_conf() + recording_to(log))

    def boot():
        groups = [objects.RequestGroup(requester_id="device_profile_0", resources={"FPGA": 1})]
        return cloud.boot({"accel:device_profile": "p"}, requested_resources=groups)

    servers = [boot() for _ in range(while_loading)]
    assert figures(cli, log)["programmings"] == while_loading
    cloud.program("region", "gzip")
    cloud.delete(servers[0])
    boot()
    assert figures(cli, log)["programmings"] == while_loading + afterwards


def test_periods_do_not_depend_on_the_order_of_the_records(cli, log):
    chance = random.Random(0)
    records = [record(chance.choice([WARM, BLANK]), 9000 * n) for n in range(300)]
    in_order = figures(cli, save(log, *records))
    chance.shuffle(records)
    assert figures(cli, save(log, *records)) == in_order
    assert in_order["period_seconds"] == 12 * 3600
    assert len(in_order["periods"]) <= summary.MAX_PERIODS
    assert sum(period["steered"]["placed"] for period in in_order["periods"]) == 300


def test_memory_does_not_grow_with_records_times_or_names():
    added, sizes = summary.Summary(), []
    tracemalloc.start()
    for n in range(4000):
        added.add(record(choice("overwrite", f"f{n}", f"g{n}"), 100 * n))
        if n in (1999, 3999):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.1 * sizes[0]
    assert sum(row["cold"] for row in added.document()["functions"].values()) == 4000


def test_a_torn_line_is_a_warning_beside_clean_json(cli, log):
    log.write_bytes(save(log, *MIXED).read_bytes()[:-9])
    result = cli("report", log, "-f", "json")
    assert (result.status, json.loads(result.out)["records"]) == (0, 5)
    assert result.err == f"{log}: skipped line 6: torn, or not JSON\n"


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("records", "charts"),
    [([], 0), (MIXED[:1], 1), (MIXED[4:5], 0), (MIXED + SHADOW, 3)],
    ids=["empty", "one", "plain", "all"],
)
def test_the_page_has_the_charts_that_have_data_and_fetches_nothing(cli, log, records, charts):
    path = log.with_suffix(".html")
    assert cli("report", save(log, *records), "--html", path).status == 0
    page = Page(path)
    assert page.tags.count("svg") == charts
    assert all(link.startswith("#") for link in page.links)
    assert ("not a replay" in page.text) == (SHADOW[0] in records)


def test_names_stay_text(cli, log):
    name, path = "<script>$x_{</script>\x1b[2J", log.with_suffix(".html")
    refused = record(cause=name, refusals=(Refusal(name, name, 1),))
    save(log, record(choice("overwrite", name, name)), refused)
    shown = r"<script>$x_{</script>\x1b[2J"
    assert cli("report", log, "--html", path).out.count(shown) == 3
    assert Page(path).text.count(shown) == 3
    assert "script" not in Page(path).tags


@pytest.mark.parametrize("flag", ["--html", "--trace", "--gpu-trace"])
def test_an_output_never_replaces_a_log(cli, log, flag):
    rotated, before = save(log.with_suffix(".1"), *MIXED), save(log, *MIXED).read_bytes()
    assert "would overwrite the decision log" in cli("report", log, flag, log).err
    assert "the name must end in" in cli("report", flag, log, rotated).err
    assert log.read_bytes() == before


class TestTrace:
    @pytest.fixture
    def export(self, cli, os_cloud, log):
        def run(*records):
            result = cli("report", save(log, *records), "--trace", log.with_suffix(".csv"))
            assert result.status == 0, result.err
            servers, zero = trace.read(str(log.with_suffix(".csv"))), START.timestamp()
            return [(s.start - zero, s.end - zero, s.function) for s in servers], result.err

        return run

    def test_simulate_reads_it_with_the_lifetimes_that_nova_knows(self, export, services):
        ended = {"OS-SRV-USG:terminated_at": "2026-03-02T08:10:00.000000"}
        services.servers += [
            {"id": "deleted", "status": "DELETED", "updated": "2026-03-02T09:00:00Z", **ended},
            {"id": "at once", "status": "DELETED", "updated": "2026-03-02T08:00:20Z"},
            {"id": "shelved", "status": "SHELVED_OFFLOADED", **ended},
        ]
        servers, warnings = export(
            record(WARM, 500, "shelved"),
            record(OVERWRITE, 0, "deleted"),
            record(WARM, 5, "deleted", {"is_move": True}),
            record(choice(function="=1+1"), 20.5, "at once"),
            record(WARM, 30, "shelved"),
            record(WARM, 40, "archived"),
            *MIXED[4:],
        )
        assert servers == [(0, 600, "fft"), (20.5, 20.5, "'=1+1"), (30, float("inf"), "gzip")]
        assert "Nova no longer knows them: 1." in warnings
        [asked] = [call for call in services.calls if "/servers/detail" in call]
        assert "changes-since=2026-03-02T07%3A00%3A00" in asked
        assert "all_tenants=true" in asked

    def test_it_keeps_the_earliest_servers_that_simulate_takes(self, export, services, monkeypatch):
        monkeypatch.setattr(workload, "MAX_SERVERS", 3)
        services.servers += [{"id": str(n), "status": "ACTIVE"} for n in range(20)]
        servers, warnings = export(*[record(WARM, n, str(n)) for n in reversed(range(20))])
        assert [start for start, _, _ in servers] == [0, 1, 2]
        assert "limit of 3 rows" in warnings

    def test_a_gpu_trace_has_the_sizes_of_the_servers_that_took_gpus(
        self, cloud, os_cloud, cli, log, services
    ):
        cloud.reset(gpus.gpu_host("a", 4))
        cloud.restart(gpus.PLUGIN + recording_to(log))
        for server in cloud.boot(gpus.flavor(2), vcpus=8, ram=4096), cloud.boot({}):
            services.servers.append({"id": server.uuid, "status": "ACTIVE"})
        assert cli("report", log, "--gpu-trace", log.with_suffix(".csv")).status == 0
        [server] = gpu_files.read_trace(str(log.with_suffix(".csv")))
        assert (server.end, server.vcpus, server.ram, server.gpus) == (float("inf"), 8, 4096, 2)
