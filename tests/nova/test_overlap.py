"""Servers that are on their way to a host: who counts, as what, and what reading them costs."""

import contextvars
import itertools
import uuid

import nova.conf
import pytest
import sqlalchemy as sa
from nova import objects
from nova.db.main import models
from nova.pci import stats, whitelist
from nova.scheduler.client import report
from oslo_db import exception as db_exception
from oslo_utils import timeutils
from sqlalchemy import exc as sql_exception

from accel_sched.engine import verification
from accel_sched.errors import HttpError, ServiceError
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.nova import rows
from accel_sched.nova.projection import Arrival, Hardware
from accel_sched.sandbox import STOCK, WEIGHERS
from tests.flavors import our_log
from tests.nova.busy_site import BusySite
from tests.sites.compute import ClaimFailed
from tests.sites.gpu_site import PINNED
from tests.sites.machines import GIB, Machine, Node
from tests.sites.pci import GPU, OTHER_GPU, PORT_VF, Device, Mode, spread

GPUS = spread(GPU, 4)
EIGHT_CPUS = Node(shared_cpus=0, dedicated_cpus=8)
SAVES = ["none", "host", "node", "devices"]
TUNED = "[filter_scheduler]\npci_weight_multiplier = 100\n"

every_mode = pytest.mark.parametrize("mode", Mode, ids=lambda mode: mode.value)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Nothing happens during a pause here, so it is only counted."""
    made = []
    monkeypatch.setattr(verification, "pause", made.append)
    return made


@pytest.fixture
def fleet(cloud):
    """Each host has four GPUs, of which so many are free."""

    def build(mode=Mode.TRACKER, nova_conf=WEIGHERS, reserved=0, **free):
        machines = [Machine(name, GPUS, reserved_host_memory_mb=reserved) for name in free]
        site = BusySite(cloud, mode, machines)
        for host, gpus in free.items():
            if gpus < len(GPUS):
                site.run_on(host, f"gpu:{len(GPUS) - gpus}", vcpus=4, ram=16 * GIB)
        site.restart(nova_conf)
        return site

    return build


@pytest.fixture
def before_claim(monkeypatch):
    """Run something after a request's last reading, and before its first claim."""

    def arrange(racer):
        claim = report.SchedulerReportClient.claim_resources

        def claim_too_late(*args, **kwargs):
            monkeypatch.setattr(report.SchedulerReportClient, "claim_resources", claim)
            results.append(contextvars.Context().run(racer))  # It is no part of our request.
            return claim(*args, **kwargs)

        results = []
        monkeypatch.setattr(report.SchedulerReportClient, "claim_resources", claim_too_late)
        return results

    return arrange


def host_of(sent):
    _, chosen = sent
    return chosen[0].host if chosen else None


def save_until(site, sent, last):
    request, [server] = sent
    steps = site.build_in_steps(request, server)
    while last != "none" and next(steps) != last:
        pass
    return steps


def calls(site, *args, **fields):
    request = site.accept(*args, **fields)
    site.cloud.placement.requests()
    chosen = site.choose(request)
    made = site.cloud.placement.requests()
    site.answer(request, chosen)
    return made


def reads(made):
    return sum(call.startswith("GET /resource_providers/") for call in made)


@every_mode
def test_a_burst_fills_the_holes_before_their_hosts_report(fleet, mode):
    site = fleet(mode, a=1, b=2, whole=4)
    sent = [site.send("gpu:1") for _ in range(4)]
    assert site.finish(*sent) == ["a", "b", "b", "whole"]


def test_tuned_nova_overfills_a_host_in_that_burst(fleet):
    site = fleet(nova_conf=TUNED, a=1, b=2, whole=4)
    with pytest.raises(ClaimFailed):
        site.finish(*[site.send("gpu:1") for _ in range(4)])


@pytest.mark.parametrize("reserved", [0, 64 * GIB])
def test_a_whole_host_that_a_server_is_heading_for_is_filled_next(fleet, reserved):
    site = fleet(reserved=reserved, **dict.fromkeys("abcdef", 4))
    first = site.send("gpu:1", force_hosts=["d"])
    assert site.finish(first, *[site.send("gpu:1") for _ in range(3)]) == ["d"] * 4


@pytest.mark.parametrize("last_save", SAVES)
def test_a_server_counts_once_at_each_step_of_its_hosts_claim(fleet, last_save):
    site = fleet(a=2, whole=4)
    save_until(site, site.send("gpu:1"), last_save)
    assert [host_of(site.send("gpu:1")) for _ in range(2)] == ["a", "whole"]


