"""No server gets a wrong function, or a load under it, with or without the conductor's seam."""

import contextlib
import random
import time
import types

import pytest
import requests
from nova import objects
from nova.scheduler.client import report

from accel_sched import sandbox
from accel_sched.clients.cyborg import Cyborg
from accel_sched.errors import ServiceError
from accel_sched.fpga import confirmation, failures, records
from accel_sched.nova import runtime
from accel_sched.records import reading
from tests.flavors import function_id, held_by, our_log
from tests.nova.whole_site import GENERIC


@pytest.fixture(params=["with the seam", "without the seam"])
def site(site, request):
    site.has_seam = request.param == "with the seam"
    if not site.has_seam:
        site.without_seam()
    return site


@pytest.fixture
def wait(monkeypatch):
    def let_pass(seconds):
        monkeypatch.setattr(
            records, "time", types.SimpleNamespace(time=lambda: time.time() + seconds)
        )

    return let_pass


@contextlib.contextmanager
def answering(monkeypatch, path, status, body=b""):
    """Placement gives this answer to each PUT whose URL has the path."""
    put, reply = report.SchedulerReportClient.put, requests.Response()
    reply.status_code, reply._content = status, body
    with monkeypatch.context() as patch:
        patch.setattr(
            report.SchedulerReportClient,
            "put",
            lambda self, url, *a, **k: reply if path in url else put(self, url, *a, **k),
        )
        yield


class TestPowerCycles:
    def test_a_busy_card_that_lost_its_image_is_not_joined(self, site):
        site.reset("a1", "a2", slots=4)
        site.boot("gzip-a", on="a1")
        site.cyborg.power_cycle("a1")
        servers = [site.boot("gzip-a"), site.by_name("gzip"), site.boot("gzip-a")]
        assert {(one.region, one.got) for one in servers} == {("a2", "gzip-a")}

    @pytest.mark.parametrize("is_marked", [True, False])
    def test_an_idle_one_is_refused_the_image_that_cyborg_would_skip(self, site, caplog, is_marked):
        site.reset("a1")
        site.preload("a1", "gzip-a")
        site.cyborg.power_cycle("a1")
        site.cyborg.change_traits("a1", drop=["CUSTOM_ACCEL_SCHED_"] * (not is_marked))
        assert [site.boot("gzip-a").status, site.by_name("gzip").status] == ["NO HOST"] * 2
        assert any("Cyborg would skip the image" in line for line in our_log(caplog, "INFO"))
        site.delete(site.boot("aes-a"))
        assert site.boot("gzip-a").got == "gzip-a"

    def test_stock_nova_hands_out_the_empty_card(self, site):
        site.reset("a1")
        site.preload("a1", "gzip-a")
        site.cyborg.power_cycle("a1")
        site.without_seam()
        site.restart(plugin=sandbox.STOCK)
        assert site.boot("gzip-a").got == "None"

    @pytest.mark.parametrize("are_marked", [True, False])
    def test_a_fleet_of_them_costs_few_questions_and_gets_no_server(
        self, site, monkeypatch, are_marked
    ):
        monkeypatch.setattr(confirmation, "MAX_REGIONS", 2)
        site.reset(*(f"a{number}" for number in range(10)))
        for name, device in site.cyborg.devices.items():
            device.record = site.images["gzip-a"]
            if are_marked:
                site.mark(name, "gzip-a")
        asked, deployable = [], Cyborg.deployable
        monkeypatch.setattr(Cyborg, "deployable", lambda *a: asked.append(a) or deployable(*a))
        assert site.boot("gzip-a").status == "NO HOST"
        assert len(asked) == 2 + 2 + 3  # The last are for its claim and for its alternates.

    def test_a_function_id_is_programmed_again_as_stock_nova_would_have_it(self, site):
        site.cyborg.profiles["by-id"] = [{**GENERIC, "accel:function_id": function_id("fft")}]
        site.upload("fft-a")
        site.reset("a1")
        site.preload("a1", "fft-a")
        site.cyborg.power_cycle("a1")
        assert site.boot("by-id").got == "fft-a"


