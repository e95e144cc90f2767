"""The sandbox's GPU sites, as stock Nova sees them."""

import pytest
from nova import objects

from accel_sched.sandbox import STOCK, NoValidHost, Provider
from tests.sites.compute import ClaimFailed
from tests.sites.gpu_site import PINNED, GpuSite
from tests.sites.machines import DEDICATED_NODE, GIB, Machine, Node
from tests.sites.pci import GPU, NIC_VF, PORT_VF, Mode, spread

each_mode = pytest.mark.parametrize("mode", Mode, ids=lambda mode: mode.value)


def node_record(cloud, host="a"):
    return objects.ComputeNode.get_by_uuid(cloud.context, Provider(host).uuid)


def pools(cloud, host="a"):
    found = node_record(cloud, host).pci_device_pools
    return {pool.tags["address"]: pool.to_dict() for pool in found}


def counts(cloud):
    return [pool["count"] for _, pool in sorted(pools(cloud).items())]


def allocated(cloud, server):
    return sorted(map(cloud.name_of, cloud.placement.client.allocations(server.uuid)))


@each_mode
def test_a_pool_has_the_fields_of_its_mode(cloud, mode):
    GpuSite(cloud, mode, [Machine("a", spread(GPU, 2))], STOCK)
    provider = {} if mode is Mode.TRACKER else {"rp_uuid": Provider("a_0000:21:00.0").uuid}
    assert pools(cloud)["0000:21:00.0"] == {
        "vendor_id": "10de",
        "product_id": "20b5",
        "numa_node": 1,
        "dev_type": "type-PCI",
        "address": "0000:21:00.0",
        "count": 1,
        **provider,
    }


@each_mode
def test_pools_and_allocations_follow_a_server(cloud, mode):
    site = GpuSite(cloud, mode, [Machine("a", spread(GPU, 2) + spread(NIC_VF, 1, count=4))], STOCK)
    idle = pools(cloud)
    guest = site.boot("gpu:1,nic-vf:2")
    assert [device.model for device in guest.devices] == [GPU, NIC_VF, NIC_VF]
    assert counts(cloud) == [1, 2]
    providers = sorted({f"a_{device.address.upper()}" for device in guest.devices})
    assert allocated(cloud, guest) == ["a", *([] if mode is Mode.TRACKER else providers)]
    site.delete(guest)
    assert pools(cloud) == idle


def test_a_compute_that_has_not_restarted_reports_its_empty_pools(cloud):
    site = GpuSite(cloud, Mode.TRACKER, [Machine("a", spread(GPU, 2))], STOCK)
    site.boot("gpu:1")
    site.computes["a"].report(cloud.context, empty_pools=True)
    assert counts(cloud) == [0, 1]


def test_halfway_only_some_hosts_may_report_to_placement(cloud):
    machines = [
        Machine("a", spread(GPU, 1)),
        Machine("b", spread(GPU, 1), report_in_placement=False),
    ]
    site = GpuSite(cloud, Mode.HALFWAY, machines, STOCK)
    held = sorted(allocated(cloud, site.boot("gpu:1")) for _ in machines)
    assert held == [["a", "a_0000:20:00.0"], ["b"]]


@each_mode
def test_a_port_takes_a_function_of_its_network_that_placement_never_sees(cloud, mode):
    nics = spread(PORT_VF, 1, count=2)
    site = GpuSite(cloud, mode, [Machine("a", nics), Machine("b")], STOCK)
    guest = site.boot(ports=["physnet1"])
    assert (guest.devices, allocated(cloud, guest), counts(cloud)) == (nics, ["a"], [1])
    with pytest.raises(NoValidHost):
        site.boot(ports=["physnet2"])


def test_the_compute_refuses_the_second_server_of_a_burst_for_one_gpu(cloud):
    site = GpuSite(cloud, Mode.TRACKER, [Machine("a", spread(GPU, 1))], STOCK)
    [first], [second] = (site.schedule(site.request_spec("gpu:1")) for _ in range(2))
    site.build(first)
    with pytest.raises(ClaimFailed, match="lacks the PCI devices"):
        site.build(second)


@each_mode
def test_a_pinned_server_runs_on_the_node_of_its_gpu(cloud, mode):
    near, far = spread(GPU, 2)
    site = GpuSite(cloud, mode, [Machine("a", [near, far], [DEDICATED_NODE] * 2)], STOCK)
    neighbour = site.occupy("a", vcpus=30, pinned_to=0)
    guest = site.boot("gpu:1", PINNED, vcpus=4)
    assert (guest.nodes, guest.devices) == ([1], [far])
    with pytest.raises(NoValidHost):
        site.boot("gpu:1", PINNED, vcpus=4)
    relaxed = site.boot("gpu:1", {**PINNED, "hw:pci_numa_affinity_policy": "preferred"}, vcpus=4)
    assert (relaxed.nodes, relaxed.devices) == ([1], [near])
    site.delete(relaxed)
    site.delete(neighbour)
    assert site.boot("gpu:1", PINNED, vcpus=32).nodes == [0]


def test_huge_pages_run_out(cloud):
    site = GpuSite(cloud, Mode.TRACKER, [Machine("a", nodes=[Node(), Node(huge_pages=3)])], STOCK)
    assert site.boot("", {"hw:mem_page_size": "1GB"}, ram=2 * GIB).nodes == [1]
    with pytest.raises(NoValidHost):
        site.boot("", {"hw:mem_page_size": "1GB"}, ram=2 * GIB)


def test_reserved_memory_and_the_cpu_ratio_reach_placement_and_the_compute_node(cloud):
    options = {"reserved_host_memory_mb": 2 * GIB, "cpu_allocation_ratio": 2.0}
    site = GpuSite(
        cloud, Mode.TRACKER, [Machine("a", [], [Node(4, ram=8 * GIB)], **options)], STOCK
    )
    site.boot_many(2, vcpus=3, ram=2 * GIB)
    record = node_record(cloud)
    assert (record.free_ram_mb, record.vcpus_used, record.cpu_allocation_ratio) == (2 * GIB, 6, 2.0)
    with pytest.raises(NoValidHost):
        site.boot(ram=3 * GIB)


def test_locations_are_aggregates_until_the_fleet_is_replaced(cloud):
    def aggregates():
        known = cloud.scheduler.host_manager.aggs_by_id.values()
        return {aggregate.metadata["rack"]: aggregate for aggregate in known}

    racks = {"a": "r1", "b": "r1", "c": "r2"}
    GpuSite(
        cloud, Mode.TRACKER, [Machine(h, location={"rack": r}) for h, r in racks.items()], STOCK
    )
    assert {rack: sorted(found.hosts) for rack, found in aggregates().items()} == {
        "r1": ["a", "b"],
        "r2": ["c"],
    }
    mirrored = cloud.placement.api.get(f"/resource_providers/{Provider('c').uuid}/aggregates")
    assert mirrored["aggregates"] == [aggregates()["r2"].uuid]
    cloud.reset()
    assert aggregates() == {}
    cloud.restart(STOCK)
    assert aggregates() == {}


def test_anti_affinity_counts_built_members_and_those_of_the_batch(cloud):
    site = GpuSite(cloud, Mode.TRACKER, map(Machine, "abc"), STOCK)
    member = site.occupy("a")
    site.restart(STOCK)
    with pytest.raises(NoValidHost):
        site.boot_many(3, instance_group=site.group("anti-affinity", member))
    batch = site.boot_many(2, instance_group=site.group("anti-affinity", member))
    assert sorted(guest.host for guest in batch) == ["b", "c"]
