import html.parser
import json
import random
import tracemalloc
import uuid

import pytest
from nova import objects

from accel_sched.commands.report import summary
from accel_sched.model.decision import Choice, DeviceChoice, Refusal, Removal
from accel_sched.records.record import Span, WholeHosts
from accel_sched.sandbox import WEIGHERS, Provider, host
from tests.decisions import choice, record, recording_to, regions, save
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
    record(
        None, 3600, request={"accelerators": (regions("fft", 2),)}, cause="unsafe", refusals=BUSY
    ),
]
SHADOW = [
    record(OVERWRITE, shadow=True, would_choose=choice(function="fft"), would_do_better=True),
    record(BLANK, 1, shadow=True, would_do_better=True),
    record(WARM, 2, shadow=True, would_choose=WARM),
    # Ours is unknown.
    record(WARM, 3, shadow=True, lost_claims=1),
]
ON_GPU = Choice("node1", "free", (DeviceChoice("1", "provider", "free", "a free device"),))


def batch(at, servers, racks, whole):
    request = {
        "flavor": "g1",
        "servers": servers,
        "spans": (Span("rack", racks),),
        "whole_hosts": (WholeHosts("PGPU", whole),),
    }
    return [record(ON_GPU, at, request=request, index=index) for index in range(servers)]


def filtered(at, flavor, *filters):
    removals = tuple(Removal(name, 1) for name in filters)
    return record(None, at, request={"flavor": flavor}, cause="filtered", filters=removals)


GPUS = [
    *batch(0, 1, racks=1, whole=9),
    *batch(1, 2, racks=1, whole=7),
    *batch(60, 4, racks=2, whole=3),
    *batch(120, 3, racks=1, whole=0),
    *batch(600, 2, racks=None, whole=4),
    filtered(130, "g8", "ComputeFilter", "NUMATopologyFilter"),
    filtered(140, "g8", "NUMATopologyFilter"),
    filtered(150, "g8", "ComputeFilter"),
    filtered(160, "g1"),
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
        "No valid host, by flavor",
        "  Flavor                                       Refused  Requested  Share",
        "  f                                                  1          6  16.7%",
        "    every candidate that was left was refused        1",
        "",
        "No valid host, by function",
        "  Function                                     Refused  Requested   Share",
        "  fft                                                1          1  100.0%",
        "    every candidate that was left was refused        1",
        "",
        "Devices refused as unsafe or unfit",
        "  Cause  Decisions",
        "  busy           2",
    ]


def test_the_text_of_a_gpu_cloud(cli, log):
    *lines, note, _, _, title, header, one, two, unknown = cli(
        "report", save(log, *GPUS)
    ).out.splitlines()
    assert lines[2:] == [
        "Totals",
        "                            accel-sched",
        "  Servers placed                     12",
        "  Placed with accelerators           12",
        "  No valid host                       4",
        "",
        "No valid host",
        "  Cause                                      Servers",
        "  NUMATopologyFilter removed the last hosts        2",
        "  ComputeFilter removed the last hosts             1",
        "  Nova's other filters removed every host          1",
        "",
        "No valid host, by flavor",
        "  Flavor                                       Refused  Requested   Share",
        "  g8                                                 3          3  100.0%",
        "    NUMATopologyFilter removed the last hosts        2",
        "    ComputeFilter removed the last hosts             1",
        "  g1                                                 1         13    7.7%",
        "    Nova's other filters removed every host          1",
        "",
        "Whole hosts that requests left",
        "  Class  Fewest  Most  Latest",
        "  PGPU        0     9       4",
    ]
    assert note.startswith("  A host is whole if")
    assert [title, header, one, two, unknown] == [
        "Batches by rack",
        "  Spanned             Batches  Share  Servers",
        "  1                         2  50.0%        5",
        "  2                         1  25.0%        4",
        "  a host has no rack        1  25.0%        2",
    ]


