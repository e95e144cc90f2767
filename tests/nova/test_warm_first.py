import pytest
from keystoneauth1 import exceptions
from nova import objects
from nova.scheduler.client import report

from accel_sched.sandbox import WEIGHERS, NoValidHost, fpga_host, function_trait, host, region
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import BARE, fail_builds, function_id, our_log, region_of, wanting

CUT_OFF = WEIGHERS + "[scheduler]\nmax_placement_results = 6\n"
WARM_FIRST = CUT_OFF + "[accel_sched]\nwarm_first = true\n"


@pytest.fixture
def fleet(cloud):
    def build(warm_hosts, nova_conf=WARM_FIRST):
        cloud.restart(nova_conf)
        cold = [fpga_host(f"cold{n}", "aes", "md5") for n in range(12)]
        warm = [fpga_host(f"warm{n}", "aes", "gzip") for n in range(warm_hosts)]
        cloud.reset(*cold[:6], *warm, *cold[6:])

    return build


def questions(cloud):
    asked = [call for call in cloud.placement.requests() if "allocation_candidates" in call]
    return ["warm" if "=in:" in call else "ordinary" for call in asked]


def test_enough_warm_hosts_spare_the_ordinary_question(cloud, fleet):
    fleet(3)
    server = cloud.boot(wanting("gzip"))
    assert {region_of(s) for s in (server, *server.alternates)} == {f"warm{n}.r1" for n in range(3)}
    assert questions(cloud) == ["warm"]


def test_the_list_of_traits_is_cached(cloud, fleet):
    fleet(3)
    for function in ("gzip", "aes", "never-stored", "never-stored"):
        cloud.boot(wanting(function))
    assert sum("/traits" in call for call in cloud.placement.requests()) == 2


def test_every_stored_spelling_is_asked_for(cloud):
    cloud.restart(WARM_FIRST)
    forms = ["FUNCTION_ID_INTEL_{}", "INTEL_FUNCTION_{}", "FUNCTION_{}"]
    traits = ["CUSTOM_FPGA_" + form.format(function_id("gzip")) for form in forms]
    cloud.reset(*[host(f"h{n}", region(f"r{n}", None, trait)) for n, trait in enumerate(traits)])
    assert len(cloud.boot(wanting("gzip")).alternates) == 2
    assert questions(cloud) == ["warm"]


def test_a_function_loaded_for_the_first_time_is_found(cloud, fleet):
    fleet(0)
    cloud.delete(cloud.boot(wanting("aes")))
    cloud.program("cold11.r1", "just-loaded")
    assert region_of(cloud.boot(wanting("just-loaded"))) == "cold11.r1"


def test_a_deleted_trait_costs_no_boot(cloud, fleet):
    fleet(3)
    cloud.program("cold0.r0", "short-lived")
    cloud.delete(cloud.boot(wanting("short-lived")))
    cloud.program("cold0.r0", "aes")
    cloud.placement.api.request("DELETE", f"/traits/{function_trait('short-lived')}")
    cloud.placement.requests()
    cloud.boot(wanting("short-lived"))
    cloud.boot(wanting("short-lived"))
    assert questions(cloud) == ["warm", "ordinary", "ordinary"]


@pytest.mark.parametrize("why", ["few hosts", "build failures", "batch", "move", "server group"])
def test_when_the_ordinary_question_is_asked_too(cloud, fleet, why):
    fleet(2 if why == "few hosts" else 3)
    if why == "build failures":
        fail_builds(cloud, "warm0")
    group = objects.InstanceGroup(
        policy="anti-affinity", policies=[], members=[], hosts=[], rules={}
    )
    fields = {"move": {"ignore_hosts": ["cold0"]}, "server group": {"instance_group": group}}
    count = 4 if why == "batch" else 1
    servers = cloud.boot_many(count, wanting("gzip"), **fields.get(why, {}))
    assert all(region_of(s).startswith("warm") and region_of(s).endswith("r1") for s in servers[:3])
    requests = cloud.placement.requests()
    assert sum("allocation_candidates" in call for call in requests) == 2
    assert sum(call.startswith("PUT") for call in requests) == count


