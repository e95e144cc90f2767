"""explain where aggregates override our multipliers."""

import json

import pytest
from nova import objects

from accel_sched.sandbox import fpga_host
from tests.flavors import SMALL, wanting

OPTION = "function_weight_multiplier"


@pytest.fixture
def fleet(cloud, os_cloud, services):
    hosts = fpga_host("big", "gzip"), fpga_host("small", "gzip", **SMALL), fpga_host("cold", None)
    cloud.reset(*hosts)
    services.add_flavor("zip", wanting("gzip"))
    return hosts


def weights(result):
    return {row["Host"]: row["Weight"] for row in json.loads(result.out)}


def test_it_picks_the_host_that_the_scheduler_does(cloud, cli, services, fleet):
    for name, value in ("x", "300"), ("y", "900"):
        services.add_aggregate(name, {OPTION: value}, fleet[1])
    result = cli("explain", "zip", "-f", "json")
    assert next(iter(weights(result))) == "small"
    assert weights(result)["small"] == pytest.approx(300, abs=20)
    assert f"{OPTION} is 300 in aggregate x and y." in result.err

    for number, known in enumerate(services.aggregates):
        aggregate = objects.Aggregate(id=number, **{**known, "hosts": ["small"]})
        cloud.scheduler.host_manager.update_aggregates([aggregate])
    assert cloud.boot(wanting("gzip")).host == "small"


def test_a_value_that_is_no_number_gives_way_to_the_option(cli, services, fleet):
    before = weights(cli("explain", "zip", "-f", "json"))
    services.add_aggregate("x", {OPTION: "nan"}, fleet[1])
    result = cli("explain", "zip", "-f", "json")
    assert weights(result) == before
    assert "is 100 in aggregate x, since 'nan' is not a finite number" in result.err


def test_it_goes_on_without_aggregates_and_says_so(cli, services, fleet, tmp_path):
    (tmp_path / "nova.conf").write_text("[accel_sched]\nuse_glance = false")
    services.fault = 403
    result = cli("explain", "--property=resources:VCPU=1", "--config-file", tmp_path / "nova.conf")
    assert result.status == 0
    assert "Multipliers in aggregates are left out: Nova answered 403" in result.out
