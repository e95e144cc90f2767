"""The commands that read servers in Nova's databases: who has which GPU, and what was asked."""

import csv
import datetime
import json

import pytest
import sqlalchemy as sa
from nova import objects
from nova.db.main import models

from accel_sched.sandbox import WEIGHERS, Provider
from tests.nova.busy_site import BusySite
from tests.sites.gpu_site import PINNED
from tests.sites.machines import DEDICATED_NODE, Machine
from tests.sites.pci import GPU, GPU_VF, NIC, Mode, spread

ALIAS = "pci_passthrough:alias"
EVERY_MODE = pytest.mark.parametrize("mode", list(Mode), ids=lambda mode: mode.value)
BOTH = pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)


@pytest.fixture
def rows(scheduler_cli):
    def run(*arguments):
        result = scheduler_cli(*arguments, "-f", "json")
        assert result.out, result.err
        return json.loads(result.out)

    return run


def site_of(cloud, mode, nova_conf=WEIGHERS, **gpus):
    machines = [Machine(name, spread(GPU, count) + spread(NIC, 2)) for name, count in gpus.items()]
    return BusySite(cloud, mode, machines, nova_conf)


def refused(site, *args, **fields):
    request, chosen = site.send(*args, **fields)
    assert not chosen
    site.bury(request)
    return request.servers[0]


def days_ago(days):
    now = datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None, microsecond=0)
    return now - datetime.timedelta(days=days)


@EVERY_MODE
def test_status_and_allocation_say_who_has_which_gpu(cloud, rows, scheduler_cli, mode):
    site = site_of(cloud, mode, a=4)
    server = site.run_on("a", "gpu:2,nic:1")
    site.update(server, display_name="train")
    taken = sorted(d.address for d in site.computes["a"].devices_of(server) if d.model == GPU)

    listed = rows("status")
    assert [(row["Address"], row["Alias"]) for row in listed] == [
        (device.address, "gpu") for device in spread(GPU, 4)
    ]
    held = [(row["Address"], row["Server"], row["Project"]) for row in listed if row["Used"]]
    assert held == [(address, server, "project") for address in taken]
    assert sorted(row["Address"] for row in rows("allocation", "train")) == taken
    assert f"gpu, server {server}, project project" in scheduler_cli("status").out


def test_each_virtual_function_has_a_row_and_a_claim_counts_before_its_build(cloud, rows):
    site = BusySite(cloud, Mode.PLACEMENT, [Machine("a", spread(GPU_VF, 1, count=4))])
    server = site.run_on("a", "gpu-vf:2")
    site.send("gpu-vf:1")
    listed = rows("status")
    assert sorted((row["State"], row["Server"]) for row in listed) == [
        ("busy", ""),
        *[("busy", server)] * 2,
        ("idle", ""),
    ]
    [own] = rows("allocation", server)
    assert own["Address"].split(", ") == [row["Address"] for row in listed if row["Server"]]


def test_a_lost_gpu_is_shown_until_it_comes_back(cloud, rows, scheduler_cli):
    site, table = site_of(cloud, Mode.TRACKER, a=4), models.PciDevice
    [(node,)] = site.in_cell(sa.select(models.ComputeNode.id))
    row = {"compute_node_id": node, "vendor_id": "10de", "product_id": "20b5", "label": ""}
    row.update(dev_type="type-PCI", status="deleted", deleted_at=days_ago(1))
    for number, address in enumerate(["0000:30:00.0", spread(GPU, 4)[0].address], 100):
        site.in_cell(sa.insert(table).values(**row, address=address, id=number, deleted=number))
    lost = [(row["Address"], row["Capacity"]) for row in rows("status") if row["State"] == "lost"]
    assert lost == [("0000:30:00.0", 0)]
    said = scheduler_cli("status").out
    assert f"lost on {days_ago(1):%Y-%m-%d}" in said and "have left the PCI tracker: 1." in said


@BOTH
def test_fits_leaves_out_the_servers_that_are_on_their_way(cloud, rows, mode):
    site = BusySite(cloud, mode, [Machine("a", spread(GPU, 8), [DEDICATED_NODE] * 2)])
    cloud.add_flavor("f", {ALIAS: "gpu:1", **PINNED}, vcpus=12)
    fits = [rows("capacity")[0]["Fits"]]
    sent = site.send("gpu:3", PINNED, vcpus=22)
    fits.append(rows("capacity")[0]["Fits"])
    site.finish(sent)
    assert [*fits, rows("capacity")[0]["Fits"]] == [4, 2, 2]