@pytest.mark.parametrize("last_save", SAVES)
def test_an_evacuation_counts_once_at_each_step(fleet, last_save):
    site = fleet(a=2, dead=4, whole=4)
    request = site.accept_evacuation(site.run_on("dead", "gpu:1"), "dead")
    site.cloud.force_down("dead")
    save_until(site, (request, site.choose(request)), last_save)
    assert [host_of(site.send("gpu:1")) for _ in range(2)] == ["a", "whole"]


@pytest.mark.parametrize("last_save", SAVES)
@pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)
@pytest.mark.parametrize("aliases", ["", "gpu:1"])
def test_a_pinned_server_takes_its_node_once_at_each_step(cloud, mode, aliases, last_save):
    site = BusySite(cloud, mode, [Machine("a", GPUS, [EIGHT_CPUS] * 2)])
    save_until(site, site.send(aliases, PINNED, vcpus=5), last_save)
    assert [host_of(site.send("gpu:1", PINNED, vcpus=5)) for _ in range(2)] == ["a", None]


def test_a_server_counts_as_what_it_asked_for(cloud):
    site = BusySite(cloud, Mode.TRACKER, [Machine("a", GPUS + spread(OTHER_GPU, 1))])
    sent = [site.send("gpu:3", ram=GIB), site.send(ram=200 * GIB), site.send("other-gpu:1")]
    assert [host_of(site.send(aliases)) for aliases in ("gpu:2", "other-gpu:1")] == [None, None]
    assert site.finish(*sent, site.send("gpu:1", ram=64 * GIB)) == ["a"] * 4


@every_mode
def test_a_port_that_is_on_its_way_counts_too(cloud, mode):
    site = BusySite(cloud, mode, [Machine("a", GPUS + spread(PORT_VF, 1))])
    site.send(ports=["physnet1"])
    assert host_of(site.send("gpu:1", ports=["physnet1"])) is None


def delete(site, server):
    site.update(server, deleted=1)


def fail(site, server):
    site.update(server, vm_state="error")


def shelve(site, server):
    site.update(server, vm_state="shelved_offloaded")


def run_elsewhere(site, server):
    site.update(server, vm_state="active", host="whole", node="whole")


@pytest.mark.parametrize("ending", [delete, fail, shelve, run_elsewhere])
def test_an_allocation_that_a_server_left_behind_is_on_no_way(fleet, ending):
    site = fleet(a=1, whole=4)
    _, [server] = site.send("gpu:1")
    ending(site, server.uuid)
    assert (server.host, host_of(site.send("gpu:1"))) == ("a", "a")


def test_nor_is_that_of_a_server_that_ended_before_it_had_a_cell(fleet):
    site = fleet(a=1, whole=4)
    request = site.accept("gpu:1")
    site.choose(request)
    site.answer(request, [])
    assert host_of(site.send("gpu:1")) == "a"


def test_an_allocation_of_no_server_costs_a_worker_one_call(fleet):
    site = fleet(a=2, leaky=3)
    site.cloud.occupy("leaky", {"VCPU": 1, "MEMORY_MB": 512})
    assert [reads(calls(site, "gpu:1")) for _ in range(2)] == [3, 2]
    assert site.finish(site.send("gpu:3")) == ["leaky"]


def test_devices_that_a_live_migration_took_without_saving_the_node_are_not_free(fleet):
    site = fleet(a=1, whole=4)
    _, [server] = site.send("gpu:1")
    site.claim(server)
    site.computes["a"].list_devices(site.cloud.context)
    site.update(server.uuid, vm_state="active", host="a", node="a")
    assert (site.free_gpus("a"), host_of(site.send("gpu:1"))) == (1, "whole")


@pytest.mark.parametrize("scheduler_has_alias", [True, False])
@pytest.mark.parametrize(("source", "claiming"), [("a", None), ("a", "a"), ("old", None)])
def test_a_resize_counts_as_its_new_flavor(fleet, source, claiming, scheduler_has_alias):
    """The stored request keeps the old flavor until the conductor has the scheduler's answer."""
    site = fleet(a=4, old=4)
    server, move = site.run_on(source, "gpu:1"), str(uuid.uuid4())
    site.cloud.force_down("old")
    site.cloud.add_flavor("larger", {"pci_passthrough:alias": "gpu:3"})
    flavor = objects.Flavor.get_by_name(site.cloud.context, "larger")
    row = {"uuid": move, "instance_uuid": server, "new_instance_type_id": flavor.id}
    progress = {"status": "pre-migrating", "dest_compute": claiming}
    site.in_cell(sa.insert(models.Migration).values(**row, **progress))
    site.update(server, task_state="resize_prep")
    site.cloud.scheduler.placement_client.move_allocations(site.cloud.context, server, move)
    site.cloud.schedule_servers(site.request_spec("gpu:3"), [server])
    requests = [site.accept("gpu:1") for _ in range(2)]
    if not scheduler_has_alias:
        site.cloud.restart(WEIGHERS)
    assert [len(site.choose(request)) for request in requests] == [source == "old", 0]


