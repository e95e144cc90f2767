import math

import pytest

from accel_sched.errors import BadInput
from accel_sched.simulation.gpus import files, workload
from accel_sched.simulation.gpus.workload import GpuServer, Host

FLEET = "vcpus,ram,gpus\n"
TRACE = "start,end,vcpus,ram,gpus\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.csv").write_text(text, "utf-8")
        return str(tmp_path / "file.csv")

    return save


@pytest.mark.parametrize(
    "text",
    [
        f"{FLEET}96,786432,8\n32,131072,0\n",
        "Rack 7\n\nVendor;GPUs;RAM;vCPUs\nx;8,00;786.432;96\n;;;\ny;0;131 072;32",
        f'{FLEET}96.0,"786,432",8\n3.2E+01,128 GiB,0',
        f"host,{FLEET}a,96,786432,8\nb,32,131072,0\nTotal,128,917504,8\n",
    ],
)
def test_however_it_was_saved_a_fleet_has_the_same_hosts(saved, text):
    assert files.read_fleet(saved(text)) == [
        Host("host1", 96, 786432, 8),
        Host("host2", 32, 131072, 0),
    ]


def test_a_rack_or_a_job_that_is_called_sum_is_no_row_of_totals(saved):
    fleet = files.read_fleet(saved(f"rack,{FLEET}sum,8,1,4\nother,8,1,4"))
    trace = saved("name,start,end,vcpus,ram,gpus\nsum,0,1,1,1,1\nother,0,1,1,1,1")
    assert (len(fleet), len(files.read_trace(trace))) == (2, 2)


def test_a_row_of_a_fleet_may_stand_for_several_hosts(saved):
    hosts = files.read_fleet(saved(f"Count,{FLEET}2,8,1,4\n0,8,1,2\n,8,1,1"))
    assert [(host.name, host.gpus) for host in hosts] == [("host1", 4), ("host2", 4), ("host3", 1)]
    with pytest.raises(BadInput, match="limit of 1000 hosts"):
        files.read_fleet(saved(f"count,{FLEET}1000,8,1,4\n1,8,1,2"))


def test_a_trace_is_read_in_order_of_start(saved):
    servers = files.read_trace(saved(f"{TRACE}5,,2,4GB,0\n0.5,9,8,16384,2"))
    assert servers == [GpuServer(0.5, 9, 8, 16384, 2), GpuServer(5, math.inf, 2, 4096, 0)]


@pytest.mark.parametrize(
    "text",
    [
        "vcpus,ram,gpus,model,rack\n8,1,1,A100,R1\n8,1,1+2,A100+T4,\n8,1,1,,\n8,1,0,,2",
        "Model;vCPUs;RAM;GPUs;GPU Model;Rack\nR750;8;1;1;a100;r1\nR750;8;1;1 + 2;a100 + t4\n"
        "R750;8;1;1\nR650;8;1;0;none;2",
    ],
)
def test_a_fleet_may_have_models_and_racks(saved, text):
    assert [(host.gpus, host.models, host.rack) for host in files.read_fleet(saved(text))] == [
        (1, ("A100",), "R1"),
        (3, ("A100", "T4", "T4"), ""),
        (1, ("",), ""),
        (0, (), "2"),
    ]


def test_a_server_may_name_several_models(saved):
    text = "start,end,vcpus,ram,gpus,gpu_spec\n0,,1,1,1,v100|T4\n1,,1,1,1,\n2,,1,1,0,T4"
    assert [server.models for server in files.read_trace(saved(text))] == [("T4", "V100"), (), ()]


@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_is_a_row_with_a_count_or_the_rows_of_one_name(saved, order):
    rows = ["0,5,1,1,1,,job", "0,7,1,1,1,2,", "0,9,1,1,1,1,Job", "1,2,1,1,1,,alone", "1,3,1,1,1"]
    text = "\n".join(["start,end,vcpus,ram,gpus,count,batch", *rows[::order]])
    requests = workload.requests(files.read_trace(saved(text)))
    assert [[server.end for server in one] for one in requests] == [[5, 9], [7, 7], [2], [3]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,1,1,1,1,0,", "line 2: count is '0'"),
        ("0,1,1,1,1,9000,\n0,1,1,1,1,9000,", "line 3: more than the limit of 10000 servers"),
        ("0,1,1,1,1,,a\n1,1,1,1,1,,a", "line 3: the servers of batch 'a' are one request"),
        ("0,1,1,1,1,,a\n0,1,1,1,2,,a", "line 3: .* the same start, size and model"),
    ],
)
def test_a_broken_batch_gives_one_line_with_the_cause(saved, rows, message):
    with pytest.raises(BadInput, match=message):
        files.read_trace(saved(f"start,end,vcpus,ram,gpus,count,batch\n{rows}"))


