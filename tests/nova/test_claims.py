"""Claims that fail: few further tries, the right one, and never two devices for one server."""

import concurrent.futures
import datetime
import json

import pytest
import requests
from keystoneauth1 import exceptions
from nova import objects
from nova.scheduler import filters
from nova.scheduler.client import report
from oslo_utils import timeutils

from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider, fpga_host, host, region
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import (
    SMALL,
    fail_builds,
    function_id,
    gpu_host,
    held_by,
    our_log,
    questions,
    region_of,
    share_storage,
    spy_on_loads,
    wanting,
)

UNPACKED = WEIGHERS + "[accel_sched]\npacking_weight_multiplier = 0\n"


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
    cloud.restart(UNPACKED)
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
    cloud.reset(host("a", region("a.r0", "x"), region("a.r1", slots=2)))
    steal("a.r0", "a.r1")
    with pytest.raises(NoValidHost):
        cloud.boot(wanting("x"))


def test_without_a_fresh_reply_the_next_host_is_tried(cloud, steal, monkeypatch):
    get = report.SchedulerReportClient.get

    def no_fresh_reply(self, url, **kwargs):
        if "in_tree" in url:
            raise exceptions.ConnectFailure()
        return get(self, url, **kwargs)

    monkeypatch.setattr(report.SchedulerReportClient, "get", no_fresh_reply)
    cloud.reset(fpga_host("a", "x", None), fpga_host("b", "y"))
    steal("a.r0")
    assert region_of(cloud.boot(wanting("x"))) == "b.r0"


def test_a_multiplier_of_zero_leaves_the_order_of_hosts_to_nova(cloud, steal):
    cloud.restart(UNPACKED + "function_weight_multiplier = 0")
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


@pytest.fixture
def answer_claims(monkeypatch):
    """``answer(number, send)`` stands in for each PUT of a claim. Returns the list of them."""

    def arrange(answer):
        put, seen = report.SchedulerReportClient.put, []

        def intercept(self, url, data, **kwargs):
            if "mappings" not in (data or {}) and not (data or {}).get("allocations"):
                return put(self, url, data, **kwargs)
            seen.append(url)
            return answer(len(seen), lambda: put(self, url, data, **kwargs))

        monkeypatch.setattr(report.SchedulerReportClient, "put", intercept)
        monkeypatch.setattr(report.random, "uniform", lambda *_: 0)  # Nova's pause between tries.
        return seen

    return arrange


def failure(status, code="placement.undefined_code"):
    reply = requests.Response()
    reply.status_code = status
    reply._content = json.dumps({"errors": [{"code": code, "detail": "no"}]}).encode()
    return reply


@pytest.mark.parametrize("nova_conf", [STOCK, WEIGHERS])
@pytest.mark.parametrize("resource_class", ["VGPU", "SRIOV_NET_VF"])
def test_a_host_whose_memory_went_gets_one_claim(cloud, steal, nova_conf, resource_class):
    cloud.restart(nova_conf)
    cloud.reset(gpu_host("a", 32, resource_class, ram=4096))
    claims = steal("a", resources={"MEMORY_MB": 4096})
    with pytest.raises(NoValidHost):
        cloud.boot({f"resources1:{resource_class}": "1"})
    assert len(claims) == 1


@pytest.mark.parametrize(("nova_conf", "most"), [(STOCK, 12), (WEIGHERS, 12 + 4)])
def test_a_placement_that_refuses_all_gets_few_more_claims(cloud, answer_claims, nova_conf, most):
    cloud.restart(nova_conf)
    cloud.reset(*[fpga_host(f"h{n}", *[None] * 4) for n in range(12)])
    claims = answer_claims(lambda number, send: failure(409))
    with pytest.raises(NoValidHost):
        cloud.boot(wanting("gzip"))
    assert 12 <= len(claims) <= most
    assert sum("allocation_candidates" in call for call in cloud.placement.requests()) <= 5