class TestStaleMarks:
    @pytest.mark.parametrize("running", ["aes-a", "gzip-a-2"])
    def test_one_draws_no_server_of_its_image_and_the_next_server_mends_it(self, site, running):
        site.reset("a1", slots=4)
        site.upload("gzip-a-2")
        site.boot(running)
        site.mark("a1", "gzip-a")
        assert site.boot("gzip-a").status == "NO HOST"
        assert site.loads() == [f"{running} into a1"]
        assert (site.boot(running).got, site.marks("a1")) == (running, [running])

    def test_a_shared_region_is_not_overwritten_behind_a_mark_that_cannot_be_replaced(
        self, site, monkeypatch
    ):
        site.reset("a1", slots=2)
        site.preload("a1", "gzip-a")
        with answering(monkeypatch, "/traits", 500):
            assert site.boot("aes-a").status == "NO HOST"
        assert site.boot("aes-a").got == "aes-a"

    def test_a_remade_profile_is_read_although_its_old_image_is_warm_and_idle(self, site):
        site.reset("a1", slots=2)
        site.cyborg.profiles["latest"] = site.cyborg.profiles["gzip-a"]
        site.delete(site.boot("latest"))
        site.cyborg.profiles["latest"] = site.cyborg.profiles["aes-a"]
        site.schedule("latest")
        assert (site.marks("a1"), site.boot("gzip-a").status) == (["aes-a"], "NO HOST")

    def test_a_claim_that_raises_leaves_no_mark_and_has_a_record(self, site, monkeypatch, tmp_path):
        site.restart(f"decision_log = {tmp_path / 'log'}")
        site.reset("a1", slots=2)
        with answering(monkeypatch, "/allocations/", 504, b"<html>"), pytest.raises(ValueError):
            site.boot("gzip-a")
        assert site.marks("a1") == []
        [record] = reading.read([str(tmp_path / "log")], pytest.fail)
        assert (record.decision.choice, record.decision.cause) == (None, "error")

    def test_a_request_that_a_failed_unshelve_left_does_not_hide_a_load(self, site):
        site.reset("a1", slots=4)
        site.preload("a1", "gzip-a")
        site.cyborg.bind_for("shelved", "a1")
        site.schedule("aes-a")
        assert site.boot("gzip-a").status == "NO HOST"