@pytest.mark.parametrize("racer_conf", [WEIGHERS, STOCK], ids=["another worker", "stock Nova"])
def test_a_claim_is_given_back_to_a_racer_that_came_first(fleet, before_claim, racer_conf):
    site = fleet(a=1, b=2, whole=4)
    ours = site.cloud.scheduler

    def race():
        site.restart(racer_conf)
        sent = site.send("gpu:1", force_hosts=["a"] if racer_conf is STOCK else None)
        site.cloud.scheduler = ours
        return sent

    raced = before_claim(race)
    sent = site.send("gpu:1")
    assert site.finish(sent, *raced) == ["b", "a"]
    assert sent[0].servers[0] not in site.consumers("a")


def test_an_evacuation_that_gives_way_keeps_its_old_host(fleet, before_claim):
    site = fleet(a=1, b=2, dead=4)
    server = site.run_on("dead", "gpu:1")
    site.cloud.force_down("dead")
    before_claim(lambda: site.send("gpu:1"))
    site.choose(site.accept_evacuation(server, "dead"))
    assert [host for host in site.computes if server in site.consumers(host)] == ["b", "dead"]


@pytest.mark.parametrize(("conflicts", "held"), [(3, ["b", "dead"]), (1000, ["a", "dead"])])
def test_a_release_is_retried_and_no_restart_adds_to_it(
    fleet, before_claim, monkeypatch, conflicts, held
):
    def call(client, method, *args, real=RegionPlacement._call, **kwargs):
        if method == "PUT" and next(writes) < conflicts:
            raise HttpError("placement answered 409", 409, None)
        return real(client, method, *args, **kwargs)

    site, writes = fleet(a=1, b=2 * (conflicts < 1000), dead=4), itertools.count()
    server = site.run_on("dead", "gpu:1")
    site.cloud.force_down("dead")
    before_claim(lambda: site.send("gpu:1"))
    monkeypatch.setattr(RegionPlacement, "_call", call)
    monkeypatch.setattr("accel_sched.clients.placement._PAUSE", 0)
    site.cloud.placement.requests()
    site.choose(site.accept_evacuation(server, "dead"))
    questions = [call for call in site.cloud.placement.requests() if "candidates" in call]
    assert [host for host in site.computes if server in site.consumers(host)] == held
    assert len(questions) == 2  # One is the racer's.


def test_a_server_whose_conductor_has_died_holds_no_gpu(fleet, monkeypatch):
    site = fleet(a=1, b=2)
    site.choose(site.accept("gpu:1"))
    monkeypatch.setattr(rows, "_oldest_wait", timeutils.utcnow)
    assert host_of(site.send("gpu:1")) == "a"


@pytest.mark.parametrize(("first", "then"), [("type-PF", "type-VF"), ("type-VF", "type-PF")])
def test_a_card_goes_whole_or_as_virtual_functions(first, then):
    def asking(kind):
        request = objects.InstancePCIRequest(count=1, alias_name="gpu", spec=[{"dev_type": kind}])
        return Arrival("server", None, [request])

    tracker = stats.PciDeviceStats(None, dev_filter=whitelist.Whitelist())
    card = {"address": "0000:41:00.0", "numa_node": 0}
    tracker.pools = [{**card, "dev_type": "type-PF", "count": 1}]
    tracker.pools += [{**card, "dev_type": "type-VF", "count": 4}]
    assert Hardware(None, tracker).with_server(asking(then))
    assert not Hardware(None, tracker).with_server(asking(first)).with_server(asking(then))


def test_a_batch_shares_its_hosts_with_a_racer(fleet, before_claim):
    site = fleet(a=3, b=4)
    raced = before_claim(lambda: site.send("gpu:2", force_hosts=["a"]))
    assert site.finish(site.send("gpu:1", count=5), *raced) == list("abbbba")


