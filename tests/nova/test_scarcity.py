import pytest
from nova import objects

from accel_sched.sandbox import WEIGHERS, Provider, fpga_host, host, region
from tests.flavors import SMALL, gpu_host, set_aggregate, wanting

PLAIN = [host(f"plain{n}", **SMALL) for n in range(4)]


@pytest.mark.parametrize("kind", ["FPGA", "PGPU", "VGPU", "CUSTOM_ACCELERATOR_HPTS", "CUSTOM_TPU"])
def test_plain_servers_keep_off_a_rare_device(cloud, kind):
    cloud.restart(WEIGHERS + "[accel_sched]\naccelerator_resource_classes = CUSTOM_TPU")
    cloud.reset(gpu_host("rare", 1, kind), *PLAIN)
    assert "rare" not in {server.host for server in cloud.boot_many(8, {})}


def test_it_never_refuses(cloud):
    cloud.reset(gpu_host("rare"), *PLAIN)
    assert cloud.boot({}, vcpus=32).host == "rare"


def test_a_device_in_use_needs_no_room(cloud):
    cloud.reset(gpu_host("rare", 1), *PLAIN)
    cloud.occupy("rare.gpu0", {"PGPU": 1})
    assert cloud.boot({}).host == "rare"


def test_what_every_host_has_is_not_scarce(cloud):
    cloud.reset(gpu_host("big", 6), gpu_host("small", 1, **SMALL))
    assert cloud.boot({}).host == "big"


def test_the_rarer_device_is_the_one_spared(cloud):
    cloud.reset(gpu_host("gpu"), *[fpga_host(f"fpga{n}", None, **SMALL) for n in range(4)])
    assert cloud.boot({}).host.startswith("fpga")


def test_it_steers_accelerator_servers_but_never_off_a_warm_region(cloud):
    both = host("both", region("both.r0", "gzip"), region("both.r1"), Provider("gpu", {"PGPU": 1}))
    cloud.reset(both, *[fpga_host(f"fpga{n}", None, **SMALL) for n in range(4)])
    assert cloud.boot(wanting("aes")).host != "both"
    assert cloud.boot(wanting("gzip")).host == "both"


def test_soft_affinity_comes_first(cloud):
    cloud.reset(gpu_host("rare"), *PLAIN)
    cloud.scheduler.host_manager._instance_info["rare"]["instances"]["m"] = objects.Instance()
    policy = "soft-affinity"
    group = objects.InstanceGroup(
        policy=policy, policies=[policy], members=["m"], hosts=[], rules={}
    )
    assert cloud.boot({}, instance_group=group).host == "rare"


@pytest.mark.parametrize(("multiplier", "expected"), [("0", "gpu"), ("50", "plain")])
def test_an_aggregate_sets_what_its_own_hosts_lose(cloud, multiplier, expected):
    cloud.reset(fpga_host("rarest", None), gpu_host("gpu0"), gpu_host("gpu1"), *PLAIN)
    set_aggregate(cloud, ["gpu0", "gpu1"], scarcity_weight_multiplier=multiplier)
    assert cloud.boot({}).host.startswith(expected)


def test_the_one_plain_host_is_taken_though_nearly_all_have_gpus(cloud):
    cloud.reset(*[gpu_host(f"gpu{n}") for n in range(39)], PLAIN[0])
    assert cloud.boot({}).host == "plain0"


def test_the_rarer_of_two_common_kinds_is_spared(cloud):
    rarer = [gpu_host(f"rarer{n}", 1, "VGPU") for n in range(5)]
    cloud.reset(*rarer, *[gpu_host(f"commoner{n}", 1, **SMALL) for n in range(6)])
    assert cloud.boot({}).host.startswith("commoner")


@pytest.mark.parametrize(
    ("kind", "traits"),
    [
        ("CUSTOM_PCI_8086_154C", []),
        ("CUSTOM_PCI_144D_A80A", []),
        ("CUSTOM_NIC", []),
        ("CUSTOM_FAST_PORT", ["CUSTOM_PHYSNET_PUBLIC"]),
        ("CUSTOM_RESERVATION_0F6C2F3A_56C1_4E0B_9E33_0C5D2B7A9F10", []),
    ],
)
def test_nics_disks_and_leases_are_not_scarce(cloud, kind, traits):
    cloud.reset(host("big", Provider("big.device", {kind: 4}, traits)), *PLAIN)
    assert cloud.boot({}).host == "big"


@pytest.mark.parametrize(
    ("line", "kind", "expected"),
    [
        ("accelerator_resource_classes = CUSTOM_PCI_1ED2_*", "CUSTOM_PCI_1ED2_0000", "plain"),
        ("ignored_resource_classes = CUSTOM_PCI_10DE_*", "CUSTOM_PCI_10DE_2330", "big"),
    ],
)
def test_a_sites_pattern_overrides_that(cloud, line, kind, expected):
    cloud.restart(f"{WEIGHERS}[accel_sched]\n{line}")
    cloud.reset(gpu_host("big", 1, kind), *PLAIN)
    assert cloud.boot({}).host.startswith(expected)
