"""Which host and region one server gets."""

import pytest
from nova import objects

from accel_sched.sandbox import (
    FULL,
    STOCK,
    WEIGHERS,
    NoValidHost,
    Provider,
    fpga_host,
    function_trait,
    host,
    region,
)
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import (
    BARE,
    SMALL,
    fail_builds,
    function_id,
    group_with_members,
    our_log,
    region_of,
    set_aggregate,
    wanting,
)
from tests.nova import cyborg

FILTER_ALONE = FULL.replace(",accel_sched.all_weighers", "")


@pytest.fixture
def two_hosts(cloud):
    cloud.reset(fpga_host("big", None, "aes"), fpga_host("small", "md5", "gzip", None, **SMALL))
    return cloud


@pytest.mark.parametrize("nova_conf", [WEIGHERS, FULL])
def test_a_warm_region_beats_a_roomier_host(two_hosts, nova_conf):
    two_hosts.restart(nova_conf)
    assert region_of(two_hosts.boot(wanting("gzip"))) == "small.r1"


def test_a_scheduler_without_the_plugin_is_untouched_by_the_wrapping(two_hosts, caplog):
    two_hosts.restart(STOCK)
    assert two_hosts.boot(wanting("gzip")).host == "big"
    assert our_log(caplog, "INFO") == []


@pytest.mark.parametrize("fields", [{}, {"force_hosts": ["a"]}, {"force_nodes": ["a"]}])
def test_a_lone_or_forced_host_gives_its_warm_region(cloud, fields):
    cloud.reset(fpga_host("a", *"uvwxyz"))
    assert [region_of(cloud.boot(wanting(f), **fields)) for f in "ywu"] == ["a.r4", "a.r2", "a.r0"]


def test_alternates_and_moves_name_their_best_regions(cloud):
    cloud.reset(fpga_host("a", "gzip"), fpga_host("b", *"uvw", None), fpga_host("c", *"uv", "gzip"))
    first = cloud.boot(wanting("gzip"), ignore_hosts=["a"])
    assert [region_of(s) for s in (first, *first.alternates)] == ["c.r2", "b.r3"]


def test_a_rebuild_stays_where_it_is(two_hosts):
    where = {"force_hosts": ["big"], "force_nodes": ["big"]}
    hints = {"_nova_check_type": ["rebuild"]}
    assert two_hosts.boot(wanting("gzip"), scheduler_hints=hints, **where).host == "big"


def test_the_unsuffixed_group(two_hosts):
    specs = {f"resources:{FPGA}": "1", f"function:{function_id('gzip')}": "preferred"}
    assert two_hosts.boot(specs).groups[""] == ["small", "small.r1"]


def test_more_warm_groups_win(cloud):
    cloud.reset(fpga_host("big", "gzip", None), fpga_host("small", "aes", None, "gzip", **SMALL))
    server = cloud.boot(wanting("gzip", "aes"))
    assert (region_of(server, "1"), region_of(server, "2")) == ("small.r2", "small.r0")


def test_the_flat_model_tests_only_programmability(cloud):
    def flat(name, function, *traits, **size):
        return host(name, inventory={FPGA: 2}, traits=[function_trait(function), *traits], **size)

    cloud.reset(flat("fixed", "aes"), flat("open", "md5", "CUSTOM_PROGRAMMABLE", **SMALL))
    cloud.occupy("open", {FPGA: 1})
    assert cloud.boot(wanting("aes")).host == "fixed"
    assert cloud.boot(wanting("gzip")).host == "open"


def test_a_sites_own_trait_and_class(cloud):
    site = "function_trait_patterns = CUSTOM_AFU_{id}\nfpga_resource_classes = CUSTOM_SLOT"
    cloud.restart(f"{WEIGHERS}\n[accel_sched]\n{site}")
    slots = [Provider(f"a.{n}", {"CUSTOM_SLOT": 1}, [f"CUSTOM_AFU_{n}"]) for n in range(6)]
    cloud.reset(host("a", *slots))
    assert (
        region_of(cloud.boot({"resources1:CUSTOM_SLOT": "1", "function1:4": "required"})) == "a.4"
    )


