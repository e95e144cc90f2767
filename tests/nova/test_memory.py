import pytest

from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, host, region
from tests.flavors import BARE, SMALL, region_of, wanting

GPU, HBM = "CUSTOM_ACCELERATOR_GPU", "CUSTOM_ACCELERATOR_MEMORY_HBM"


def gpu(gibibytes):
    return Provider(f"gpu{gibibytes}", {GPU: 1, **({HBM: gibibytes * 1024} if gibibytes else {})})


def card(gibibytes, *regions):
    return Provider(f"card{gibibytes}", {HBM: gibibytes * 1024}, children=list(regions))


def with_memory(amount, strength="required"):
    return {f"resources1:{GPU}": "1", f"device_memory1:{amount}": strength}


def test_the_smallest_that_fits_goes_first_across_hosts(cloud):
    cloud.reset(host("big", gpu(80), gpu(8), gpu(0)), host("small", gpu(24), gpu(16), **SMALL))
    servers = cloud.boot_many(3, with_memory("16GB"))
    assert [region_of(server) for server in servers] == ["gpu16", "gpu24", "gpu80"]
    with pytest.raises(NoValidHost):
        cloud.boot(with_memory("16GB"))


def test_preferred_takes_less_only_when_it_must(cloud):
    cloud.reset(host("a", gpu(8), gpu(80)))
    servers = cloud.boot_many(2, with_memory("16GB", "preferred"))
    assert [region_of(server) for server in servers] == ["gpu80", "gpu8"]


def test_a_region_has_its_cards_memory_and_warmth_comes_first(cloud):
    cards = (
        card(8, region("tiny", "gzip")),
        card(16, region("cold")),
        card(64, region("warm", "gzip")),
    )
    cloud.reset(host("a", *cards))
    servers = cloud.boot_many(2, {**wanting("gzip"), "device_memory:16Gi": "required"})
    assert [region_of(server) for server in servers] == ["warm", "cold"]


def test_a_flat_hosts_memory_is_shared_among_its_devices(cloud):
    two, four = {GPU: 2, HBM: 32768}, {GPU: 4, HBM: 32768}
    cloud.reset(host("four", inventory=four), host("two", inventory=two, **SMALL))
    assert cloud.boot(with_memory("16GB")).host == "two"


@pytest.mark.parametrize("nova_conf", [WEIGHERS, WEIGHERS])
def test_claimed_memory_comes_from_the_accelerators_own_card(cloud, nova_conf):
    cloud.restart(nova_conf)
    cloud.reset(host("a", *[card(size, region(f"on-card{size}")) for size in range(8, 13)]))
    for server in cloud.boot_many(5, {**BARE, f"resources2:{HBM}": "1024", "group_policy": "none"}):
        assert region_of(server, "1") == f"on-{region_of(server, '2')}"
