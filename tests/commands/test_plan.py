"""plan, whose every move is then put to Nova's real scheduler."""

import json
import random
from unittest.mock import Mock

import pytest
import sqlalchemy as sa
from nova.compute import api
from nova.db.api import models as api_models
from nova.db.main import models

from accel_sched.errors import ServiceError
from accel_sched.nova import tenants
from accel_sched.sandbox import WEIGHERS
from tests.nova.busy_site import BusySite
from tests.nova.pool_site import BOTH, A, B, add_to_flavors, boot, machine, pool_site
from tests.sites.gpu_site import PINNED
from tests.sites.machines import DEDICATED_NODE, Machine
from tests.sites.pci import GPU, Mode, spread

ALIAS = "pci_passthrough:alias"
TPM = {"hw:tpm_version": "2.0"}
WITH_HOSTS_TPM = "live-migrate" if hasattr(api, "MIN_COMPUTE_VTPM_LIVE_MIGRATION") else "migrate"


@pytest.fixture
def plan(scheduler_cli):
    def run(*words):
        result = scheduler_cli("plan", *words, "-f", "json")
        assert result.out, result.err
        steps = json.loads(result.out)
        assert result.status == 1 or all(step["To"] for step in steps)
        run.status, run.notes = result.status, result.err
        return steps

    return run


def follow(site, steps):
    for step in filter(lambda step: step["To"], steps):
        assert site.host_of(step["Server"]) == step["From"]
        assert site.migrate(step["Server"], step["To"]) == step["To"], step


@BOTH
def test_capacity_points_to_the_one_move_that_makes_room(cloud, scheduler_cli, plan, mode):
    site = pool_site(cloud, mode, {}, a=1, b=3, c=2)
    cloud.add_flavor("large", {ALIAS: "gpu:4"})
    assert "accel-sched plan --room-for large\n" in scheduler_cli("capacity").out
    [step] = plan("--room-for", "large")
    server = step["Server"]
    assert list(step.values())[:5] == [1, server, "a", "b", "migrate"]
    assert step["Command"] == (
        f"openstack --os-compute-api-version 2.56 server migrate --host b --wait {server} && "
        f"openstack server resize confirm {server}"
    )
    assert "migrate: The server is off" in plan.notes and "periodic update" in plan.notes
    assert f"   $ {step['Command']}\n" in scheduler_cli("plan", "--room-for", "large").out
    follow(site, [step])
    assert (plan("--room-for", "large"), plan.status) == ([], 0)
    assert boot(site, A, 4) == ["a"]


@BOTH
def test_a_host_is_cleared_for_a_server_that_fits_nowhere_and_the_wait_is_named(cloud, plan, mode):
    site = pool_site(cloud, mode, {}, old=3, a=2, b=2)
    first, second = steps = plan("--empty", "old")
    assert (second["From"], second["To"]) == ("old", first["From"])
    assert first["Reason"] == "It makes way for step 2."
    assert "First wait for the next periodic update" in second["Reason"]
    follow(site, steps)


@BOTH
@pytest.mark.parametrize("seed", range(3))
def test_the_scheduler_accepts_every_move_of_pinned_servers_in_groups(cloud, plan, mode, seed):
    chance, names = random.Random(seed), list("abcd")
    machines = [Machine(name, spread(GPU, 4), [DEDICATED_NODE] * 2) for name in names]
    site = BusySite(cloud, mode, machines)
    group = site.server_group("anti-affinity")
    for number in range(8):
        aliases = chance.choice(["", "gpu:1", "gpu:1", "gpu:2"])
        fields = {"vcpus": chance.choice([4, 12, 20]), "group": chance.choice([group, None, None])}
        others = [name for name in names if name != names[number % 4]]
        request, chosen = site.send(aliases, PINNED, ignore_hosts=others, **fields)
        site.finish((request, chosen))
    specs = {ALIAS: "gpu:4", "hw:numa_nodes": "2", **PINNED}
    cloud.add_flavor("large", specs, vcpus=64)
    follow(site, steps := plan("--room-for", "large"))
    large = site.finish(site.send("", specs, vcpus=64))
    assert (bool(large), bool(steps)) == (not plan.status, True)
    follow(site, steps := plan("--empty", "b"))
    assert steps and site.consumers("b") == {step["Server"] for step in steps if not step["To"]}