def test_losing_every_warm_region_falls_back_to_cold_ones(cloud, fleet, monkeypatch, caplog):
    fleet(3)
    claim, free = report.SchedulerReportClient.claim_resources, [f"warm{n}.r1" for n in range(3)]

    def claim_too_late(*args, **kwargs):
        while free:
            cloud.occupy(free.pop(), {FPGA: 1})
        return claim(*args, **kwargs)

    monkeypatch.setattr(report.SchedulerReportClient, "claim_resources", claim_too_late)
    cloud.boot(wanting("gzip"))
    (line,) = our_log(caplog, "INFO")
    assert "overwrites" in line


@pytest.mark.parametrize(
    "specs", [{}, BARE, {**BARE, f"trait1:{function_trait('aes')}": "required"}]
)
def test_nothing_is_added_where_warmth_is_no_choice(cloud, fleet, specs):
    fleet(3)
    cloud.boot(specs)
    assert questions(cloud) == ["ordinary"]


def test_the_request_ends_as_stock_nova_leaves_it(cloud, fleet):
    specs = {f"function:{function_id('gzip')}": "required"}
    ends = []
    for nova_conf in (WARM_FIRST, ""):
        fleet(3, nova_conf)
        group = objects.RequestGroup(requester_id="extra", resources={FPGA: 1})
        spec = cloud.request_spec(specs, requested_resources=[group])
        cloud.schedule(spec)
        assert not any("accel" in name for name in vars(spec))
        ends.append((spec.flavor.extra_specs, group.to_queryparams(), spec.root_required))
    assert ends[0] == ends[1]


def test_without_it_a_cut_off_reply_warns_once_in_a_while(cloud, fleet, caplog):
    fleet(0, CUT_OFF)
    cloud.boot(wanting("aes"))
    assert our_log(caplog, "WARNING") == []
    cloud.boot(wanting("gzip"))
    cloud.boot(wanting("gzip"))
    (line,) = our_log(caplog, "WARNING")
    assert "warm_first" in line and "max_placement_results" in line


def test_so_does_one_that_ends_in_a_refusal(cloud, caplog):
    cloud.restart(CUT_OFF)
    cloud.reset(*[host(f"h{n}", region(f"r{n}", "aes", programmable=False)) for n in range(7)])
    with pytest.raises(NoValidHost):
        cloud.boot(wanting("gzip"))
    (line,) = our_log(caplog, "WARNING")
    assert "warm_first" in line


def test_a_lost_connection_leaves_the_ordinary_question_and_the_ranking(cloud, monkeypatch):
    get = report.SchedulerReportClient.get

    def no_warm_reply(self, url, **kwargs):
        if "=in%3A" in url:
            raise exceptions.ConnectFailure()
        return get(self, url, **kwargs)

    monkeypatch.setattr(report.SchedulerReportClient, "get", no_warm_reply)
    cloud.restart(WARM_FIRST)
    cloud.reset(fpga_host("a", *"uvwxyz"))
    assert region_of(cloud.boot(wanting("x"))) == "a.r3"
    assert questions(cloud) == ["ordinary"]


def test_a_batch_that_outgrows_the_warm_hosts_releases_nothing(cloud, fleet):
    fleet(4)
    servers = cloud.boot_many(6, wanting("gzip"))
    assert sorted(region_of(server) for server in servers[:4]) == [f"warm{n}.r1" for n in range(4)]
    assert not [call for call in cloud.placement.requests() if call.startswith("DELETE")]


@pytest.mark.parametrize("nova_conf", [WEIGHERS, WEIGHERS])
def test_safe_regions_past_the_cut_are_found_before_refusing(cloud, nova_conf):
    cloud.restart(f"{nova_conf}[scheduler]\nmax_placement_results = 2\n")
    fixed = [host(f"h{n}", region(f"r{n}", "aes", programmable=False)) for n in range(20)]
    cloud.reset(*fixed[:10], fpga_host("a", None, None), *fixed[10:], fpga_host("b", None))
    assert sorted(cloud.boot(wanting("gzip")).host for _ in range(3)) == ["a", "a", "b"]