@BOTH
def test_explain_answers_for_a_refused_server_as_the_cloud_is_now(cloud, rows, mode):
    site = site_of(cloud, mode, a=4, b=4, small=1)
    first, _ = site.run_on("a", "gpu:2"), site.run_on("b", "gpu:3")
    server = refused(site, "gpu:3")
    assert [(row["Host"], row["Code"]) for row in rows("explain", "--server", server)] == [
        ("a", "devices_in_use"),
        ("b", "devices_in_use"),
        ("small", "no_such_host"),
        ("", "devices_scattered"),
    ]
    site.delete(site.guest(first))
    assert {row["Host"] for row in rows("explain", "--server", server) if row["Rank"]} == {"a"}


def test_explain_asks_about_a_running_server_as_for_a_move(cloud, rows):
    site = site_of(cloud, Mode.TRACKER, a=4, b=4)
    listed = rows("explain", "--server", site.run_on("a", "gpu:1"))
    assert [(row["Host"], row["Rank"], row["Code"]) for row in listed] == [
        ("b", 1, ""),
        ("a", None, "named_host"),
    ]


def test_explain_takes_the_batch_that_a_server_was_refused_with(cloud, rows):
    site = site_of(cloud, Mode.TRACKER, a=4)
    server = refused(site, "gpu:2", count=3, num_instances=3)
    assert rows("explain", "--server", server)[-1]["Reason"].startswith("after 2 of the 3 servers")
    assert rows("explain", "--server", server, "--count=1")[-1]["Rank"] == 1


@BOTH
def test_explain_is_told_the_host_that_nova_does_not_store(cloud, rows, scheduler_cli, mode):
    site = site_of(cloud, mode, a=4, small=1)
    request = site.accept("gpu:2")
    request.spec.requested_destination = objects.Destination(host="small")
    site.answer(request, site.choose(request))
    site.bury(request)
    words = "explain", "--server", *request.servers
    said = scheduler_cli(*words).out
    assert "Nor does it store a --host" in said and "fault says: No valid host" in said
    found = {host: rows(*words, "--host", host)[-1] for host in ("small", "unknown")}
    assert {(row["Verdict"], row["Code"]) for row in found.values()} == {
        ("no valid host", "named_host")
    }
    assert rows(*words, "--host", "a")[0]["Rank"] == 1


def test_explain_counts_the_devices_of_a_servers_ports(cloud, rows):
    site = site_of(cloud, Mode.TRACKER, a=4)
    server = refused(site, "gpu:1", ports=["physnet1"])
    assert rows("explain", "--server", server)[-1]["Code"] == "resources"


def test_a_shelved_server_is_no_longer_forced_onto_its_first_host(cloud, rows):
    site = site_of(cloud, Mode.TRACKER, a=1, b=1)
    server = site.run_on("a", "gpu:1")
    site.delete(site.guest(server))
    site.update(server, host=None, vm_state="shelved_offloaded")
    assert {row["Host"] for row in rows("explain", "--server", server) if row["Rank"]} == {"a", "b"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["f", "--host", "a"], "is for --server"),
        (["--server", "nobody"], "no server is named 'nobody'"),
        (["--server", Provider("x").uuid], "Nova has no request of a server"),
        (["--server", "x", "--availability-zone", "z"], "give no flavor and no flag"),
    ],
)
def test_explain_says_what_is_wrong_with_a_server(cloud, scheduler_cli, arguments, said):
    site_of(cloud, Mode.TRACKER, a=1)
    result = scheduler_cli("explain", *arguments)
    assert (result.status, said in result.err) == (1, True), result.err


@pytest.mark.parametrize(("policy", "fits"), [("anti-affinity", 2), ("affinity", 3)])
def test_a_server_group_is_a_hint(cloud, rows, policy, fits):
    site = site_of(cloud, Mode.TRACKER, a=4, b=4, c=4)
    group = site.server_group(policy)
    site.run_on("a", "gpu:1", group=group)
    [room] = rows("capacity", f"--property={ALIAS}=gpu:1", f"--hint=group={group.uuid}")
    assert (room["Fits"], room["Code"]) == (fits, "server_group")