def test_a_server_keeps_to_its_zone_its_traits_and_its_rack(cloud, plan):
    places = {"old": "e1", "far": "w1", "other-rack": "e2", "near": "e1"}
    machines = [machine(n, availability_zone=z, rack=r) for n, (z, r) in places.items()]
    site = BusySite(
        cloud, Mode.TRACKER, machines, f"{WEIGHERS}[accel_sched]\ntopology_keys = rack\n"
    )
    site.lodge("far", 3), site.lodge("other-rack", 3)
    keys = {"others:together:rack": "required"}
    site.run_on("old", "gpu:1", keys, availability_zone="e")
    assert [step["To"] for step in plan("--empty", "old")] == ["near"]
    [step] = plan("--empty", "old", "near")
    assert (plan.status, step["To"], "(together)" in step["Reason"]) == (1, "", True)


def test_a_move_into_a_pool_keeps_to_its_keys_after_the_moves_before(cloud, plan, monkeypatch):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 1}, a=0, outside=0)
    for project in A, A, B:
        site.lodge("outside", 1, project)
    monkeypatch.setattr(tenants, "_open_moves", readings := Mock(wraps=tenants._open_moves))
    steps = plan("--empty", "outside")
    assert readings.call_count == 1
    assert [step["To"] for step in steps] == ["a", "a", ""]
    assert "(limit)" in steps[-1]["Reason"]
    follow(site, steps)
    cloud.force_down("outside")
    cloud.add_flavor("f", {ALIAS: "gpu:1"})
    assert (plan("--room-for", "f", "--project", A), plan.status) == ([], 1)
    assert "No moves make room for f (limit)" in plan.notes


@pytest.mark.parametrize(
    ("gpus", "specs", "columns", "method", "reason"),
    [
        (0, {}, {}, "live-migrate", ""),
        (0, {}, {"vm_state": "paused"}, "live-migrate", ""),
        (0, {}, {"vm_state": "stopped"}, "migrate", ""),
        (0, TPM, {}, "migrate", "Its host is to be emptied. The key manager must let you read"),
        (0, {**TPM, "hw:tpm_secret_security": "host"}, {}, WITH_HOSTS_TPM, ""),
        (1, {}, {}, "migrate", ""),
        (1, {}, {"vm_state": "suspended"}, "shelve", ""),
        (0, {"accel:device_profile": "p"}, {}, "shelve", ""),
        (0, {}, {"locked_by": "owner"}, "", "It is locked."),
        (0, {}, {"task_state": "image_uploading"}, "", "It is busy (image_uploading)."),
        (0, {}, {"vm_state": "resized"}, "", "It is busy until"),
        (0, {}, {"vm_state": "error"}, "", "It is ERROR"),
        (0, {"resources:MEMORY_MB": "0"}, {}, "", "It is a bare-metal server."),
    ],
)
def test_each_server_gets_the_gentlest_method_or_is_left_alone(
    cloud, plan, gpus, specs, columns, method, reason
):
    site = pool_site(cloud, Mode.TRACKER, {}, old=0, new=0)
    server = site.lodge("old", gpus)
    site.update(server, display_name="x", **columns)
    add_to_flavors(site, specs)
    [step] = plan("--empty", "old")
    assert (step["Method"], plan.status) == (method, int(not method))
    assert step["Reason"].startswith(reason) and (not method or f"{method}: " in plan.notes)


def test_a_server_without_a_request_stays_and_the_others_move(cloud, plan):
    site = pool_site(cloud, Mode.TRACKER, {}, old=0, new=0)
    odd, other = site.lodge("old", 1), site.lodge("old", 1)
    specs = api_models.RequestSpec
    site._in_api(sa.delete(specs).where(specs.instance_uuid == odd))
    coming = site.send("gpu:1", ignore_hosts=["new"])[1][0].uuid
    moved, *staying = plan("--empty", "old")
    assert (moved["Server"], [step["Server"] for step in staying]) == (other, [odd, coming])
    assert "has no request" in staying[0]["Reason"] and "on its way" in staying[1]["Reason"]


