import math

import pytest

from accel_sched.errors import BadInput
from accel_sched.simulation.gpus import files, workload
from accel_sched.simulation.gpus.workload import Host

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
        "Rack 7\n\nModel;GPUs;RAM;vCPUs\nx;8,00;786.432;96\n;;;\ny;0;131 072;32",
        f'{FLEET}96.0,"786,432",8\n3.2E+01,128 GiB,0',
    ],
)
def test_however_it_was_saved_a_fleet_has_the_same_hosts(saved, text):
    assert files.read_fleet(saved(text)) == [
        Host("host1", 96, 786432, 8),
        Host("host2", 32, 131072, 0),
    ]


def test_a_trace_is_read_in_order_of_start(saved):
    servers = files.read_trace(saved(f"{TRACE}5,,2,4GB,0\n0.5,9,8,16384,2"))
    assert servers == [(0.5, 9, 8, 16384, 2), (5, math.inf, 2, 4096, 0)]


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
