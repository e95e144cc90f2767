import json
import re
import uuid

import pytest

from accel_sched.model.decision import Choice, Removal
from accel_sched.records.record import Place
from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, fpga_host, host, region
from tests.decisions import choice, record, recording_to, save
from tests.flavors import SMALL, function_id, wanting
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import Machine
from tests.sites.pci import GPU, NIC, Mode, spread

GZIP = function_id("gzip")
SERVER = str(uuid.UUID(int=0xABC))


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions.jsonl"


@pytest.fixture
def fleet(cloud, os_cloud, log):
    fixed = host("fixed", region("fixed.r0", "aes", programmable=False), **SMALL)
    cloud.reset(fpga_host("warm", "gzip", **SMALL), fpga_host("blank", None), fixed)
    cloud.restart(WEIGHERS + recording_to(log))


def said(result):
    """The lines below the flavor's, without the weights and the server's present state."""
    assert result.status == 0, result.err
    lines = (line for line in result.out.splitlines()[3:] if not line.startswith("  now "))
    return [" ".join(re.sub(r", weight [^)]*", "", line).split()) for line in lines]


def test_the_choice_the_runners_up_and_the_refusals_come_with_names(fleet, cloud, cli, log):
    server = cloud.boot(wanting("gzip"))
    asked, chosen, runner_up, refused = said(cli("why", server.uuid, log))
    assert asked == f"asked group 1: 1 CUSTOM_ACCELERATOR_FPGA with {GZIP}"
    assert chosen == f"chosen warm (warm): group 1 on warm.r0: warm, holds {GZIP}"
    assert runner_up == f"runner-up blank (blank): group 1 on blank.r0: blank, for {GZIP}"
    assert re.fullmatch(rf"refused nothing would load {GZIP} .* \(hosts: 1\)", refused)


def test_no_valid_host_has_its_cause(fleet, cloud, cli, log):
    cloud.boot_many(2, wanting("gzip"))
    spec = cloud.request_spec(wanting("gzip"))
    with pytest.raises(NoValidHost):
        cloud.schedule(spec)
    _, cause, refused = said(cli("why", spec.instance_uuid, log))
    assert re.fullmatch(r"no valid host 1 FPGA slot is free on hosts where .* \[function\]", cause)
    assert refused.startswith("refused nothing would load")


@pytest.mark.parametrize("shadow", [False, True], ids=["steering", "shadow"])
def test_it_names_the_filter_that_removed_the_last_hosts(cloud, cli, log, shadow):
    sizes = {"small1": 2, "small2": 2, "split": 8}
    machines = [Machine(name, spread(GPU, count)) for name, count in sizes.items()]
    nova_conf = WEIGHERS + recording_to(log, f"shadow = {shadow}")
    site = GpuSite(cloud, Mode.TRACKER, machines, nova_conf)
    spec = site.request_spec("gpu:8", {"hw:numa_nodes": "1"})
    with pytest.raises(NoValidHost):
        site.schedule(spec)
    assert said(cli("why", spec.instance_uuid, log, "--offline"))[:4] == [
        f"asked PCI alias: 8 {GPU.resource_class}",
        "no valid host no host with 8 GPUs has NUMA nodes that could hold the server, even when "
        "idle [no_such_host]",
        "filtered PciPassthroughFilter removed 2 hosts",
        "filtered NUMATopologyFilter removed 1 host",
    ]


@pytest.mark.parametrize("mode", [Mode.PLACEMENT, Mode.TRACKER])
def test_a_dead_host_is_not_whole_and_has_what_a_batch_lacked(cloud, cli, log, mode):
    machines = [Machine(name, spread(GPU, 2)) for name in ("used", "dead")]
    site = GpuSite(cloud, mode, machines, WEIGHERS + recording_to(log))
    site.occupy("used", spread(GPU, 2)[0])
    cloud.force_down("dead")
    whole, batch = site.request_spec("gpu:2"), site.request_spec("gpu:1")
    for spec, count in (whole, 1), (batch, 2):
        with pytest.raises(NoValidHost):
            site.schedule(spec, count)
    first, second, _ = map(json.loads, log.read_text().splitlines())
    assert [one["hosts"] for one in first["request"]["whole_hosts"]] == [0]
    assert said(cli("why", second["server"], log, "--offline"))[1] == (
        "no valid host after 1 of the 2 servers, 2 GPUs are free on hosts that are down "
        "[hosts_down]"
    )


@pytest.mark.parametrize(
    ("cause", "lost_claims", "words"),
    [
        ("too-few", 0, "ComputeFilter removed the last hosts partway through a batch"),
        ("too-few", 1, "not all of the request's servers fit"),
        ("claims-lost", 2, "every claim failed"),
    ],
)
def test_no_filter_is_blamed_if_a_host_passed_them_all(cli, log, cause, lost_claims, words):
    filters = (Removal("ComputeFilter", 1),)
    save(log, record(server=SERVER, cause=cause, filters=filters, lost_claims=lost_claims))
    assert said(cli("why", SERVER, log))[0] == f"no valid host {words}"


@pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)
def test_a_refused_server_shows_the_nic_that_it_asked_for(cloud, cli, log, mode):
    site = GpuSite(cloud, mode, [Machine("a", spread(GPU, 8))], WEIGHERS + recording_to(log))
    spec = site.request_spec("gpu:1,nic:1")
    with pytest.raises(NoValidHost):
        site.schedule(spec)
    out = cli("why", spec.instance_uuid, log, "--offline").out
    assert all(f"PCI alias: 1 {model.resource_class}" in out for model in (GPU, NIC))


def test_it_says_where_the_host_stands(cli, log):
    location = Place("rack", "r1"), Place("row", None), Place("spine", "s1")
    save(log, record(Choice("node1", "free"), server=SERVER, location=location))
    assert said(cli("why", SERVER, log))[1] == "location rack r1, spine s1"


def test_shadow_mode_shows_both_choices(fleet, cloud, cli, log):
    cloud.restart(WEIGHERS + recording_to(log, "shadow = true"))
    _, novas, ours, *_ = said(cli("why", cloud.boot(wanting("gzip")).uuid, log))
    assert novas.startswith("Nova chose blank (blank): group 1 on blank.r0")
    assert ours.startswith("ours, better warm (warm): group 1 on warm.r0")


def test_a_request_id_gives_each_server_of_the_batch(fleet, cloud, cli, log):
    servers = cloud.boot_many(2, wanting("gzip"))
    rows = json.loads(cli("why", cloud.context.request_id, log, "-f", "json").out)
    chosen = [(row["Server"], row["Host"]) for row in rows if row["Role"] == "chosen"]
    assert chosen == [(server.uuid, server.host) for server in servers]


def test_a_name_is_looked_up_in_nova(fleet, cloud, cli, log, services):
    services.add_server("web", cloud.boot(wanting("gzip")).uuid)
    assert said(cli("why", "web", log))[1].startswith("chosen warm")
    assert "no server is named 'db'" in cli("why", "db", log).err
    assert "as a name it needs Nova" in cli("why", "web", log, "--offline").err


def test_with_no_cloud_it_says_that_it_shows_uuids(fleet, cloud, cli, log, monkeypatch):
    server = cloud.boot(wanting("gzip"))
    monkeypatch.delenv("OS_CLOUD")
    (log.parent / "clouds.yaml").write_text("clouds: {}")
    lines = said(cli("why", server.uuid, log))
    assert f"on {Provider('warm.r0').uuid}: warm" in lines[1]
    assert lines[-1].startswith("Providers are shown by uuid")


@pytest.mark.parametrize("typed", [SERVER, SERVER.upper(), SERVER.replace("-", ""), f" {SERVER} "])
def test_a_servers_moves_come_in_order_and_once_from_any_files(cli, tmp_path, typed):
    boot = record(Choice("node1", "free"), server=SERVER, request={"id": "req-1"})
    moving = {"id": "req-2", "global_id": "req-0", "is_move": True}
    move = record(Choice("node2", "free", weight=2.5), 90, SERVER, moving, lost_claims=1)
    other = record(choice(host=SERVER))
    files = save(tmp_path / "log", move, other), save(tmp_path / "log.1", boot, move)
    assert cli("why", typed, *files).out.splitlines() == [
        f"Server {SERVER}, 2026-03-02 08:00:00 UTC",
        "  request        req-1, project project, took 0.05 s",
        "  flavor         f (vCPUs: 1, MiB: 2048)",
        "  chosen         node1 (free): the server asks for no accelerator",
        "",
        f"Server {SERVER}, 2026-03-02 08:01:30 UTC",
        "  request        req-2, for req-0, a move, project project, took 0.05 s",
        "  flavor         f (vCPUs: 1, MiB: 2048)",
        "  chosen         node2 (free, weight 2.5): the server asks for no accelerator",
        "  lost claims    1",
    ]


def test_a_global_request_id_finds_its_records(cli, log):
    save(log, record(server="ours", request={"global_id": f"req-{SERVER}"}), record())
    assert re.findall("Server (.*),", cli("why", f"req-{SERVER}", log).out) == ["ours"]


def test_no_record_is_an_error_that_says_where_to_look(cli, log):
    result = cli("why", SERVER, save(log, record(choice())))
    assert (result.status, result.out) == (1, "")
    assert "every scheduler host" in result.err


@pytest.mark.parametrize("output", ["text", "table"])
def test_text_stays_text(cli, log, output):
    text = "a\x1b[2J\nchosen"
    save(log, record(choice(host=text), 0, SERVER, {"flavor": text}, problems=(text,)))
    out = cli("why", SERVER, log, "--offline", "-f", output).out
    assert r"a\x1b[2J\nchosen" in out
    assert "\x1b" not in out