@pytest.mark.parametrize("specs", [wanting("gzip"), BARE])
def test_blank_goes_first_and_then_the_spare_copy(cloud, specs):
    cloud.reset(fpga_host("big", "only"), fpga_host("small", "spare", None, "spare", **SMALL))
    assert region_of(cloud.boot(specs)) == "small.r1"
    assert region_of(cloud.boot(specs)) in ("small.r0", "small.r2")


@pytest.mark.parametrize(
    "specs", [wanting("aes"), {**BARE, f"trait1:{function_trait('aes')}": "required"}]
)
def test_a_function_in_demand_is_spared(cloud, specs):
    cloud.reset(fpga_host("big", "aes"), fpga_host("small", "md5", **SMALL))
    cloud.delete(cloud.boot(specs))
    assert cloud.boot(wanting("gzip")).host == "small"


def test_equal_regions_are_taken_at_random(cloud):
    cloud.reset(fpga_host("a", *["gzip"] * 8))
    taken = set()
    for _ in range(10):
        server = cloud.boot(wanting("gzip"))
        taken.add(region_of(server))
        cloud.delete(server)
    assert len(taken) > 1


@pytest.mark.parametrize(
    ("policy", "member_on"), [("soft-affinity", "big"), ("soft-anti-affinity", "small")]
)
def test_a_soft_policy_picks_the_host_and_we_the_region(two_hosts, policy, member_on):
    two_hosts.scheduler.host_manager._instance_info[member_on]["instances"]["m"] = (
        objects.Instance()
    )
    group = objects.InstanceGroup(
        policy=policy, policies=[policy], members=["m"], hosts=[], rules={}
    )
    assert region_of(two_hosts.boot(wanting("gzip"), instance_group=group)) == "big.r0"


def test_warmth_gives_way_to_build_failures(two_hosts):
    fail_builds(two_hosts, "small")
    assert two_hosts.boot(wanting("gzip")).host == "big"


def test_placement_is_asked_only_what_nova_asks(two_hosts):
    two_hosts.boot(wanting("gzip"))
    asked = [call.split("?")[0].split("/")[1] for call in two_hosts.placement.requests()]
    assert asked == ["allocation_candidates", "allocations", "allocations"]


def test_one_line_for_each_accelerator_server_says_where_and_why(two_hosts, caplog):
    two_hosts.boot({})
    servers = two_hosts.boot_many(4, wanting("gzip"))
    lines = our_log(caplog, "INFO")
    for server, line, why in zip(servers, lines, ["warm", "blank", "blank", "overwrites"]):
        assert line.startswith(f"Server {server.uuid} goes to {server.host}: group 1 on ")
        assert f"{Provider(region_of(server)).uuid}: {why}" in line