def test_a_host_that_was_given_up_is_no_alternate(cloud, answer_claims):
    cloud.reset(fpga_host("a", "gzip"), fpga_host("b", None), fpga_host("c", "aes"))
    answer_claims(lambda number, send: failure(409) if number <= 3 else send())
    server = cloud.boot(wanting("gzip"))
    assert [one.host for one in (server, *server.alternates)] == ["b", "c"]


def test_contention_alone_does_not_give_up_a_warm_region(cloud, answer_claims):
    cloud.reset(fpga_host("a", "aes", "gzip"), fpga_host("b", None))
    conflict = failure(409, "placement.concurrent_update")
    answer_claims(lambda number, send: conflict if number <= 4 else send())
    assert region_of(cloud.boot(wanting("gzip"))) == "a.r1"


@pytest.mark.parametrize("loss", ["500", "connection", "500, and then blind"])
@pytest.mark.parametrize("specs", [{}, wanting("gzip")])
def test_a_claim_that_went_through_is_not_made_twice(
    cloud, answer_claims, monkeypatch, loss, specs
):
    cloud.reset(fpga_host("a", "gzip", "gzip"), fpga_host("b", "gzip"))
    get, blind = report.SchedulerReportClient.get, []

    def lose_the_reply(number, send):
        reply = send()
        if number > 1:
            return reply
        if loss == "connection":
            raise exceptions.ConnectFailure()
        blind.extend([True] * ("blind" in loss))
        return failure(500)

    def get_unless_blind(self, url, **kwargs):
        return failure(500) if blind and blind.pop() else get(self, url, **kwargs)

    monkeypatch.setattr(report.SchedulerReportClient, "get", get_unless_blind)
    answer_claims(lose_the_reply)
    assert_selection_is_what_was_claimed(cloud, cloud.boot(specs))


def test_a_claim_that_cannot_be_released_is_logged(cloud, answer_claims, monkeypatch, caplog):
    cloud.reset(fpga_host("a", "gzip"))

    def commit_and_go_down(number, send):
        send()
        monkeypatch.setattr(report.SchedulerReportClient, "get", lambda *_, **__: failure(500))
        return failure(500)

    answer_claims(commit_and_go_down)
    spec = cloud.request_spec(wanting("gzip"))
    with pytest.raises(NoValidHost):
        cloud.schedule(spec)
    (line,) = our_log(caplog, "WARNING")
    assert spec.instance_uuid in line and held_by(cloud, spec.instance_uuid)


@pytest.fixture
def lose(cloud, monkeypatch):
    """A rival takes the device of each of our first few claims, just before we do."""

    def arrange(count, resource_class, then=lambda: None):
        claim, lost = report.SchedulerReportClient.claim_resources, []

        def claim_too_late(self, context, server, candidate, *args, **kwargs):
            if len(lost) < count:
                [uuid] = (
                    u
                    for u, a in candidate["allocations"].items()
                    if resource_class in a["resources"]
                )
                lost.append(cloud.name_of(uuid))
                cloud.occupy(lost[-1], {resource_class: 1})
                then()
            return claim(self, context, server, candidate, *args, **kwargs)

        monkeypatch.setattr(report.SchedulerReportClient, "claim_resources", claim_too_late)

    return arrange


@pytest.mark.parametrize("first_hosts", [1, 32])
def test_a_claim_lost_late_does_not_make_hosts_look_dead(
    cloud, lose, monkeypatch, request, first_hosts
):
    def a_minute_passes():
        timeutils.set_time_override(timeutils.utcnow() + datetime.timedelta(seconds=61))
        for service in objects.ServiceList.get_all(cloud.context):
            service.last_seen_up = timeutils.utcnow()
            service.save()

    request.addfinalizer(timeutils.clear_time_override)
    monkeypatch.setattr("accel_sched.engine.screening.FIRST_HOSTS", first_hosts)
    cloud.restart(f"{WEIGHERS}[DEFAULT]\nservice_down_time = 60")
    cloud.reset(*(fpga_host(name, "gzip", "gzip") for name in "abc"))
    lose(2, FPGA, a_minute_passes)
    assert len(cloud.boot_many(4, wanting("gzip"))) == 4


