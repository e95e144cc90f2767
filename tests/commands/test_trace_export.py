import csv
import dataclasses
import datetime
import math

import pytest

from accel_sched.commands.report import trace
from accel_sched.model.decision import Choice, DeviceChoice
from accel_sched.simulation.gpus import files as gpu_files
from accel_sched.simulation.gpus import workload
from accel_sched.simulation.regions import files
from tests.decisions import START, choice, gpus, record, regions, save

WARM, FREE = choice(), Choice("node1", "free")
NEVER = math.inf


class Nova:
    def __init__(self, ends):
        self._ends = ends

    def deletions_since(self, _):
        return {
            server: None if end == NEVER else START + datetime.timedelta(seconds=end)
            for server, end in self._ends.items()
        }


@pytest.fixture
def export(tmp_path):
    """Returns the servers as simulate reads them, timed from START, and the remarks."""

    def run(*records, form=trace.GPUS, limit=100, **ends):
        made, path = trace.Trace(form, limit), tmp_path / "trace.csv"
        for one in records:
            made.add(one)
        text, remarks = made.as_csv(Nova(ends).deletions_since)
        path.write_text(text, "utf-8")
        zero, read = START.timestamp(), (gpu_files if form is trace.GPUS else files).read_trace
        servers = [s._replace(start=s.start - zero, end=s.end - zero) for s in read(str(path))]
        return servers, "\n".join(remarks)

    return run


def boot(at, server, *accelerators, **request):
    return record(FREE, at, server, {"accelerators": accelerators, **request})


def refusal(at, *accelerators, cause="no-candidates", **request):
    return record(None, at, None, {"accelerators": accelerators, **request}, cause=cause)


def times(servers):
    return [(server.start, server.end) for server in servers]


def test_a_gpu_trace_has_every_server_with_the_gpus_that_it_asked_for(export):
    servers, remarks = export(
        boot(0, "a", gpus(2, "CUSTOM_A")),
        boot(1, "b"),
        refusal(2, gpus(8, "CUSTOM_A", "CUSTOM_B")),
        boot(3, "c", gpus(1, "CUSTOM_A"), gpus(2, "CUSTOM_B")),
        boot(4, "d", regions("gzip")),
        boot(5, "e", gpus(17)),
        boot(6, "a", gpus(2, "CUSTOM_A"), is_move=True),
        refusal(7, gpus(1), cause="malformed-flavor"),
        **dict.fromkeys("abcde", NEVER),
    )
    both = "CUSTOM_A", "CUSTOM_B"
    assert [(server.start, server.gpus, server.models) for server in servers] == [
        (0, 2, ("CUSTOM_A",)),
        (1, 0, ()),
        (2, 8, both),
        (3, 3, both),
        (4, 0, ()),
    ]
    for words in "any of them", "in the trace", "limit of 16 GPUs", "lack of room", "still run":
        assert f"{words}: 1." in remarks


@pytest.mark.parametrize("order", [list, reversed])
def test_an_unconfirmed_class_counts_only_if_some_record_confirms_it(export, order):
    gpu, nic = (
        dataclasses.replace(gpus(2, name), is_confirmed=False) for name in ("CUSTOM_H100", "CX7")
    )
    records = [
        refusal(0, gpu, nic),
        record(None, 1, cause="filtered", asked=("group 1: 4 CUSTOM_H100", "group 2: 1 CUSTOM_IB")),
        boot(2, "a", gpus(1, "CUSTOM_H100")),
        boot(3, "b", is_bare_metal=True),
    ]
    servers, remarks = export(*order(records), a=NEVER, b=NEVER)
    assert [(one.gpus, one.models) for one in servers] == [(n, ("CUSTOM_H100",)) for n in (2, 4, 1)]
    assert "without their CX7, as no record shows that to be an accelerator: 1." in remarks
    assert "without their CUSTOM_IB," in remarks
    assert "bare metal: 1." in remarks


def test_a_batch_stays_one_request_and_each_server_keeps_its_end(export):
    first, second = ({"id": name, "servers": 2} for name in ("req-1", "req-2"))
    records = [boot(0, name, gpus(8), **first) for name in "ab"]
    records += [refusal(0, gpus(8), **second) for _ in range(2)]
    servers, _ = export(*records, boot(0, "c", gpus(8)), a=10, b=30, c=20)
    requests = workload.requests(servers)
    assert [[server.end for server in one] for one in requests] == [[10, 30], [20], [20, 20]]