def test_why_says_where_the_server_is_now(cloud, rows, tmp_path):
    log = tmp_path / "decisions.jsonl"
    site = site_of(cloud, Mode.TRACKER, f"{WEIGHERS}[accel_sched]\ndecision_log = {log}", a=1, b=4)
    moved, failed = site.run_on("a", "gpu:1"), refused(site, "gpu:8")
    site.update(moved, host="b")

    [now] = (row for row in rows("why", moved, log) if row["Role"] == "now")
    assert (now["Host"], now["Verdict"], "not on a" in now["Reason"]) == ("b", "ACTIVE", True)
    cause, *_, now = (row for row in rows("why", failed, log) if row["Role"] != "asked")
    assert (cause["Code"], now["Verdict"]) == ("no_such_host", "ERROR")
    assert "No valid host" in now["Reason"]
    assert "now" not in {row["Role"] for row in rows("why", moved, log, "--offline")}


def test_why_does_not_take_a_refused_move_for_a_done_one(cloud, rows, tmp_path):
    log = tmp_path / "decisions.jsonl"
    site = site_of(cloud, Mode.TRACKER, f"{WEIGHERS}[accel_sched]\ndecision_log = {log}", a=1)
    server = site.run_on("a", "gpu:1")
    assert site.migrate(server) is None
    now = rows("why", server, log)[-1]
    assert (now["Host"], now["Reason"].endswith("this one was refused")) == ("a", True)


def test_why_knows_a_server_that_was_deleted_before_it_had_a_cell(cloud, rows, tmp_path):
    log = tmp_path / "decisions.jsonl"
    site = site_of(cloud, Mode.TRACKER, f"{WEIGHERS}[accel_sched]\ndecision_log = {log}", a=1)
    request, _ = site.send("gpu:2")
    assert "has been deleted" in rows("why", *request.servers, log)[-1]["Reason"]


def test_check_names_the_running_servers_that_could_not_be_evacuated(cloud, rows):
    site = site_of(cloud, Mode.TRACKER, f"{WEIGHERS}[accel_sched]\nshadow = true", a=8)
    stuck = [
        site.run_on("a", "gpu:2", {"others:together:link": strength})
        for strength in ("required", "requird")
    ]
    site.run_on("a", "gpu:2", {"others:together:link": "preferred"})
    site.run_on("a", "", {"others:together:link": "requird"})
    found = rows("check", "--all")
    assert {(row["Level"], row["Code"]) for row in found} == {("warning", "running-server")}
    assert sorted(row["Cause"].split()[1] for row in found) == sorted(stuck)


@BOTH
def test_a_saved_trace_has_the_servers_that_ran_and_those_that_were_refused(
    cloud, scheduler_cli, tmp_path, mode
):
    site = site_of(cloud, mode, a=4)
    old, long_gone, gone = (site.run_on("a", "gpu:1,nic:1" if n else "gpu:2") for n in range(3))
    site.update(old, created_at=days_ago(90))
    site.update(long_gone, created_at=days_ago(90), deleted_at=days_ago(60), deleted=1)
    site.update(gone, created_at=days_ago(40), deleted_at=days_ago(5), deleted=2)
    site.update(refused(site, "gpu:3"), created_at=days_ago(2))
    site.finish(site.send("", count=2))

    files = {name: tmp_path / f"{name}.csv" for name in ("fleet", "trace")}
    result = scheduler_cli("simulate", *(f"--save-{name}={path}" for name, path in files.items()))
    assert "asked for since: 3, of which the cloud refused 1." in result.out, result.err
    fleet, trace = (list(csv.DictReader(path.read_text().splitlines())) for path in files.values())
    model = fleet[0]["model"]
    assert [(row["gpus"], row["model"], row["batch"]) for row in trace] == [
        ("2", model, ""),
        ("1", model, ""),
        ("3", model, ""),
        *[("0", "", "1")] * 2,
    ]
    assert [row["end"][:10] for row in trace[:2]] == ["", f"{days_ago(5):%Y-%m-%d}"]