class TestSafety:
    @pytest.fixture(params=["busy", "fixed"])
    def only_unsafe(self, cloud, request):
        cloud.reset(host("a", region("a.r0", "aes", slots=4, programmable=request.param == "busy")))
        if request.param == "busy":
            cloud.occupy("a.r0", {FPGA: 1})
        return cloud

    @pytest.mark.parametrize("fields", [{}, {"force_hosts": ["a"]}])
    @pytest.mark.parametrize("nova_conf", [WEIGHERS, FULL, FILTER_ALONE])
    def test_it_is_refused_and_the_log_says_why(self, only_unsafe, caplog, nova_conf, fields):
        only_unsafe.restart(nova_conf)
        with pytest.raises(NoValidHost):
            only_unsafe.boot(wanting("gzip"), **fields)
        line, cause = our_log(caplog, "INFO")
        assert "has no host (function)" in cause
        assert "another server is using it" in line or "nothing would load" in line

    @pytest.mark.parametrize("specs", [wanting("aes"), wanting("gzip", strength="preferred"), BARE])
    def test_warm_preferred_and_bare_are_never_refused(self, only_unsafe, specs):
        assert only_unsafe.boot(specs).host == "a"

    def test_a_preference_that_cannot_be_met_ranks_last(self, cloud):
        fixed = host("big", region("big.r0", programmable=False))
        cloud.reset(fixed, fpga_host("small", "aes", **SMALL))
        specs = wanting("gzip", strength="preferred")
        assert [cloud.boot(specs).host for _ in "12"] == ["small", "big"]

    def test_the_filter_alone_leaves_the_order_of_hosts_to_nova(self, two_hosts):
        two_hosts.restart(FILTER_ALONE)
        assert region_of(two_hosts.boot(wanting("gzip"))) == "big.r0"

    @pytest.mark.parametrize("held", ["unsafe", "risky"])
    @pytest.mark.parametrize("pull", ["soft group", "failed build", "multiplier", "subset"])
    def test_nothing_outweighs_it(self, cloud, services, held, pull):
        lines = {"multiplier": "ram_weight_multiplier = 1e9", "subset": "host_subset_size = 2"}
        cloud.restart(f"{WEIGHERS}{lines.get(pull, '')}\n{services.nova_conf()}")
        cyborg.add_bitstream(services, "gzip")
        busy = cyborg.device("busy.r0", {"unsafe": "aes", "risky": "gzip"}[held])
        for _ in range(4 if pull == "subset" else 1):
            cloud.reset(host("busy", busy), host("safe", cyborg.device("safe.r0"), **SMALL))
            cloud.occupy("busy.r0", {"FPGA": 1})
            if pull == "failed build":
                fail_builds(cloud, "safe")
            group = (
                group_with_members(cloud, "soft-affinity", "busy") if pull == "soft group" else None
            )
            assert cyborg.boot(cloud, "gzip", instance_group=group).host == "safe"

    def test_only_one_function_goes_on_a_region(self, cloud):
        cloud.reset(host("a", region("a.r0", slots=2)))
        with pytest.raises(NoValidHost):
            cloud.boot(wanting("gzip", "aes"))
        assert cloud.boot(wanting("gzip", "gzip")).host == "a"

    def test_other_accelerators_pass(self, cloud):
        cloud.reset(host("a", Provider("a.clock", {"CUSTOM_ACCELERATOR_HPTS": 1})))
        assert region_of(cloud.boot({"resources1:CUSTOM_ACCELERATOR_HPTS": "1"})) == "a.clock"


class TestMalformedKeys:
    FORGERY = {"others1": "function:3afb=required\nERROR nova \x1b[31m forged"}  # noqa: RUF012

    def test_they_are_refused_in_one_line(self, two_hosts, caplog):
        with pytest.raises(NoValidHost):
            two_hosts.boot({**BARE, **self.FORGERY})
        (line,) = our_log(caplog, "WARNING")
        assert "others1" in line and "forged" in line and line.isprintable()

    def test_for_a_plain_server_they_are_only_logged(self, two_hosts, caplog):
        assert two_hosts.boot(self.FORGERY).host == "big"
        assert len(our_log(caplog, "WARNING")) == 1


class TestMultiplier:
    def boot_with(self, cloud, *values):
        for number, value in enumerate(values):
            metadata = {"function_weight_multiplier": value}
            aggregate = objects.Aggregate(id=number, name="x", hosts=["small"], metadata=metadata)
            cloud.scheduler.update_aggregates(cloud.context, [aggregate])
        server = cloud.boot(wanting("gzip"))
        cloud.delete(server)
        return server.host

    def test_zero_leaves_hosts_to_nova(self, two_hosts):
        two_hosts.restart(WEIGHERS + "[accel_sched]\nfunction_weight_multiplier = 0")
        assert self.boot_with(two_hosts) == "big"
        assert self.boot_with(two_hosts, "50") == "small"

    @pytest.mark.parametrize("raised", ["blank", "cold"])
    def test_a_raised_one_never_lifts_a_cold_host_over_a_warm_one(self, cloud, raised):
        cloud.reset(fpga_host("warm", "gzip"), fpga_host("blank", None), fpga_host("cold", "aes"))
        set_aggregate(cloud, [raised], function_weight_multiplier="500")
        assert cloud.boot(wanting("gzip")).host == "warm"

    def test_the_least_of_the_aggregates_counts(self, two_hosts):
        assert self.boot_with(two_hosts, "500", "0") == "big"

    @pytest.mark.parametrize("value", ["nan", "inf", "-inf", "1e999", "lots", ""])
    def test_nonsense_falls_back_with_one_warning(self, two_hosts, caplog, value):
        assert [self.boot_with(two_hosts, value) for _ in "12"] == ["small", "small"]
        (line,) = our_log(caplog, "WARNING")
        assert repr(value) in line
