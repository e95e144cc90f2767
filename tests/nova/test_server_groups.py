"""A server group comes before warmth, packing and scarcity, and does not switch them off."""

import pytest
from nova import objects

from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider, fpga_host, host, region
from tests.flavors import (
    SMALL,
    gpu_host,
    group_with_members,
    hard_group,
    held_by,
    set_aggregate,
    wanting,
)

ONE_GPU = {"resources1:PGPU": "1"}
LINKED_PAIR = {
    **ONE_GPU,
    "resources2:PGPU": "1",
    "group_policy": "none",
    "others:together:link": "required",
}


def linked(name, *links):
    traits = (f"CUSTOM_LINK_GROUP_{link}" for link in links)
    return host(name, *(Provider(f"{name}.{n}", {"PGPU": 1}, [t]) for n, t in enumerate(traits)))


FIXED = [region(f"small.fixed{n}", "aes", programmable=False) for n in range(4)]
# One server would take the host "small", which cannot hold two.
TOO_SMALL = {
    "packing": (ONE_GPU, gpu_host("small", 1), gpu_host("large", 2)),
    "warmth": (wanting("gzip"), fpga_host("small", "gzip"), fpga_host("large", None, None)),
    "scarcity": ({}, host("small", ram=3000), gpu_host("large")),
    "RAM": (ONE_GPU, gpu_host("small", 3, ram=3000), gpu_host("large", 4)),
    "unsafe regions": (
        wanting("gzip"),
        host("small", region("small.r0", "gzip"), *FIXED),
        fpga_host("large", None, None),
    ),
    "links": (LINKED_PAIR, linked("small", 0, 0, 1, 2, 3), linked("large", 0, 0, 1, 1)),
}


@pytest.mark.parametrize("case", TOO_SMALL)
@pytest.mark.parametrize("one_by_one", [False, True])
def test_an_affinity_group_starts_on_a_host_that_can_hold_it(cloud, case, one_by_one):
    specs, *hosts = TOO_SMALL[case]
    cloud.reset(*hosts)
    servers = cloud.boot_many(1 if one_by_one else 2, specs, instance_group=hard_group("affinity"))
    if one_by_one:
        servers.append(cloud.boot(specs, instance_group=hard_group("affinity", servers[0].host)))
    assert [server.host for server in servers] == ["large", "large"]


def test_among_hosts_with_the_same_room_it_takes_the_warm_one(cloud):
    cloud.reset(fpga_host("cold", None, None), fpga_host("warm", "gzip", None, ram=100_000))
    assert cloud.boot(wanting("gzip"), instance_group=hard_group("affinity")).host == "warm"


def test_a_plain_group_keeps_off_gpus_where_a_plain_host_holds_its_quota(cloud):
    cloud.reset(gpu_host("gpu"), host("plain", vcpus=10))
    assert cloud.boot({}, instance_group=hard_group("affinity")).host == "plain"


def test_warmth_and_packing_decide_among_the_hosts_that_a_soft_policy_likes(cloud):
    cloud.reset(
        fpga_host("member", "gzip"), fpga_host("cold", None), fpga_host("warm", "gzip", **SMALL)
    )
    group = group_with_members(cloud, "soft-anti-affinity", "member")
    assert cloud.boot(wanting("gzip"), instance_group=group).host == "warm"
    cloud.reset(gpu_host("whole", 4), gpu_host("tight", 2, **SMALL), gpu_host("tightest", 1))
    group = group_with_members(cloud, "soft-affinity", "whole", "tight")
    assert cloud.boot(ONE_GPU, instance_group=group).host == "tight"


@pytest.mark.parametrize(("policy", "hosts"), [("soft-affinity", 1), ("soft-anti-affinity", 3)])
def test_a_batch_follows_its_soft_policy(cloud, policy, hosts):
    cloud.reset(*(gpu_host(name, 4) for name in "abc"))
    spec = cloud.request_spec(ONE_GPU, instance_group=group_with_members(cloud, policy))
    servers = [spec.instance_uuid, *(Provider(f"server{n}").uuid for n in range(2))]
    spec.instance_group.members = servers
    chosen = cloud.scheduler.select_destinations(
        cloud.context, spec_obj=spec, instance_uuids=servers, return_objects=True
    )
    assert len({selection.service_host for (selection,) in chosen}) == hosts


def test_a_soft_policy_that_the_site_has_turned_off_stays_off(cloud):
    cloud.restart(f"{WEIGHERS}soft_affinity_weight_multiplier = 0")
    cloud.reset(fpga_host("member", None), fpga_host("warm", "gzip"))
    group = group_with_members(cloud, "soft-affinity", "member")
    assert cloud.boot(wanting("gzip"), instance_group=group).host == "warm"


@pytest.mark.parametrize("nova_conf", [STOCK, WEIGHERS])
def test_in_a_cloud_without_accelerators_nova_weighs_a_soft_policy_as_ever(cloud, nova_conf):
    cloud.restart(nova_conf)
    cloud.reset(host("member", **SMALL), host("large"))
    group = group_with_members(cloud, "soft-affinity", "member")
    assert cloud.boot({}, instance_group=group).host == "large"


@pytest.mark.parametrize("nova_conf", [STOCK, WEIGHERS])
def test_a_batch_that_a_filter_stops_on_our_host_starts_again_on_novas(cloud, nova_conf):
    filters = "enabled_filters = ServerGroupAffinityFilter,IoOpsFilter"
    cloud.restart(f"{nova_conf}[filter_scheduler]\n{filters}")
    cloud.reset(gpu_host("gpu"), host("plain", vcpus=16))
    node = objects.ComputeNode.get_by_uuid(cloud.context, Provider("plain").uuid)
    node.stats = {"io_workload": "6"}
    node.save()
    servers = cloud.boot_many(3, {}, instance_group=hard_group("affinity"))
    assert [(server.host, held_by(cloud, server.uuid)) for server in servers] == [
        ("gpu", {Provider("gpu").uuid})
    ] * 3
    with pytest.raises(NoValidHost):
        cloud.boot_many(9, {}, instance_group=hard_group("affinity"))


def test_an_aggregate_can_turn_a_soft_policy_off(cloud):
    cloud.reset(fpga_host("member", None), fpga_host("warm", "gzip"))
    set_aggregate(cloud, ["member"], soft_affinity_weight_multiplier="0")
    group = group_with_members(cloud, "soft-affinity", "member")
    assert cloud.boot(wanting("gzip"), instance_group=group).host == "warm"
