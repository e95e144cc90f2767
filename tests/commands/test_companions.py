"""The commands agree with the scheduler that NICs, disks and leases are no accelerators."""

import json

import pytest

from accel_sched.sandbox import WEIGHERS, Provider, host
from tests.commands.companions import CLASSES, DISK, LEASE, NIC, companions
from tests.decisions import load, recording_to

pytestmark = pytest.mark.usefixtures("os_cloud")

NO_GPU = {f"resources{n}:{name}": "1" for n, name in enumerate(CLASSES, 1)}
NO_GPU["group_policy"] = "none"
WITH_GPU = {**NO_GPU, "resources9:PGPU": "1"}


@pytest.fixture(autouse=True)
def log(cloud, tmp_path):
    cloud.restart(WEIGHERS + recording_to(tmp_path / "log"))
    cloud.reset(host("a", Provider("a.gpu", {"PGPU": 1}), *companions("a")))
    return tmp_path / "log"


@pytest.fixture
def rows(cli):
    return lambda *arguments: json.loads(cli(*arguments, "-f", "json").out)


def test_status_shows_only_the_gpu(rows, services):
    services.add_flavor("gpu", WITH_GPU)
    assert [row["Provider"] for row in rows("status")] == ["a.gpu"]
    [total] = rows("status", "--devices")
    assert (total["Resource Class"], total["Free"], total["Stranded"]) == ("PGPU", 1, 0)


def test_explain_allocation_and_the_record_show_only_the_gpu(cloud, rows, log):
    first = rows("explain", *(f"--property={key}={value}" for key, value in WITH_GPU.items()))[0]
    assert first["Devices"] == "a.gpu"
    server = cloud.boot(WITH_GPU)
    [held] = rows("allocation", server.uuid)
    assert (held["Card"], held["Resources"]) == ("a.gpu", "PGPU=1")
    [record], _ = load(log)
    assert [device.provider for device in record.decision.choice.devices] == [
        Provider("a.gpu").uuid
    ]


def test_report_counts_them_neither_as_accelerators_nor_as_gpus(cloud, rows, log, services):
    for specs in NO_GPU, WITH_GPU:
        services.servers.append({"id": cloud.boot(specs).uuid, "status": "ACTIVE"})
    trace = log.with_suffix(".csv")
    summary = rows("report", log, "--gpu-trace", trace)
    assert (summary["placed"], summary["accelerated"]) == (2, 1)
    assert [line.split(",")[4] for line in trace.read_text().splitlines()] == ["gpus", "0", "1"]


def test_check_still_says_that_a_nic_needs_an_alias(rows):
    [found] = rows("check", f"--property=resources1:{NIC}=1")
    assert (found["Level"], found["Code"]) == ("error", "no-device")


@pytest.mark.parametrize(("provider", "name"), [("a.disk", DISK), ("a.lease", LEASE)])
def test_check_judges_a_companion_as_if_it_were_free(cloud, rows, provider, name):
    assert rows("check", f"--property=resources1:{name}=1") == []
    cloud.occupy(provider, {name: 2})
    assert rows("check", f"--property=resources1:{name}=1") == []
