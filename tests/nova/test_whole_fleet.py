"""Neither Nova's limit nor placement's own hides the best host. No test minds what they keep."""

import pytest
from keystoneauth1 import exceptions
from nova import objects
from nova.scheduler.client import report

from accel_sched import order
from accel_sched.model.rule import Rule, Score, Tier
from accel_sched.sandbox import (
    WEIGHERS,
    NoValidHost,
    Provider,
    fpga_host,
    function_trait,
    host,
    region,
)
from accel_sched.sandbox.hardware import FPGA
from tests import flavors
from tests.flavors import BARE, fail_builds, function_id, gpu_host, our_log, region_of, wanting

LIMITED = WEIGHERS + "[scheduler]\nmax_placement_results = 6\n"
TWO_GPUS = {"resources1:PGPU": "1", "resources2:PGPU": "1", "group_policy": "none"}


def capped(candidates, strategy="breadth-first"):
    return f"""[placement]
max_allocation_candidates = {candidates}
allocation_candidates_generation_strategy = {strategy}"""


def questions(cloud):
    def kind(question):
        return "warm" if "=in:" in question else "whole" if "=50000" in question else "sample"

    return [kind(question) for question in flavors.questions(cloud)]


def gpu_fleet(cloud, best, hosts=20, gpus=4):
    """One host has just two GPUs free."""
    cloud.reset(*(gpu_host(f"h{n}", gpus) for n in range(hosts)))
    for number in range(gpus - 2):
        cloud.occupy(f"h{best}.gpu{number}", {"PGPU": 1})


@pytest.mark.parametrize("best", [0, 11, 19])
@pytest.mark.parametrize("specs", [{"resources1:PGPU": "1"}, {"resources:PGPU": "1"}, TWO_GPUS])
def test_the_tightest_host_is_found_past_novas_limit(cloud, specs, best):
    cloud.restart(LIMITED)
    gpu_fleet(cloud, best)
    assert cloud.boot(specs).host == f"h{best}"


@pytest.mark.parametrize("best", [0, 29])
@pytest.mark.parametrize("strategy", ["breadth-first", "depth-first"])
@pytest.mark.parametrize("specs", [{"resources:PGPU": "1"}, TWO_GPUS])
def test_and_past_placements_own(cloud, specs, strategy, best):
    """Depth first, the cap may fall between two hosts, and then the reply has no sign of it."""
    cloud.restart(LIMITED, capped(100, strategy))
    gpu_fleet(cloud, best, hosts=30)
    assert cloud.boot(specs).host == f"h{best}"


@pytest.mark.parametrize("best", [0, 19])
def test_and_past_our_own_with_no_list_of_providers(cloud, monkeypatch, best):
    monkeypatch.setattr("accel_sched.engine.fetching.MAX_CANDIDATES", 25)
    gpu_fleet(cloud, best)
    cloud.placement.requests()
    assert cloud.boot(TWO_GPUS).host == f"h{best}"
    assert not [call for call in cloud.placement.requests() if "resource_providers" in call]


def test_a_reply_that_was_whole_is_not_checked_for_a_cap_again(cloud):
    gpu_fleet(cloud, 0, hosts=30)
    counts = []
    for _ in range(3):
        cloud.delete(cloud.boot(TWO_GPUS))
        counts.append(len(flavors.questions(cloud)))
    assert counts == [2, 1, 1]


@pytest.mark.parametrize("specs", [TWO_GPUS, {**TWO_GPUS, "resources3:CUSTOM_NIC": "1"}])
def test_a_refusal_does_not_make_an_uncapped_placement_list_permutations(cloud, specs):
    nics = (host(f"plain{n}", Provider(f"nic{n}", {"CUSTOM_NIC": 1})) for n in range(4))
    cloud.reset(gpu_host("a", 5), *nics)
    with pytest.raises(NoValidHost):
        cloud.boot(specs, ignore_hosts=["a"])
    assert max(question.count("PGPU") for question in flavors.questions(cloud)) == 1


def test_hosts_that_were_cut_off_and_lack_the_network_cost_few_questions(cloud):
    cloud.restart(LIMITED)
    hosts = [gpu_host(f"h{n}", 4) for n in range(8)]
    for root in hosts:
        root.children.append(flavors.network_agent(root.name))
    cloud.reset(*hosts, *(gpu_host(f"no-network{n}", 1) for n in range(20)))
    cloud.boot({"resources1:PGPU": "1"}, **flavors.with_ports(flavors.port(tied=True)))
    assert len(flavors.questions(cloud)) == 2 + 2 * 4


