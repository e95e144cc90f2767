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