class TestLoadsThatGoWrong:
    @pytest.fixture
    def timed_out(self, site):
        """Cyborg has given up on loading aes over gzip, and its agent has not."""
        site.reset("a1")
        site.preload("a1", "gzip-a")
        site.cyborg.devices["a1"].fault = "times out"
        assert site.boot("aes-a").status == "ERROR"
        site.cyborg.devices["a1"].fault = None
        return site

    def test_after_a_timeout_only_the_same_image_may_follow(self, timed_out):
        others = timed_out.boot("gzip-a"), timed_out.by_name("gzip"), timed_out.boot("any")
        assert {one.status for one in others} == {"NO HOST"}
        assert timed_out.boot("aes-a").got == "aes-a"

    def test_once_the_late_image_is_read_back_cyborgs_record_is_not_believed(self, timed_out):
        timed_out.cyborg.report()
        timed_out.cyborg.finish_late_loads()
        timed_out.cyborg.report()
        assert timed_out.boot("gzip-a").status == "NO HOST"
        assert timed_out.by_name("aes").got == "aes-a"

    def test_a_load_that_never_came_frees_the_region_in_time(self, timed_out, wait):
        timed_out.cyborg.report()
        wait(records.LOAD_ENDS_WITHIN + 1)
        assert (timed_out.by_name("gzip").got, timed_out.marks("a1")) == ("gzip-a", ["gzip-a"])

    def test_a_late_version_of_the_same_function_is_in_doubt_until_a_load(self, site, wait):
        site.reset("a1")
        site.upload("gzip-a-2")
        site.preload("a1", "gzip-a")
        site.cyborg.devices["a1"].fault = "times out"
        site.boot("gzip-a-2")
        site.cyborg.devices["a1"].fault = None
        site.cyborg.finish_late_loads()
        site.cyborg.report()
        wait(records.LOAD_ENDS_WITHIN + 1)
        assert [site.boot(profile).status for profile in ("any", "gzip-a")] == ["NO HOST"] * 2
        site.delete(site.boot("aes-a"))
        wait(0)
        assert site.boot("gzip-a").got == "gzip-a"

    @pytest.mark.parametrize(("fault", "status"), [(None, "ACTIVE"), ("returns false", "NO HOST")])
    def test_a_card_that_does_not_read_back_takes_no_server(
        self, site, wait, monkeypatch, fault, status
    ):
        site.reset("a1")
        site.cyborg.devices["a1"].fault = fault
        with monkeypatch.context() as patch:  # The conductor would wait in real time.
            patch.setattr(records, "AGENT_REPORTS_WITHIN", 0)
            site.delete(site.boot("gzip-a"))
        site.cyborg.report()
        wait(records.AGENT_REPORTS_WITHIN + 1)
        assert site.by_name("gzip").status == status

    def test_a_region_whose_load_failed_for_the_keeper_takes_no_server(self, site, caplog):
        site.reset("a1")
        site.cyborg.change_traits("a1", failures.counted((), 1))
        assert [site.boot(profile).status for profile in ("gzip-a", "any")] == ["NO HOST"] * 2
        assert "its last load failed" in our_log(caplog, "INFO")[0]

    def test_only_a_server_that_will_wait_joins_a_load(self, site):
        site.reset("a1", slots=4)
        site.schedule("gzip-a")
        assert site.boot("any").status == "NO HOST"
        assert site.by_name("gzip").got == ("gzip-a" if site.has_seam else None)

    def test_when_cyborg_cannot_be_asked_only_regions_in_doubt_are_refused(
        self, site, monkeypatch, caplog
    ):
        def refuse(*_):
            raise ServiceError("Cyborg answered 403")

        site.reset("a1", "a2", slots=2)
        for name in ("a1", "a2"):
            site.boot("gzip-a", on=name)
        site.cyborg.power_cycle("a1")
        monkeypatch.setattr(Cyborg, "deployable", refuse)
        assert [site.boot("gzip-a").region for _ in range(2)] == ["a2", None]
        assert "403" in our_log(caplog, "WARNING")[0]


class TestTheVeryImage:
    @pytest.mark.parametrize("known_from", ["its mark", "the record", "a stale mark"])
    def test_a_required_bitstream_is_never_another_version(self, site, known_from):
        site.reset("a1", slots=2)
        key = {f"bitstream:{site.upload('gzip-a-2')}": "required"}
        site.boot("gzip-a")
        if known_from == "a stale mark":
            site.mark("a1", "gzip-a-2")
        elif known_from == "the record":
            site.cyborg.change_traits("a1", drop=["CUSTOM_ACCEL_SCHED_"])
        assert site.boot("any", key).status == "NO HOST"

    def test_a_preferred_one_takes_another_version_before_another_function(self, site):
        site.reset("a1", "a2", slots=2)
        key = {f"bitstream:{site.upload('gzip-a-2')}": "preferred"}
        site.boot("aes-a", on="a1"), site.boot("gzip-a", on="a2")
        assert site.boot("any", key).got == "gzip-a"

    def test_a_name_that_glance_cannot_tell_is_not_given_any_region(self, site):
        site.reset("a1")
        site.services.fault = 500
        assert site.by_name("gzip").status == "NO HOST"


class TestWhatIsNotKnown:
    def test_an_image_that_glance_cannot_describe_is_not_loaded_under_a_server(self, site):
        site.reset("a1", slots=2)
        site.cyborg.devices["a1"].image = site.images["gzip-a"]
        site.cyborg.report()
        assert site.by_name("gzip").got == "gzip-a"
        site.upload("fft-a")
        site.services.fault = 500
        assert (site.boot("fft-a").status, site.loads()) == ("NO HOST", [])

    def test_two_profiles_that_cannot_be_read_do_not_share_a_region(self, site, monkeypatch):
        site.reset("a1", slots=2)
        monkeypatch.setattr(runtime.shared().catalog, "profile", lambda *_, **__: None)
        servers = [site.schedule(profile)[0] for profile in ("gzip-a", "aes-a")]
        assert [site.build(one).got for one in servers] == ["gzip-a", None]


