"""Several servers in one request."""

import pytest

from accel_sched.sandbox import STOCK, NoValidHost, fpga_host, host, region
from tests.flavors import SMALL, gpu_host, our_log, region_of, wanting


def test_warm_regions_go_first(cloud):
    cloud.reset(fpga_host("a", "aes", "gzip", None), fpga_host("b", "gzip", **SMALL))
    landed = [region_of(server) for server in cloud.boot_many(4, wanting("gzip"))]
    assert (sorted(landed[:2]), landed[2:]) == (["a.r1", "b.r0"], ["a.r2", "a.r0"])


def test_a_region_that_will_be_programmed_is_warm_for_the_rest(cloud):
    cloud.reset(*[host(name, region(f"{name}.r0", slots=3)) for name in "abc"])
    landed = [region_of(server) for server in cloud.boot_many(4, wanting("gzip"))]
    assert landed[0] == landed[1] == landed[2] != landed[3]


def test_the_last_copy_of_a_function_is_spared(cloud):
    held = ["aes", "aes", "md5", "md5", "fft", "fft"]
    cloud.reset(*[fpga_host(f"{function}{n}", function) for n, function in enumerate(held)])
    assert {server.host[:3] for server in cloud.boot_many(3, wanting("gzip"))} == set(held)


@pytest.mark.parametrize("resource_class", ["PGPU", "CUSTOM_ANYTHING"])
def test_any_child_providers_fill_up_without_a_failed_claim(cloud, resource_class):
    cloud.reset(gpu_host("a", 4, resource_class))
    servers = cloud.boot_many(4, {f"resources1:{resource_class}": "1"})
    assert len({region_of(server) for server in servers}) == 4
    assert sum(call.startswith("PUT") for call in cloud.placement.requests()) == 4


def test_stock_nova_cannot_do_that(cloud):
    """Nova bug 1874664. When this fails, the docs have one claim too many."""
    cloud.restart(STOCK)
    cloud.reset(gpu_host("a", 2))
    with pytest.raises(NoValidHost):
        cloud.boot_many(2, {"resources1:PGPU": "1"})


@pytest.mark.parametrize("specs", [{}, {"resources1:PGPU": "1"}, wanting("gzip")])
def test_an_empty_cloud_has_no_host(cloud, specs):
    with pytest.raises(NoValidHost):
        cloud.boot_many(2, specs)


def test_a_batch_that_does_not_fit_leaves_nothing_behind(cloud, caplog):
    cloud.reset(fpga_host("a", "gzip", None))
    with pytest.raises(NoValidHost):
        cloud.boot_many(3, wanting("gzip"))
    [line] = our_log(caplog, "INFO")
    assert line.endswith("(devices_in_use): after 2 of the 3 servers, no FPGA slot is free")
    assert len(cloud.boot_many(2, wanting("gzip"))) == 2