@pytest.mark.parametrize("suffix", ["1", ""])
def test_a_lost_claim_keeps_a_host_whose_disk_is_shared(cloud, lose, suffix):
    cloud.reset(fpga_host("warm", "gzip", "gzip"), fpga_host("cold", "aes", "aes"))
    share_storage(cloud, ["warm", "cold"])
    lose(1, FPGA)
    specs = {f"resources{suffix}:{FPGA}": "1", f"function:{function_id('gzip')}": "required"}
    assert cloud.boot(specs).host == "warm"


def test_a_lost_claim_filters_only_its_own_host_again(cloud, lose):
    seen = []

    class Counting(filters.BaseHostFilter):
        def host_passes(self, host_state, spec):
            return not seen.append(host_state.host)

    cloud.scheduler.host_manager.enabled_filters.append(Counting())
    cloud.reset(*(gpu_host(f"h{n}", 4) for n in range(12)), gpu_host("tight", 4))
    cloud.occupy("tight.gpu0", {"PGPU": 1})
    lose(2, "PGPU")
    assert cloud.boot({"resources1:PGPU": "1"}).host == "tight"
    assert (len(seen), seen[8:]) == (10, ["tight", "tight"])


def test_after_a_lost_race_servers_spread_over_hosts_that_are_about_as_good(cloud, lose):
    landed = set()
    for _ in range(16):
        cloud.reset(*(gpu_host(f"h{n}", 4, ram=100_000 + n) for n in range(6)))
        for name in ("h0.gpu0", "h0.gpu1", "h0.gpu2", "h1.gpu0", "h1.gpu1", "h2.gpu0", "h3.gpu0"):
            cloud.occupy(name, {"PGPU": 1})
        lose(1, "PGPU")
        landed.add(cloud.boot({"resources1:PGPU": "1"}).host)
        assert len(questions(cloud)) == 1
    assert len(landed) > 1 and landed <= {"h1", "h2", "h3"}


def test_they_also_spread_over_hosts_that_nova_had_yet_to_load(cloud, lose):
    def lands_past_the_eight_tightest():
        cloud.reset(*(gpu_host(f"h{n}", 4, ram=100_000 + n) for n in range(24)))
        for number in range(24):
            for gpu in range(3 if number < 8 else 2):
                cloud.occupy(f"h{number}.gpu{gpu}", {"PGPU": 1})
        lose(1, "PGPU")
        return int(cloud.boot({"resources1:PGPU": "1"}).host.removeprefix("h")) >= 8

    assert any(lands_past_the_eight_tightest() for _ in range(16))


def test_lost_claims_on_the_best_host_load_no_further_hosts(cloud, lose, monkeypatch):
    cloud.reset(gpu_host("tight", 4), *(gpu_host(f"h{n}", 4) for n in range(60)))
    cloud.occupy("tight.gpu0", {"PGPU": 1})
    loads = spy_on_loads(cloud, monkeypatch)
    lose(2, "PGPU")
    assert (cloud.boot({"resources1:PGPU": "1"}).host, len(loads)) == ("tight", 1)


def test_warm_regions_that_racers_took_are_not_all_tried_in_turn(cloud, steal):
    cloud.reset(*(fpga_host(f"h{n}", "gzip") for n in range(8)), fpga_host("blank", None))
    claims = steal(*(f"h{n}.r0" for n in range(8)))
    assert cloud.boot(wanting("gzip")).host == "blank"
    assert (len(claims), len(questions(cloud))) == (3, 2)


def test_a_placement_that_refuses_all_does_not_get_a_claim_for_each_of_many_hosts(
    cloud, answer_claims, monkeypatch
):
    monkeypatch.setattr("accel_sched.engine.screening.MAX_LOST_CLAIMS", 10)
    cloud.reset(*(gpu_host(f"h{n}", 1) for n in range(100)))
    claims = answer_claims(lambda number, send: failure(409))
    with pytest.raises(NoValidHost):
        cloud.boot({"resources1:PGPU": "1"})
    assert len(claims) == 32
