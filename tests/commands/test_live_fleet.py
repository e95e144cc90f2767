import contextlib
import csv
import json
import sqlite3
import subprocess
import sys

import pytest

from accel_sched import sandbox
from accel_sched.sandbox import Provider, gpus, host
from accel_sched.simulation.gpus import files
from tests.decisions import recording_to
from tests.sites import pci
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import Machine

GPU, OTHER_GPU = pci.GPU.resource_class, pci.OTHER_GPU.resource_class
RACKS = "[accel_sched]\ntopology_keys = rack\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fleet.csv"


@pytest.fixture
def cell(cloud):
    file = cloud._databases.cell_url.removeprefix("sqlite:///")
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database:
        yield database


def saved(path, *columns):
    rows = csv.DictReader(path.read_text().splitlines())
    return {row["host"]: tuple(row[name] for name in columns) for row in rows}


def test_with_the_apis_it_has_what_placement_has_and_says_what_it_lacks(
    cloud, os_cloud, services, cli, path
):
    def card(name, resources, *traits):
        return Provider(name, resources, list(traits))

    overcommitted = gpus.gpu_host("=a", 2, link_size=1, vcpus=10, ram=4096)
    overcommitted.limits = {"VCPU": {"allocation_ratio": 4}, "MEMORY_MB": {"reserved": 96}}
    overcommitted.children += [card("t4", {"PGPU": 1}, "CUSTOM_T4"), card("nic", {"CUSTOM_NIC": 1})]
    down = gpus.gpu_host("down", 1)
    cloud.reset(
        overcommitted,
        host("cyborg", card("a10", {"PGPU": 1}, "CUSTOM_A10"), vcpus=8, ram=1024),
        host("full", vcpus=2, ram=512),
        host("sliced", card("v1", {"VGPU": 4}), vcpus=8, ram=1024),
        host("finely sliced", card("v2", {"VGPU": 32}), vcpus=8, ram=1024),
        sandbox.fpga_host("fpga", "aes", None, vcpus=8, ram=1024),
        Provider("no CPUs", {"DISK_GB": 100, "MEMORY_MB": 1}),
        down,
    )
    cloud.occupy("full", {"VCPU": 2, "MEMORY_MB": 512})
    cloud.occupy("=a.gpu0", {GPU: 1})
    services.hypervisors[down.uuid] = {"state": "down"}
    cloud.placement.requests()
    result = cli("simulate", "--save-fleet", path, "-f", "json")
    assert saved(path, "vcpus", "ram", "gpus", "model") == {
        "'=a": ("40", "4000", "2+1", f"{GPU}+PGPU"),
        "cyborg": ("8", "1024", "1", "PGPU"),
        "sliced": ("8", "1024", "4", "VGPU"),
        "finely sliced": ("8", "1024", "0", ""),
        "fpga": ("8", "1024", "0", ""),
        "full": ("2", "512", "0", ""),
    }
    assert files.read_fleet(str(path))[0].models == (GPU, GPU, "PGPU")
    assert json.loads(result.out)[1] == {"Model": "PGPU", "Hosts": 2, "GPUs": 2}
    for words in (
        "only Nova's PCI tracker has are left out",
        "down or disabled: down.",
        "count as a whole GPU: sliced.",
        "limit of 16: finely sliced.",
        "All of PGPU is one model, although only some of it has CUSTOM_A10, CUSTOM_T4.",
        "use --regions 2 --slots 1.",
    ):
        assert words in result.err
    assert "LINK_GROUP" not in result.err
    assert {request.split()[0] for request in cloud.placement.requests()} == {"GET"}


def test_a_cloud_without_gpus_gets_no_file(cloud, os_cloud, cli, path):
    cloud.reset(sandbox.fpga_host("a", None, None, None))
    result = cli("simulate", "--save-fleet", path)
    assert "--regions 3" in result.out
    assert "was not written" in result.out
    assert not path.exists()