@pytest.mark.parametrize("other_hosts", [["b"], []])
def test_a_server_takes_a_node_that_another_may_need_only_as_a_last_resort(cloud, other_hosts):
    """Built first, the second server would take the roomier node, which alone holds the first."""
    gpus = [Device(GPU, 1, node=0), Device(GPU, 2, node=0), Device(GPU, 3, node=1)]
    machines = [Machine(name, gpus, [EIGHT_CPUS] * 2) for name in ("a", *other_hosts)]
    site = BusySite(cloud, Mode.TRACKER, machines)
    first = site.send("gpu:2", PINNED, vcpus=4, force_hosts=["a"])
    second = site.send("gpu:1", PINNED, vcpus=4)
    assert site.finish(first, second) == ["a", *(other_hosts or ["a"])]


def test_a_server_that_is_bound_to_fail_keeps_nobody_out(fleet):
    site = fleet(a=1)
    site.send("gpu:3", force_hosts=["a"])
    assert host_of(site.send("gpu:1")) == "a"


def test_a_forced_host_is_taken_as_in_stock_nova(fleet):
    site = fleet(a=1)
    site.send("gpu:1")
    assert host_of(site.send("gpu:1", force_hosts=["a"])) == "a"


def test_a_soft_policy_counts_a_member_that_has_only_just_claimed(fleet, before_claim):
    site = fleet(a=3, b=4)
    group = site.server_group("soft-anti-affinity")
    raced = before_claim(lambda: site.send("gpu:1", group=group))
    assert site.finish(site.send("gpu:1", group=group), *raced) == ["b", "a"]


@pytest.mark.parametrize("aliases", ["", "gpu:1"])
@pytest.mark.parametrize("policy", ["affinity", "soft-affinity"])
def test_a_member_joins_one_that_is_on_its_way(fleet, policy, aliases):
    site = fleet(a=2, b=4, c=4)
    group = site.server_group(policy)
    first = site.send(aliases, group=group, force_hosts=["c"])
    assert site.finish(first, site.send(aliases, group=group)) == ["c", "c"]


@pytest.mark.parametrize("nova_conf", [STOCK, WEIGHERS])
@pytest.mark.parametrize("policy", ["soft-affinity", "soft-anti-affinity"])
def test_a_weigher_may_read_the_image_of_a_member_on_its_way(fleet, policy, nova_conf):
    if "image_props_weight_multiplier" not in nova.conf.CONF.filter_scheduler:
        pytest.skip("this Nova has no ImagePropertiesWeigher")
    site = fleet(a=4, b=4)
    group = site.server_group(policy)
    site.send(group=group)
    site.restart(f"{nova_conf}[filter_scheduler]\nimage_props_weight_multiplier = 1\n")
    assert host_of(site.send(group=group))


def test_a_group_does_not_follow_a_member_that_has_failed(fleet):
    site = fleet(a=4, b=2)
    group = site.server_group("affinity")
    _, [server] = site.send("gpu:1", group=group, force_hosts=["b"])
    fail(site, server.uuid)
    assert host_of(site.send("gpu:1", group=group)) == "a"


def test_a_group_does_not_follow_a_member_that_was_sent_to_a_dead_host(fleet):
    site = fleet(a=4, b=2)
    group = site.server_group("affinity")
    site.send("gpu:1", group=group, force_hosts=["b"])
    site.cloud.force_down("b")
    assert host_of(site.send("gpu:1", group=group)) == "a"


def test_two_affinity_groups_do_not_count_on_the_same_room(fleet, before_claim):
    site = fleet(a=4, b=3)
    raced = before_claim(lambda: site.send("gpu:2", group=site.server_group("affinity")))
    sent = site.send("gpu:1", group=site.server_group("affinity"))
    assert site.finish(sent, *raced) == ["b", "a"]


@pytest.mark.parametrize(
    ("mode", "aliases", "specs", "expected"),
    [
        (Mode.TRACKER, "", {}, 0),
        (Mode.TRACKER, "", {"hw:numa_nodes": "1"}, 0),
        (Mode.PLACEMENT, "gpu:1", {}, 0),
        (Mode.PLACEMENT, "gpu:1", {"hw:numa_nodes": "1"}, 2),
        (Mode.TRACKER, "gpu:1", {}, 2),
        (Mode.HALFWAY, "gpu:1", {}, 2),
    ],
)
def test_only_what_placement_cannot_judge_costs_calls(fleet, mode, aliases, specs, expected):
    site = fleet(mode, reserved=4 * GIB, a=1, b=2, c=3, whole=4)
    assert reads(calls(site, aliases, specs)) == expected


def test_a_burst_reads_a_host_once_for_each_change(fleet):
    site = fleet(**{f"h{n}": 1 for n in range(8)})
    assert [reads(calls(site, "gpu:1")) for _ in range(8)] == [2] * 8