@pytest.mark.parametrize(
    ("present", "asked", "words"),
    [
        ([None], ["", ""], []),
        ([None], ["A", "A"], []),
        (["A"], [""], []),
        (["A", "B"], ["A", "B"], []),
        ([None], ["A", "B"], ["models (A, B) are pooled"]),
        (["A", "B"], ["A", ""], ["take any of A, B: 1."]),
        (["A"], ["C", "C", "A"], ["No host has C, so its servers are refused: 2."]),
        (["A", ""], ["A"], ["take no server that names one: 1."]),
    ],
)
def test_models_are_never_pooled_or_missed_in_silence(present, asked, words):
    hosts = [Host("", 1, 1, 1, () if model is None else (model,)) for model in present]
    servers = [GpuServer(0, 1, 1, 1, 1, (model,) if model else ()) for model in asked]
    caveats = list(workload.caveats(hosts, servers))
    assert len(caveats) == len(words)
    assert all(some in caveat for some, caveat in zip(words, caveats))


def test_a_generated_server_asks_for_a_model_that_can_hold_it():
    hosts = [Host("", 8, 8192, 8, ("A",) * 8), Host("", 64, 8192, 4, ("B", "B", "B", "C"))]
    servers = workload.generate(hosts)
    assert {server.models for server in servers if server.gpus} == {("A",), ("B",)}
    assert workload.too_large(hosts, servers) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cpus,ram,gpus\n1,1,1", "no header with the columns vcpus,ram,gpus"),
        (FLEET, "no hosts"),
        (f"{FLEET}8,8192,0", "no host has a GPU"),
        (f"{FLEET}8,8192,", "line 2: no gpus"),
        (f"{FLEET}8,8192,0.5", "line 2: gpus is '0.5', and must be a whole number from 0 to 16"),
        (f"{FLEET}8,8192,17", "from 0 to 16"),
        (f"{FLEET}8,8192,-1", "from 0 to 16"),
        (f"{FLEET}0,8192,1", "vcpus is '0'"),
        (f"{FLEET}3.152,8192,1", "vcpus is '3.152'"),
        (f"{FLEET}8,1e99,1", "ram is '1e99'"),
        (f"{FLEET}8,lots,1", "line 2: ram: 'lots' is not a number with a unit"),
        (f"{FLEET}8,64.000,1", "64.000 may be in thousands or have decimals"),
        (f"{FLEET}8,8192,4+2", "line 2: gpus '4.2' does not suit model ''"),
        ("vcpus,ram,gpus,model\n8,8192,4,A|B", "write a host with two models as 4.2"),
        ("vcpus,ram,gpus,model\n8,8192,9+9,A+B", "gpus is '18'"),
        ("vcpus,ram,gpus,rack,Rack\n8,8192,1,a,b", "the header has rack more than once"),
        pytest.param(
            "vcpus,ram,gpus,model" + "".join(f"\n8,1,1,m{n}" for n in range(65)),
            "limit of 64 models",
            id="models",
        ),
        pytest.param(FLEET + "8,8192,1\n" * 1001, "limit of 1000 hosts", id="rows"),
    ],
)
def test_a_broken_fleet_gives_one_line_with_the_cause(saved, text, message):
    with pytest.raises(BadInput, match=f"file.csv: .*{message}"):
        files.read_fleet(saved(text))


@pytest.mark.parametrize("sizes", [[1], [0, 2, 3], [16, 8, 8]])
def test_a_generated_workload_repeats_and_suits_its_fleet(sizes):
    hosts = [Host(f"h{n}", 4 + 8 * gpus, 65536, gpus) for n, gpus in enumerate(sizes)]
    servers = workload.generate(hosts)
    assert servers == workload.generate(hosts) == sorted(servers)
    assert len(servers) > sum(sizes)
    assert workload.too_large(hosts, servers) == 0