@pytest.mark.parametrize(
    ("ends", "asked", "end"),
    [
        ({"a": 10, "b": 30, "c": 500}, [gpus(1)], 1010),
        ({"a": 10, "b": 30, "c": 500}, [gpus(2)], 1500),
        ({"a": 10, "b": 30, "c": 500}, [gpus(8)], 1030),
        ({"a": 10, "b": NEVER, "c": NEVER}, [gpus(8)], NEVER),
        ({"a": 10, "b": 30, "c": 500}, [], NEVER),
    ],
)
def test_a_refused_server_gets_the_median_lifetime_of_those_like_it(export, ends, asked, end):
    placed = boot(0, "a", gpus(1)), boot(0, "b", gpus(1)), boot(0, "c", gpus(2))
    servers, remarks = export(*placed, refusal(1000, *asked), **ends)
    assert times(servers)[-1] == (1000, end)
    assert "median lifetime" in remarks


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([refusal(3000, gpus(8)), refusal(6000, gpus(8))], [(0, NEVER)]),
        ([refusal(60, gpus(8)), boot(900, "a", gpus(8))], [(0, 100)]),
        (
            [refusal(1, gpus(8)), refusal(60, gpus(8)), refusal(61, gpus(8))],
            [(0, NEVER), (1, NEVER)],
        ),
        ([boot(800, "b", gpus(8)), boot(900, "a", gpus(8))], [(0, 400), (900, 1000)]),
        ([refusal(3601, gpus(8))], [(0, NEVER), (3601, NEVER)]),
        ([refusal(60, gpus(4))], [(0, NEVER), (60, NEVER)]),
        ([refusal(60, gpus(8), project="other")], [(0, NEVER), (60, NEVER)]),
    ],
    ids=["in vain", "succeeds", "burst", "one more", "late", "other size", "other project"],
)
def test_a_request_that_is_retried_counts_once(export, later, expected):
    servers, remarks = export(*later, refusal(0, gpus(8)), a=1000, b=1200)
    assert times(servers) == expected
    assert ("Retries left out" in remarks) == (len(expected) <= len(later))


def test_old_records_give_what_their_wording_says(export):
    gpu, nic, other = "CUSTOM_PCI_10DE_20B5", "CUSTOM_PCI_15B3_101B", "CUSTOM_PCI_10DE_2236"
    with_nic = Choice("node1", "free", (DeviceChoice("1", "p", "free", "a free device"),) * 3)
    either = f"group x-0: 1 {other} or 1 {gpu}", f"group y-0: 1 {nic}"
    servers, remarks = export(
        record(with_nic, 0, "a", asked=(f"group x-0: 1 {gpu}", f"group x-1: 1 {gpu}")),
        record(FREE, 1, "b", asked=("the unsuffixed group: 4 PGPU",)),
        record(FREE, 2, "c"),
        record(None, 3, cause="filtered", asked=either),
        record(None, 4, cause="no-candidates"),
        **dict.fromkeys("abc", NEVER),
    )
    assert [(server.gpus, server.models) for server in servers] == [
        (2, (gpu,)),
        (4, ("PGPU",)),
        (0, ()),
        (1, (gpu, other)),
    ]
    assert "wording of an earlier release's records: 3." in remarks
    assert "do not say what they asked for: 1." in remarks


def test_an_fpga_trace_has_a_row_for_each_region_that_was_refused(export):
    servers, _ = export(
        record(WARM, 0, "a"),
        refusal(1, regions("aes", 2)),
        record(None, 2, cause="unsafe", asked=("group 1: 1 FPGA with fft: 1 with 2",)),
        refusal(3, gpus(1)),
        form=trace.REGIONS,
        a=NEVER,
    )
    assert [server.function for server in servers] == ["gzip", "aes", "aes", "fft: 1 with 2"]


@pytest.mark.parametrize("name", ["=1+1", "@a", "'=a", "-x", 'a,"b"'])
def test_a_name_stays_text_in_a_spreadsheet_and_reads_back(export, tmp_path, name):
    [server], _ = export(record(choice(function=name), 0, "a"), form=trace.REGIONS, a=NEVER)
    assert server.function == name
    [row] = csv.DictReader((tmp_path / "trace.csv").read_text().splitlines())
    assert row["function"][0] not in "=+-@"


def test_it_keeps_the_earliest_whole_requests_that_simulate_takes(export):
    records = [boot(n, f"s{n}", gpus(1)) for n in reversed(range(20))]
    records += [boot(1.5, name, gpus(1), id="req-1", servers=2) for name in "ab"]
    servers, remarks = export(*records, limit=3, **{one.decision.server: NEVER for one in records})
    assert [server.start for server in servers] == [0, 1]
    assert "limit of 3 rows" in remarks


def test_the_command_takes_the_lifetimes_from_nova(cli, os_cloud, services, tmp_path):
    ended = {"OS-SRV-USG:terminated_at": "2026-03-02T08:10:00.000000"}
    services.servers += [
        {"id": "deleted", "status": "DELETED", "updated": "2026-03-02T09:00:00Z", **ended},
        {"id": "at once", "status": "DELETED", "updated": "2026-03-02T08:00:20Z"},
        {"id": "shelved", "status": "SHELVED_OFFLOADED", **ended},
    ]
    log = save(
        tmp_path / "decisions.jsonl",
        record(WARM, 500, "shelved"),
        record(choice(function="fft"), 0, "deleted"),
        record(WARM, 5, "deleted", {"is_move": True}),
        record(WARM, 20.5, "at once"),
        record(WARM, 30, "shelved"),
        record(WARM, 40, "archived"),
    )
    result = cli("report", log, "--trace", tmp_path / "trace.csv")
    servers, zero = files.read_trace(str(tmp_path / "trace.csv")), START.timestamp()
    assert [(s.start - zero, s.end - zero, s.function) for s in servers] == [
        (0, 600, "fft"),
        (20.5, 20.5, "gzip"),
        (30, NEVER, "gzip"),
    ]
    assert "Nova no longer knows them: 1." in result.err
    [asked] = [call for call in services.calls if "/servers/detail" in call]
    assert "changes-since=2026-03-02T07%3A00%3A00" in asked
    assert "all_tenants=true" in asked