@pytest.mark.parametrize("strategy", ["breadth-first", "depth-first"])
def test_with_more_hosts_than_the_cap_what_stock_nova_finds_is_found(cloud, strategy):
    cloud.restart(WEIGHERS, capped(100, strategy))
    small = [gpu_host(f"h{n}", 1) for n in range(300)]
    cloud.reset(*small[:150], gpu_host("fits", 2), *small[150:])
    assert cloud.boot({**TWO_GPUS, "group_policy": "isolate"}).host == "fits"


@pytest.mark.parametrize("best", [0, 19])
def test_ports_that_cannot_be_folded_do_not_hide_it(cloud, best):
    cloud.restart(LIMITED)
    hosts = [gpu_host(f"h{n}", 2 if n == best else 4) for n in range(20)]
    for root in hosts:
        root.children.append(flavors.network_agent(root.name))
    cloud.reset(*hosts, gpu_host("no-network", 1))
    ports = flavors.with_ports(flavors.port(tied=True))
    assert cloud.boot({"resources1:PGPU": "1"}, **ports).host == f"h{best}"


@pytest.mark.parametrize("best", [0, 19])
def test_nor_does_a_second_class_in_the_unsuffixed_group(cloud, best):
    cloud.restart(LIMITED)
    sizes = (2 if n == best else 4 for n in range(20))
    cloud.reset(
        *(gpu_host(f"h{n}", s, inventory={"CUSTOM_LICENCE": 1}) for n, s in enumerate(sizes))
    )
    assert cloud.boot({"resources:PGPU": "1", "resources:CUSTOM_LICENCE": "1"}).host == f"h{best}"


@pytest.mark.parametrize("best", [0, 19])
def test_a_host_that_is_warm_for_one_of_two_functions_is_found(cloud, best):
    cloud.restart(LIMITED)
    cloud.reset(*(fpga_host(f"h{n}", None, "aes" if n == best else None) for n in range(20)))
    server = cloud.boot(wanting("gzip", "aes"))
    assert (region_of(server, "1"), region_of(server, "2")) == (f"h{best}.r0", f"h{best}.r1")


def test_safe_regions_are_found_among_many_unsafe_ones(cloud):
    cloud.restart(LIMITED)
    fixed = [host(f"h{n}", region(f"r{n}", "aes", programmable=False)) for n in range(20)]
    cloud.reset(*fixed[:10], fpga_host("a", None, None), *fixed[10:], fpga_host("b", None))
    assert sorted(cloud.boot(wanting("gzip")).host for _ in range(3)) == ["a", "a", "b"]


def test_a_cap_that_is_set_while_the_scheduler_runs_costs_no_boot(cloud):
    cloud.reset(*(gpu_host(f"h{n}", 2) for n in range(60)))
    cloud.delete(cloud.boot(TWO_GPUS))
    cloud.placement.configure(capped(100, "depth-first"))
    names = [f"h{n}" for n in range(60)]
    for name in names[::10]:
        assert cloud.boot(TWO_GPUS, ignore_hosts=sorted({*names} - {name})).host == name


def test_a_licence_does_not_give_a_plain_server_more_hosts(cloud, monkeypatch):
    monkeypatch.setattr("accel_sched.engine.cycle.ENOUGH_HOSTS", 1)
    cloud.restart(LIMITED)
    cloud.reset(*(host(f"h{n}", inventory={"CUSTOM_LICENCE": 1}) for n in range(12)))
    loads = flavors.spy_on_loads(cloud, monkeypatch)
    cloud.boot({"resources:CUSTOM_LICENCE": "1"})
    assert list(map(len, loads)) == [6]


def test_a_plain_server_gets_novas_own_query_and_all_of_its_plain_hosts(cloud, monkeypatch):
    cloud.restart(LIMITED.replace("= 6", "= 100"))
    cloud.reset(*(gpu_host(f"h{n}", n % 2) for n in range(100)))
    loads = flavors.spy_on_loads(cloud, monkeypatch)
    cloud.boot({})
    assert (list(map(len, loads)), questions(cloud)) == ([50], ["sample"])


