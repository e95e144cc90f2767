"""check, explain and why on flavors that are to stay in one rack."""

import pytest

from accel_sched.sandbox import NoValidHost, Provider, host
from tests.commands.gpu_sites import RACKS, machine
from tests.decisions import recording_to
from tests.sites.pci import Mode

KEY = "others:together:rack"
REQUIRED, PREFERRED = {KEY: "required"}, {KEY: "preferred"}
PGPU = {"resources:PGPU": "1"}


def racked():
    """Rack a has one host, b has two and c has three. Each host takes one server of two GPUs."""
    names = "a1", "b1", "b2", "c1", "c2", "c3"
    return [machine(name, rack=name[0], spine="s") for name in names]


def chosen(result):
    """Each server's first row."""
    firsts = {row["Server"]: row for row in reversed(result.rows)}
    return [firsts[number] for number in sorted(firsts)]


class TestCheck:
    @pytest.mark.parametrize("mode", Mode)
    def test_a_rack_is_no_card_and_needs_no_pci_in_placement(self, gpu_site, mode):
        site = gpu_site.start(mode, *racked())
        assert gpu_site.check("gpu:2", {"others:together:RACK": "required"}) == {}
        assert {guest.host for guest in site.boot_many(2, "gpu:2", REQUIRED)} == {"b1", "b2"}

    def test_the_hosts_that_could_serve_are_in_no_rack(self, gpu_site):
        site = gpu_site.start(Mode.PLACEMENT, machine("gpus"), machine("plain", 0, rack="a"))
        assert gpu_site.check("gpu:1", REQUIRED).keys() == {"error no-aggregate"}
        assert gpu_site.check("gpu:1", PREFERRED).keys() == {"warning no-aggregate"}
        with pytest.raises(NoValidHost):
            site.boot("gpu:1", REQUIRED)

    def test_with_the_tracker_any_host_may_serve(self, gpu_site):
        gpu_site.start(Mode.TRACKER, machine("gpus"), machine("plain", 0, rack="a"))
        assert gpu_site.check("gpu:1", REQUIRED) == {}
        found = gpu_site.check("gpu:1", {"others:together:spine": "required"})
        assert "spine=NAME" in found["error no-aggregate"]["Fix"]

    def test_aggregates_that_cannot_be_read_are_no_error(self, gpu_site, services):
        gpu_site.start(Mode.PLACEMENT, machine("gpus"), lines=f"{RACKS}use_glance = false\n")
        services.fault = 403
        assert gpu_site.check("gpu:1", REQUIRED) == {}
        assert "was not checked: Nova answered 403" in gpu_site.notes

    def test_a_key_that_the_configuration_lacks_is_an_error(self, gpu_site):
        gpu_site.start(Mode.PLACEMENT, *racked())
        found = gpu_site.check("gpu:1", {"others:together:rak": "required"})
        assert found["error bad-together"]["Fix"] == f"write {KEY}"

    @pytest.mark.parametrize(
        ("specs", "others"),
        [
            (REQUIRED, set()),
            ({"others": "together:Rack=required"}, {"warning no-colon"}),
            ({"together:rack": "required"}, {"error near-miss"}),
        ],
    )
    def test_without_a_configuration_it_is_only_a_warning(self, gpu_site, cloud, specs, others):
        cloud.reset(host("h", Provider("gpu", {"PGPU": 1})))
        found = gpu_site.check("", PGPU | specs, configured=False)
        assert found.keys() == {"warning bad-together", *others}
        assert "--config-file" in found["warning bad-together"]["Fix"]

    @pytest.mark.parametrize(
        ("key", "value"),
        [("together", "Rack"), ("togther_rack", "required"), ("hw:together", "rack")],
    )
    def test_a_key_without_others_is_a_near_miss(self, gpu_site, key, value):
        gpu_site.start(Mode.PLACEMENT, *racked())
        found = gpu_site.check("gpu:1", {key: value})
        assert [row["Fix"] for row in found.values()] == [f"write {KEY}=required"]

    def test_a_sites_own_key_of_that_name_is_left_alone(self, gpu_site):
        gpu_site.start(Mode.PLACEMENT, *racked())
        assert gpu_site.check("gpu:1", {"together": "true", "together:team": "blue"}) == {}


class TestExplain:
    @pytest.mark.parametrize(("count", "rack"), [(2, "b"), (3, "c")])
    def test_a_batch_takes_the_rack_that_the_scheduler_gives_it(self, gpu_site, count, rack):
        site = gpu_site.start(Mode.PLACEMENT, *racked())
        rows = chosen(gpu_site.run("explain", "gpu:2", {}, "--count", count))
        assert {row["Host"] for row in rows} == {g.host for g in site.boot_many(count, "gpu:2")}
        assert f"in rack {rack}, which has room for {count}" in rows[0]["Reason"]
        assert f"stays in rack {rack}" in rows[1]["Reason"]

    def test_a_required_rack_refuses_a_batch_that_none_holds(self, gpu_site):
        gpu_site.start(Mode.PLACEMENT, *racked())
        assert gpu_site.run("explain", "gpu:2", PREFERRED, "--count", 4).status == 0
        result = gpu_site.run("explain", "gpu:2", REQUIRED, "--count", 4)
        assert (result.status, {row["Code"] for row in result.rows}) == (1, {"together"})
        assert "its rack has no room for all 4 servers" in result.rows[0]["Reason"]

    def test_without_aggregates_it_refuses_nothing_and_says_so(self, gpu_site, services):
        gpu_site.start(Mode.PLACEMENT, *racked(), lines=f"{RACKS}use_glance = false\n")
        services.fault = 403
        result = gpu_site.run("explain", "gpu:2", REQUIRED, "--count", 2)
        assert result.status == 0
        assert "racks in aggregates are left out: Nova answered 403" in result.err
        assert "together:rack is left out" in result.err

    def test_without_a_configuration_the_key_is_no_error(self, gpu_site, cloud):
        cloud.reset(host("h", Provider("gpu", {"PGPU": 2})))
        result = gpu_site.run("explain", "", PGPU | REQUIRED, "--count", 2, configured=False)
        assert (result.status, "Error" in result.err) == (0, False)
        assert "topology_keys is not known. The scheduler may refuse" in result.err

    def test_a_racks_name_stays_text(self, gpu_site):
        gpu_site.start(Mode.PLACEMENT, machine("h", rack="a\x1b[2J"))
        rows = chosen(gpu_site.run("explain", "gpu:1", {}, "--count", 2))
        assert r"stays in rack a\x1b[2J" in rows[1]["Reason"]


@pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT])
class TestWhy:
    @pytest.fixture
    def log(self, tmp_path):
        return tmp_path / "decisions.jsonl"

    @pytest.fixture
    def site(self, gpu_site, mode, log):
        return gpu_site.start(mode, *racked(), lines=RACKS + recording_to(log))

    def test_it_gives_the_reason_for_the_rack(self, site, cli, log):
        first, second = (cli("why", guest.uuid, log).out for guest in site.boot_many(2, "gpu:2"))
        assert "in rack b, which has room for 2 where 2 must go" in first
        assert "stays in rack b" in second

    def test_it_gives_the_reason_for_a_refusal(self, site, cli, log):
        spec = site.request_spec("gpu:2", REQUIRED)
        with pytest.raises(NoValidHost):
            site.schedule(spec, 4)
        out = cli("why", spec.instance_uuid, log).out
        assert "refused        its rack has no room for all 4 servers (hosts: 6)" in out
