"""The sandbox's GPU hosts, as stock Nova sees them."""

import json

import pytest

from accel_sched import sandbox
from accel_sched.sandbox import gpus


def pools(cloud, host):
    """The NUMA node of each free device in the compute node's own record, by provider."""
    from nova import objects

    node = objects.ComputeNode.get_by_uuid(cloud.context, host.uuid)
    names = {device.uuid: device.name for device in host.children}
    return {names[pool.tags["rp_uuid"]]: pool.numa_node for pool in node.pci_device_pools or ()}


def test_an_alias_becomes_one_request_group_for_each_gpu(cloud):
    cloud.reset(gpus.gpu_host("small", 1), gpus.gpu_host("large", 2))
    cloud.restart(gpus.STOCK)
    assert cloud.boot(gpus.flavor(2)).devices == ["large.gpu0", "large.gpu1"]
    with pytest.raises(sandbox.NoValidHost):
        cloud.boot(gpus.flavor(2))


def test_the_pools_follow_the_servers_as_they_come_and_go(cloud):
    host = gpus.gpu_host("a", 4, numa_nodes=2)
    cloud.reset(host)
    cloud.restart(gpus.STOCK)
    assert pools(cloud, host) == {"a.gpu0": 0, "a.gpu1": 0, "a.gpu2": 1, "a.gpu3": 1}
    cloud.occupy("a.gpu1", {gpus.GPU: 1})
    assert "a.gpu1" not in pools(cloud, host)
    server = cloud.boot(gpus.flavor(3))
    assert pools(cloud, host) == {}
    cloud.delete(server)
    assert pools(cloud, host) == {"a.gpu0": 0, "a.gpu2": 1, "a.gpu3": 1}


@pytest.mark.parametrize(
    ("nova_conf", "hosts_used"),
    [(gpus.STOCK, 2), (gpus.TUNED, 1), (gpus.PLUGIN, 1), (gpus.PLUGIN, 1)],
    ids=["stock", "tuned", "full", "folded"],
)
def test_nova_spreads_until_it_is_tuned_or_has_the_plugin(cloud, nova_conf, hosts_used):
    cloud.reset(gpus.gpu_host("a", 4), gpus.gpu_host("b", 4))
    cloud.restart(nova_conf)
    servers = [cloud.boot(gpus.flavor(1), vcpus=48, ram=196608), cloud.boot(gpus.flavor(1))]
    assert len({server.host for server in servers}) == hosts_used


def test_each_run_of_gpus_is_a_link_group():
    links = [device.traits[-1] for device in gpus.gpu_host("a", 4, link_size=2).children]
    assert links == ["CUSTOM_LINK_GROUP_0"] * 2 + ["CUSTOM_LINK_GROUP_1"] * 2


def test_a_restart_reads_the_aliases_again(cloud):
    cloud.reset(gpus.gpu_host("a", 2))
    cloud.restart(gpus.STOCK)
    cloud.boot(gpus.flavor(1))
    alias = {"name": "other", "vendor_id": gpus.VENDOR, "product_id": gpus.PRODUCT}
    cloud.restart(f"{gpus.STOCK}[pci]\nalias = {json.dumps(alias)}\n")
    assert cloud.boot({"pci_passthrough:alias": "other:1"}).host == "a"


def test_placement_takes_its_own_configuration_until_the_next_restart(cloud):
    def first_candidates():
        replies = [cloud.placement.client.candidates({"resources": "VCPU:1"}, 1) for _ in range(8)]
        return {uuid for reply in replies for uuid in reply["provider_summaries"]}

    cloud.reset(*(sandbox.host(f"h{n}") for n in range(20)))
    cloud.restart(sandbox.STOCK, "[placement]\nrandomize_allocation_candidates = true\n")
    assert len(first_candidates()) > 1
    cloud.restart(sandbox.STOCK)
    assert len(first_candidates()) == 1