class TestALargeFleet:
    """Once a worker has seen that the fleet is large, it asks about the warm regions first."""

    @pytest.fixture
    def fleet(self, cloud, monkeypatch):
        monkeypatch.setattr("accel_sched.engine.fetching.LARGE_REPLY", 3)

        def build(warm_hosts, nova_conf=LIMITED, others=()):
            cloud.restart(nova_conf)
            cold = [fpga_host(f"cold{n}", "aes", "md5") for n in range(12)]
            warm = [fpga_host(f"warm{n}", "aes", "gzip") for n in range(warm_hosts)]
            cloud.reset(*cold[:6], *warm, *others, *cold[6:])
            cloud.delete(cloud.boot(BARE))
            cloud.placement.requests()

        return build

    def test_enough_warm_hosts_spare_every_other_question(self, cloud, fleet):
        fleet(3)
        server = cloud.boot(wanting("gzip"))
        landed = {region_of(one) for one in (server, *server.alternates)}
        assert (landed, questions(cloud)) == ({f"warm{n}.r1" for n in range(3)}, ["warm"])

    def test_a_rule_that_only_the_hosts_bring_into_play_sees_them_all(
        self, cloud, fleet, monkeypatch
    ):
        class OnlyCold(Rule):
            def applies(self, context):
                return bool(context.accelerator_classes)

            def score(self, context, option):
                return Score(option.host.name != "cold7")

        fleet(3)
        monkeypatch.setitem(order.ORDER, Tier.SERVER_GROUP, [OnlyCold()])
        assert cloud.boot(wanting("gzip", strength="preferred")).host == "cold7"

    def test_a_sample_is_enough_for_the_alternates(self, cloud, fleet):
        fleet(1)
        server = cloud.boot(wanting("gzip"))
        assert (region_of(server), len(server.alternates)) == ("warm0.r1", 2)
        assert questions(cloud) == ["warm", "sample"]

    @pytest.mark.parametrize("why", ["none is free", "failed builds", "a move", "a batch"])
    def test_a_cold_server_chooses_from_the_whole_fleet(self, cloud, fleet, why):
        fleet(1, others=[fpga_host("blank", None)])
        if why == "none is free":
            cloud.occupy("warm0.r1", {FPGA: 1})
        if why == "failed builds":
            fail_builds(cloud, "warm0")
        fields = {"ignore_hosts": ["warm0"]} if why == "a move" else {}
        servers = cloud.boot_many(2 if why == "a batch" else 1, wanting("gzip"), **fields)
        asked = [question for question in questions(cloud) if question != "sample"]
        assert (servers[-1].host, asked) == ("blank", ["warm", "whole"])

    @pytest.mark.parametrize("why", ["no function", "a trait", "a group", "a large multiplier"])
    def test_it_does_not_where_a_warm_host_is_not_sure_to_win(self, cloud, fleet, why):
        large = "[filter_scheduler]\nram_weight_multiplier = 200" * (why == "a large multiplier")
        fleet(3, LIMITED + large)
        by_trait = {**BARE, f"trait1:{function_trait('aes')}": "required"}
        specs = {"no function": BARE, "a trait": by_trait}.get(why, wanting("gzip"))
        group = flavors.group_with_members(cloud, "soft-affinity") if why == "a group" else None
        cloud.boot(specs, instance_group=group)
        assert questions(cloud) == ["whole"]

    @pytest.mark.parametrize(
        "key",
        [
            "trait1:CUSTOM_FAST=required",
            "trait:CUSTOM_FAST=required",
            "trait1:CUSTOM_SLOW=forbidden",
        ],
    )
    def test_traits_keep_their_meaning_in_the_warm_question(self, cloud, fleet, key):
        fast, slow = ["CUSTOM_FAST"], ["CUSTOM_SLOW"]
        on_region = host("on-region", region("r0", "gzip", *fast), traits=slow)
        on_host = host("on-host", region("r1", "gzip", *slow), traits=fast)
        fleet(0, others=[on_region, on_host])
        specs = {**wanting("gzip"), **dict([key.split("=")])}
        server = cloud.boot(specs)
        assert server.host == ("on-host" if key.startswith("trait:") else "on-region")
        assert {one.host for one in server.alternates}.isdisjoint({"on-host", "on-region"})

    def test_shared_storage_keeps_a_host_in_the_warm_question(self, cloud, fleet):
        fleet(3)
        flavors.share_storage(cloud, ["warm0", "warm1", "warm2"])
        server = cloud.boot(wanting("gzip"))
        assert (server.groups[""], questions(cloud)) == (["storage", server.host], ["warm"])

    def test_the_list_of_traits_is_cached(self, cloud, fleet):
        fleet(3)
        for function in ("gzip", "aes", "never-stored", "never-stored"):
            cloud.boot(wanting(function))
        assert sum(call.startswith("GET /traits") for call in cloud.placement.requests()) == 2

    def test_every_stored_spelling_is_asked_for(self, cloud, fleet):
        forms = ["FUNCTION_ID_INTEL_{}", "INTEL_FUNCTION_{}", "FUNCTION_{}"]
        traits = ["CUSTOM_FPGA_" + form.format(function_id("gzip")) for form in forms]
        fleet(0, others=[host(f"h{n}", region(f"r{n}", None, t)) for n, t in enumerate(traits)])
        assert len(cloud.boot(wanting("gzip")).alternates) == 2
        assert questions(cloud) == ["warm"]

    def test_a_function_loaded_for_the_first_time_is_found(self, cloud, fleet):
        fleet(0)
        cloud.delete(cloud.boot(wanting("aes")))
        cloud.program("cold11.r1", "just-loaded")
        assert region_of(cloud.boot(wanting("just-loaded"))) == "cold11.r1"

    def test_a_deleted_trait_costs_no_boot(self, cloud, fleet):
        fleet(3)
        cloud.program("cold0.r0", "short-lived")
        cloud.delete(cloud.boot(wanting("short-lived")))
        cloud.program("cold0.r0", "aes")
        cloud.placement.api.request("DELETE", f"/traits/{function_trait('short-lived')}")
        cloud.placement.requests()
        cloud.boot(wanting("short-lived"))
        cloud.boot(wanting("short-lived"))
        assert questions(cloud) == ["warm", "whole", "whole"]

    def test_losing_every_warm_region_falls_back_to_cold_ones(
        self, cloud, fleet, monkeypatch, caplog
    ):
        fleet(3)
        claim, free = (
            report.SchedulerReportClient.claim_resources,
            [f"warm{n}.r1" for n in range(3)],
        )

        def claim_too_late(*args, **kwargs):
            while free:
                cloud.occupy(free.pop(), {FPGA: 1})
            return claim(*args, **kwargs)

        monkeypatch.setattr(report.SchedulerReportClient, "claim_resources", claim_too_late)
        cloud.boot(wanting("gzip"))
        assert "overwrites" in our_log(caplog, "INFO")[-1]

    @pytest.mark.parametrize(("lost", "left"), [("=in%3A", ["whole"]), ("=50000", ["sample"])])
    def test_a_question_of_ours_that_fails_costs_no_boot(
        self, cloud, fleet, monkeypatch, lost, left
    ):
        fleet(3)
        get = report.SchedulerReportClient.get

        def failing(self, url, **kwargs):
            if lost in url:
                raise exceptions.ConnectFailure()
            return get(self, url, **kwargs)

        monkeypatch.setattr(report.SchedulerReportClient, "get", failing)
        cloud.boot(wanting("gzip"))
        assert questions(cloud)[:1] == left

    def test_a_batch_that_outgrows_the_warm_hosts_releases_nothing(self, cloud, fleet):
        fleet(4)
        servers = cloud.boot_many(6, wanting("gzip"))
        assert sorted(map(region_of, servers[:4])) == [f"warm{n}.r1" for n in range(4)]
        assert not [call for call in cloud.placement.requests() if call.startswith("DELETE")]

    def test_the_request_ends_as_stock_nova_leaves_it(self, cloud, fleet):
        specs = {f"function:{function_id('gzip')}": "required"}
        ends = []
        for nova_conf in (LIMITED, ""):
            fleet(3, nova_conf)
            group = objects.RequestGroup(requester_id="extra", resources={FPGA: 1})
            spec = cloud.request_spec(specs, requested_resources=[group])
            cloud.schedule(spec)
            assert not any("accel" in name for name in vars(spec))
            ends.append((spec.flavor.extra_specs, group.to_queryparams(), spec.root_required))
        assert ends[0] == ends[1]