class TestPorts:
    def test_its_profile_is_read_so_it_joins_its_own_image_and_no_other(self, site):
        site.reset("a1", slots=4)
        site.boot("aes-a")
        servers = [site.boot(None, ports=[profile]) for profile in ("gzip-a", "aes-a")]
        assert [one.got for one in servers] == [None, "aes-a"]

    def test_a_flavors_function_is_not_asked_of_it(self, site):
        site.reset("a1", slots=1)
        site.cyborg.add_device("a1-host", "a2", *site.cyborg.devices["a1"].traits)
        site.cyborg.profiles["by-id"] = [{**GENERIC, "accel:function_id": function_id("fft")}]
        site.upload("fft-a")
        specs = {"function_name:fft": "required", "group_policy": "none"}
        assert site.boot("by-id", specs, ports=["aes-a"]).got == "fft-a aes-a"

    def test_where_the_request_lacks_it_the_port_gets_a_region_to_itself(self, site):
        site.reset("a1", "a2", slots=4)
        site.boot("aes-a", on="a1")
        site.preload("a2", "aes-a")
        unknown = objects.NetworkRequestList(objects=[])
        [port] = site.schedule(None, ports=["gzip-a"], requested_networks=unknown)
        assert site.by_name("aes", on="a2").status == "NO HOST"
        assert (site.build(port).region, port.got) == ("a2", "gzip-a")


@pytest.mark.parametrize("second", ["gzip-a", "aes-a"])
def test_of_two_servers_that_were_granted_one_slot_ours_lets_go(site, monkeypatch, second):
    site.reset("a1")
    site.preload("a1", "gzip-a")
    claim, usages = report.SchedulerReportClient.claim_resources, type(site.placement).usages
    granted = []
    monkeypatch.setattr(
        report.SchedulerReportClient,
        "claim_resources",
        lambda *a, **k: granted.append(True) or claim(*a, **k),
    )
    # SQLite does not race as MySQL does, so the other server shows only in the count.
    monkeypatch.setattr(
        type(site.placement), "usages", lambda *a: {"FPGA": usages(*a)["FPGA"] + bool(granted)}
    )
    server = site.boot(second)
    assert (server.status, held_by(site.cloud, server.uuid), site.loads()) == ("NO HOST", set(), [])


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_between_claims_and_binds_no_server_is_wronged(site, seed):
    chance = random.Random(seed)
    site.reset("a1", "a2", "a3", "b1", slots=chance.choice([1, 2, 3]))
    site.upload("gzip-a-2")
    asks = [
        *(("any", {f"function_name:{name}": "required"}, name) for name in ("gzip", "aes")),
        *((label, {}, label) for label in ("gzip-a", "gzip-a-2", "aes-a", "aes-b")),
        ("any", {f"bitstream:{site.images['gzip-a-2']}": "required"}, "gzip-a-2"),
    ]
    claimed, running, built = [], [], 0

    def after(action, server):
        before = len(site.cyborg.programmed)
        action(server)
        for name, image in site.cyborg.programmed[before:]:
            assert all(one.got == site.label(image) for one in running if one.region == name)
        if server.status == "ACTIVE":
            is_exact = "-" in server.wants
            assert (server.got if is_exact else server.got.partition("-")[0]) == server.wants
            running.append(server)
        return server.status == "ACTIVE"

    for _ in range(70):
        step = chance.random()
        if step < 0.35:
            profile, specs, wants = chance.choice(asks)
            [server] = site.schedule(profile, specs)
            server.wants = wants
            claimed += [server] * bool(server.alternates)
        elif step < 0.65 and claimed:
            built += after(site.build, claimed.pop(chance.randrange(len(claimed))))
        elif step < 0.72 and running:
            after(site.reschedule, running.pop(chance.randrange(len(running))))
        elif step < 0.92 and running:
            site.delete(running.pop(chance.randrange(len(running))))
        elif step > 0.96 and (site.has_seam or not claimed):
            # Only the conductor can notice a power cycle between a claim and its bind.
            site.cyborg.power_cycle(chance.choice(sorted(site.cyborg.devices)))
        else:
            site.placement.pin_images([site.images[chance.choice(["gzip-a", "gzip-a-2"])]])
    assert built >= 5