def test_whole_hosts_are_given_for_each_period_in_which_a_request_saw_them(cli, log):
    found = figures(cli, save(log, *GPUS))
    seen = [period["whole_hosts"].get("PGPU") for period in found["periods"]]
    assert (found["period_seconds"], found["no_valid_host"]) == (15, {"filtered": 4})
    assert {n: [*one.values()] for n, one in enumerate(seen) if one} == {
        0: [7, 9, 7],
        4: [3, 3, 3],
        8: [0, 0, 0],
        40: [4, 4, 4],
    }


def test_a_batch_counts_once_however_its_records_are_mixed_and_split(cli, log):
    mixed = random.Random(0).sample(GPUS, len(GPUS))
    files = [save(log.with_suffix(f".{n}"), *mixed[n::3]) for n in range(3)]
    assert figures(cli, *files) == figures(cli, save(log, *GPUS))


@pytest.mark.parametrize(
    ("records", "shown", "hidden"),
    [
        (GPUS, ["whole host", "rack", "batch"], ["warm", "programm", "region", "function"]),
        (MIXED, ["warm", "programm", "function"], ["whole host", "rack", "batch", "shadow"]),
    ],
    ids=["gpus", "fpgas"],
)
def test_only_the_sections_that_apply_are_shown(cli, log, records, shown, hidden):
    path = log.with_suffix(".html")
    for text in cli("report", save(log, *records), "--html", path).out, Page(path).text:
        assert [word for word in shown + hidden if word in text.lower()] == shown
    assert {"warm_share", "programmings", "functions", "batches"} <= figures(cli, log).keys()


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
        request = {
            "flavor": f"flavor{n}",
            "accelerators": (regions(f"f{n}"),),
            "servers": 2,
            "spans": (Span(f"key{n}", n),),
            "whole_hosts": (WholeHosts(f"CUSTOM_{n}", n),),
        }
        added.add(record(choice("overwrite", f"f{n}", f"g{n}"), 100 * n, request=request))
        added.add(filtered(100 * n, "flavor0", f"Filter{n}"))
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
    [([], 0), (MIXED[:1], 1), (MIXED[4:5], 0), (GPUS, 2), (MIXED + SHADOW + GPUS, 4)],
    ids=["empty", "one", "plain", "gpus", "all"],
)
def test_the_page_has_the_charts_that_have_data_and_fetches_nothing(cli, log, records, charts):
    path = log.with_suffix(".html")
    assert cli("report", save(log, *records), "--html", path).status == 0
    page = Page(path)
    # Each is drawn for a desk and for a phone.
    assert page.tags.count("svg") == 2 * charts
    assert all(link.startswith("#") for link in page.links)
    assert ("not a replay" in page.text) == (SHADOW[0] in records)


def test_names_stay_text(cli, log):
    name, path = "<script>$x_{</script>\x1b[2J", log.with_suffix(".html")
    request = {"flavor": name, "accelerators": (regions(name),)}
    refused = record(request=request, cause=name, refusals=(Refusal(name, name, 1),))
    request = {"servers": 2, "spans": (Span(name, None),), "whole_hosts": (WholeHosts(name, 1),)}
    placed = record(choice("overwrite", name, name), request=request)
    save(log, placed, refused, filtered(0, "f", name))
    shown = r"<script>$x_{</script>\x1b[2J"
    assert cli("report", log, "--html", path).out.count(shown) == 12
    # The page has a headline and a chart's legend besides.
    assert Page(path).text.count(shown) == 14
    assert "script" not in Page(path).tags


@pytest.mark.parametrize("flag", ["--html", "--trace", "--gpu-trace"])
def test_an_output_never_replaces_a_log(cli, log, flag):
    rotated, before = save(log.with_suffix(".1"), *MIXED), save(log, *MIXED).read_bytes()
    assert "would overwrite the decision log" in cli("report", log, flag, log).err
    assert "the name must end in" in cli("report", flag, log, rotated).err
    assert log.read_bytes() == before
