"""Another worker takes a region between placement's reply and our claim."""

import concurrent.futures

import pytest
from keystoneauth1 import exceptions
from nova.scheduler.client import report

from accel_sched.sandbox import FULL, NoValidHost, Provider, fpga_host, host, region
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import SMALL, fail_builds, gpu_host, region_of, wanting


@pytest.fixture
def steal(cloud, monkeypatch):
    """Just before our nth claim, really allocate these providers to someone else."""
    claim, thefts, claims = report.SchedulerReportClient.claim_resources, {}, []

    def claim_too_late(*args, **kwargs):
        claims.append(args)
        for name, resources in thefts.get(len(claims), ()):
            cloud.occupy(name, resources)
        return claim(*args, **kwargs)

    def arrange(*names, resources=None, before_claim=1):
        thefts[before_claim] = [(name, resources or {FPGA: 1}) for name in names]
        return claims

    monkeypatch.setattr(report.SchedulerReportClient, "claim_resources", claim_too_late)
    return arrange


def assert_selection_is_what_was_claimed(cloud, server):
    held = cloud.placement.api.get(f"/allocations/{server.uuid}")["allocations"]
    assert held.keys() == {Provider(n).uuid for names in server.groups.values() for n in names}


@pytest.mark.parametrize(
    ("stolen", "expected"),
    [
        (["big.r0"], "big.r1"),
        (["big.r0", "big.r1"], "small.r0"),
        (["big.r0", "big.r1", "small.r0"], "big.r2"),
        (["big.r0", "big.r1", "small.r0", "big.r2"], "small.r1"),
    ],
)
def test_the_next_best_region_wherever_it_is(cloud, steal, stolen, expected):
    cloud.reset(fpga_host("big", "gzip", "gzip", None), fpga_host("small", "gzip", "aes", **SMALL))
    claims = steal(*stolen)
    server = cloud.boot(wanting("gzip"))
    assert region_of(server) == expected
    assert len(claims) <= len(stolen) + 1
    assert_selection_is_what_was_claimed(cloud, server)
    assert len(server.alternates) <= 1


def test_a_warm_host_that_fails_builds_stays_behind(cloud, steal):
    cloud.reset(fpga_host("a", "gzip", "aes"), fpga_host("failing", "gzip"))
    fail_builds(cloud, "failing")
    steal("a.r0")
    assert region_of(cloud.boot(wanting("gzip"))) == "a.r1"


def test_a_retry_never_takes_an_unsafe_region_and_leaves_nothing(cloud, steal):
    cloud.reset(host("a", region("a.r0", "gzip"), region("a.r1", "aes", programmable=False)))
    claims = steal("a.r0")
    spec = cloud.request_spec(wanting("gzip"))
    with pytest.raises(NoValidHost):
        cloud.schedule(spec)
    assert len(claims) == 1
    assert cloud.placement.api.get(f"/allocations/{spec.instance_uuid}")["allocations"] == {}


def test_nor_one_that_has_just_become_unsafe(cloud, steal):
    cloud.reset(host("a", region("a.r0", "x"), region("a.r1", slots=2), region("a.r2", "old")))
    steal("a.r0", "a.r1")
    with pytest.raises(NoValidHost):
        cloud.boot(wanting("x", "y"))


def test_without_the_usages_the_retries_go_on(cloud, steal, monkeypatch):
    get = report.SchedulerReportClient.get

    def no_usages(self, url, **kwargs):
        if url.endswith("/usages"):
            raise exceptions.ConnectFailure()
        return get(self, url, **kwargs)

    monkeypatch.setattr(report.SchedulerReportClient, "get", no_usages)
    cloud.reset(fpga_host("a", "x", "y", None))
    steal("a.r0")
    assert cloud.boot(wanting("x", "y")).groups.items() >= {"1": ["a.r2"], "2": ["a.r1"]}.items()


def test_a_multiplier_of_zero_leaves_the_order_of_hosts_to_nova(cloud, steal):
    cloud.restart(FULL + "[accel_sched]\nfunction_weight_multiplier = 0")
    cloud.reset(fpga_host("big", "gzip", None), fpga_host("small", "gzip", **SMALL))
    steal("big.r0")
    assert region_of(cloud.boot(wanting("gzip"))) == "big.r1"


def test_a_later_servers_retry_leaves_an_earlier_selection_alone(cloud, steal):
    cloud.reset(host("a", region("a.r0", "gzip", slots=2), region("a.r1")))
    steal("a.r0", before_claim=2)
    servers = cloud.boot_many(2, wanting("gzip"))
    assert [region_of(server) for server in servers] == ["a.r0", "a.r1"]
    for server in servers:
        assert_selection_is_what_was_claimed(cloud, server)


def test_among_many_combinations_one_lost_claim_is_enough(cloud, steal):
    cloud.reset(fpga_host("a", "x", "y", "z", *[None] * 4))
    claims = steal("a.r1")
    server = cloud.boot(wanting("x", "y", "z"))
    assert (region_of(server, "1"), region_of(server, "3"), len(claims)) == ("a.r0", "a.r2", 2)
    assert_selection_is_what_was_claimed(cloud, server)


def test_gpus_are_retried_too(cloud, steal):
    cloud.reset(gpu_host("a", 4))
    steal("a.gpu0", "a.gpu1", "a.gpu3", resources={"PGPU": 1})
    assert region_of(cloud.boot({"resources1:PGPU": "1"})) == "a.gpu2"


def test_simultaneous_requests_fill_every_region(cloud):
    cloud.reset(*[fpga_host(name, "gzip", "aes", None) for name in "ab"])
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        servers = list(pool.map(cloud.boot, [wanting("gzip")] * 6))
    assert len({region_of(server) for server in servers}) == 6