def test_the_trackers_taken_gpus_count_and_the_cloud_is_only_read(cloud, cell, path):
    devices = [*pci.spread(pci.GPU, 3), *pci.spread(pci.NIC, 1)]
    half, full, unlisted = (Machine(name, devices) for name in ("half", "full", "unlisted"))
    moved = Machine("moved", devices, report_in_placement=True, location={"rack": "r1"})
    site = GpuSite(cloud, pci.Mode.TRACKER, [half, full, unlisted, moved], RACKS)
    for machine, taken in (half, 1), (full, 3), (unlisted, 1):
        site.occupy(machine.name, *devices[:taken])
    for machine in half, full, moved:
        site.computes[machine.name].list_devices(cloud.context)
    before = list(cell.iterdump())
    cloud.placement.requests()
    program = "import sys; from accel_sched.commands.main import main; sys.exit(main())"
    arguments = "--config-file", cloud.config_file, "simulate", "--save-fleet", path
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    assert saved(path, "gpus", "model", "rack") == {
        "half": ("3", GPU, ""),
        "full": ("3", GPU, ""),
        "unlisted": ("2", GPU, ""),
        "moved": ("3", GPU, "r1"),
    }
    assert "only their free ones are known: unlisted." in result.stdout
    assert {request.split()[0] for request in cloud.placement.requests()} == {"GET"}
    assert list(cell.iterdump()) == before


def test_a_clouds_own_fleet_and_trace_replay_as_they_ran(
    cloud, os_cloud, services, cli, path, monkeypatch
):
    log, trace, conf = (path.with_name(name) for name in ("log", "trace.csv", "site.conf"))
    conf.write_text(RACKS)
    devices = [*pci.spread(pci.GPU, 2), *pci.spread(pci.NIC, 1)]
    machines = [Machine(f"a{n}", devices, location={"rack": f"r{n % 2}"}) for n in range(3)]
    machines.append(Machine("b", pci.spread(pci.OTHER_GPU, 2), location={"rack": "r1"}))
    site = GpuSite(
        cloud, pci.Mode.PLACEMENT, machines, sandbox.WEIGHERS + RACKS + recording_to(log)
    )
    for one in machines:
        services.add_aggregate(one.name, dict(one.location), Provider(one.name))
    guests = [*site.boot_many(2, "gpu:2,nic:1"), site.boot()]
    with pytest.raises(sandbox.NoValidHost):
        site.boot_many(2, "gpu:2")
    guests.append(site.boot("other-gpu:1"))
    services.servers += [{"id": guest.uuid, "status": "ACTIVE"} for guest in guests]
    assert cli("report", log, "--gpu-trace", trace).status == 0
    assert cli("--config-file", conf, "simulate", "--save-fleet", path).status == 0
    assert [(one.gpus, one.models, one.batch) for one in files.read_trace(str(trace))] == [
        *[(2, (GPU,), 1)] * 2,
        (0, (), 0),
        *[(2, (GPU,), 3)] * 2,
        (1, (OTHER_GPU,), 0),
    ]
    # A process has one sandbox, and the tests' is running.
    monkeypatch.setattr(sandbox, "Sandbox", lambda: contextlib.nullcontext(cloud))
    plugin = json.loads(cli("simulate", "--fleet", path, "--trace", trace, "-f", "json").out)[2]
    assert [plugin[name] for name in ("Placed", "Refused GPUs", "In One Rack")] == [4, 4, 1]


@pytest.mark.parametrize(("policy", "expected"), [("dedicated", "48"), ("shared", "64")])
def test_a_host_with_both_kinds_of_cpu_is_saved_with_the_kind_that_its_gpus_need(
    cloud, os_cloud, services, cli, path, policy, expected
):
    card = Provider("card", {"PGPU": 1})
    cloud.reset(host("both", card, vcpus=64, inventory={"PCPU": 48}))
    services.add_flavor("gpu", {"resources:PGPU": "1", "hw:cpu_policy": policy}, vcpus=8)
    result = cli("simulate", "--save-fleet", path)
    assert saved(path, "vcpus") == {"both": (expected,)}
    assert f"saved with only their {policy} ones: both." in result.out