def test_servers_that_cannot_be_read_are_not_said_to_be_deleted(cloud, scheduler_cli, monkeypatch):
    pool_site(cloud, Mode.TRACKER, {}, old=1, new=0)
    monkeypatch.setattr(tenants.rows, "waiting_servers", Mock(side_effect=ServiceError("gone")))
    result = scheduler_cli("plan", "--empty", "old")
    assert (result.status, result.out) == (1, "")
    assert "the servers could not be read: gone" in result.err


def test_an_older_hypervisor_needs_a_cold_migration(cloud, plan):
    site, node = pool_site(cloud, Mode.TRACKER, {}, old=0, new=0), models.ComputeNode
    site.lodge("old")
    site.in_cell(sa.update(node).where(node.host == "old").values(hypervisor_version=99_000_000))
    assert [step["Method"] for step in plan("--empty", "old")] == ["migrate"]


def test_a_server_stays_if_every_other_host_has_another_hypervisor(cloud, plan):
    site, node = pool_site(cloud, Mode.TRACKER, {}, old=1, new=0), models.ComputeNode
    site.in_cell(sa.update(node).where(node.host == "new").values(hypervisor_type="other"))
    [step] = plan("--empty", "old")
    assert (step["To"], "a suitable hypervisor" in step["Reason"]) == ("", True)


def test_new_servers_that_require_one_rack_get_room_in_one(cloud, plan):
    machines = [machine(name, rack=name[0]) for name in ("a1", "a2", "b1")]
    site = BusySite(
        cloud, Mode.TRACKER, machines, f"{WEIGHERS}[accel_sched]\ntopology_keys = rack\n"
    )
    site.lodge("a2", 1)
    keys = {"others:together:rack": "required"}
    cloud.add_flavor("large", {ALIAS: "gpu:4", **keys})
    follow(site, steps := plan("--room-for", "large", "--count", 2))
    assert [(step["From"], step["To"]) for step in steps] == [("a2", "b1")]
    assert sorted(site.finish(site.send("gpu:4", keys, count=2))) == ["a1", "a2"]


def test_without_a_plan_it_names_the_servers_in_the_way(cloud, plan):
    site = pool_site(cloud, Mode.TRACKER, {}, a=0, b=0)
    locked = site.lodge("a", 1)
    site.update(locked, locked_by="admin")
    site.lodge("b", 2), site.lodge("b", 2)
    cloud.add_flavor("large", {ALIAS: "gpu:4"})
    cloud.add_flavor("huge", {ALIAS: "gpu:5"})
    [step] = plan("--room-for", "large")
    assert (plan.status, step["Server"], step["To"], step["Reason"]) == (
        1,
        locked,
        "",
        "It is locked.",
    )
    assert (plan("--room-for", "huge"), plan.status, "(no_such_host)" in plan.notes) == (
        [],
        1,
        True,
    )


def test_room_for_several_and_a_host_that_is_down(cloud, plan):
    site = pool_site(cloud, Mode.TRACKER, {}, a=1, b=1, c=2, dead=1)
    cloud.force_down("dead")
    cloud.add_flavor("large", {ALIAS: "gpu:4"})
    assert "evacuation" in plan("--empty", "dead")[0]["Reason"]
    plan("--room-for", "large", "--count", 3)
    assert "more than 2 of the 3 servers" in plan.notes
    follow(site, steps := plan("--room-for", "large", "--count", 2))
    assert (len(steps), len(boot(site, A, 4, count=2))) == (2, 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--empty gpu-l", "no compute host named 'gpu-l'; the nearest is 'gpu-1'"),
        ("--empty gpu-1 --count 2", "takes no flag of a boot"),
        ("--room-for f --count 0", "from 1 to 100"),
        ("--room-for g", "no flavor has the name"),
    ],
)
def test_bad_input_is_named(cloud, scheduler_cli, words, message):
    pool_site(cloud, Mode.TRACKER, {}, **{"gpu-1": 0})
    result = scheduler_cli("plan", *words.split())
    assert (result.status, message in result.err) == (1, True), result.err


def test_it_needs_the_schedulers_configuration(cli, os_cloud):
    assert "--config-file" in cli("plan", "--empty", "a").err