def test_a_boot_behind_a_large_batch_claims_once_and_never_pauses(cloud, monkeypatch, pauses):
    holes = [Machine(f"h{n}", GPUS[:1]) for n in range(70)]
    site = BusySite(cloud, Mode.TRACKER, [*holes, Machine("whole", GPUS)])
    site.restart(STOCK)
    for hole in holes:
        site.send("gpu:1", force_hosts=[hole.name])
    site.restart(WEIGHERS)
    monkeypatch.setattr("accel_sched.nova.racers.MAX_HOSTS_AHEAD", 2)
    made = calls(site, "gpu:1")
    assert (sum(call.startswith("PUT") for call in made), pauses) == (1, [])
    assert (len(site.consumers("whole")), reads(made)) == (1, len(holes) + 2)


def test_a_refusal_with_no_racer_about_is_final_at_once(fleet, pauses):
    site = fleet(a=0)
    assert (len(calls(site, "gpu:1")), pauses) == (1, [])


@pytest.mark.parametrize("patience", [0, verification.MAX_RESTARTS - 1])
def test_a_refusal_waits_for_a_racer_that_may_let_go(fleet, monkeypatch, patience):
    def pause(earlier_pauses):
        if earlier_pauses == patience:
            site.cloud.placement.client.delete_allocations(racer.uuid)

    site = fleet(a=1)
    [racer] = site.choose(site.accept("gpu:1"))
    monkeypatch.setattr(verification, "pause", pause)
    assert host_of(site.send("gpu:1")) == "a"


def test_a_refusal_beside_racers_that_never_settle_is_bounded(fleet, pauses):
    site = fleet(a=1)
    for _ in range(2):
        site.choose(site.accept("gpu:1", force_hosts=["a"]))
    assert (host_of(site.send("gpu:1")), len(pauses)) == (None, verification.MAX_RESTARTS)


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (RegionPlacement, "consumers", ServiceError("placement answered 503")),
        (rows, "of_host", db_exception.DBConnectionError()),
        (rows, "built_ram", db_exception.DBConnectionError()),
        (rows, "request_specs", ServiceError("Nova's API database is gone")),
    ],
)
def test_if_a_reading_fails_the_claim_stands_as_in_stock_nova(
    fleet, monkeypatch, caplog, owner, name, error
):
    def failing(*_, **__):
        asked.append(name)
        raise error

    asked = []
    for nova_conf in STOCK, WEIGHERS:
        site = fleet(nova_conf=nova_conf, a=3)
        site.send("gpu:1")
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, failing)
            request, chosen = site.send("gpu:1", count=2)
        assert [server.host for server in chosen] == ["a", "a"]
        assert site.consumers("a") >= set(request.servers)
    [warning] = our_log(caplog, "WARNING")
    assert (len(asked), "stand unverified" in warning) == (1, True)


@pytest.mark.parametrize("nova_conf", [STOCK, WEIGHERS, f"{WEIGHERS}[accel_sched]\nshadow = true"])
@pytest.mark.parametrize("name", ["of_host", "built_ram"])
def test_a_cell_that_is_slow_to_fail_a_reading_still_gives_its_hosts(
    fleet, monkeypatch, nova_conf, name
):
    def failing(*_, **__):
        raise db_exception.DBConnectionError()

    site = fleet(nova_conf=nova_conf, a=3, b=3)
    site.send("gpu:1")
    monkeypatch.setattr("accel_sched.nova.cells._SLOW_FAILURE", -1)
    monkeypatch.setattr(rows, name, failing)
    assert host_of(site.send("gpu:1")) in ("a", "b")


def test_a_wrong_statement_of_ours_leaves_the_request_to_nova(fleet, monkeypatch, caplog):
    def wrong(*_, **__):
        raise sql_exception.CompileError("no such construct")

    site = fleet(a=1)
    monkeypatch.setattr(rows, "nodes", wrong)
    assert host_of(site.send("gpu:1")) == "a"
    assert "accel-sched failed" in caplog.text
    caplog.clear()


def test_shadow_mode_counts_servers_on_their_way_and_changes_nothing(fleet, caplog):
    hosts = []
    for nova_conf in STOCK, f"{WEIGHERS}[accel_sched]\nshadow = true\n":
        site = fleet(nova_conf=nova_conf, a=1, b=2, whole=4)
        site.send("gpu:1", force_hosts=["a"])
        caplog.clear()
        hosts.append(host_of(site.send("gpu:1")))
    assert hosts == ["a", "a"]
    assert any("we would have chosen b" in line for line in our_log(caplog, "INFO"))
