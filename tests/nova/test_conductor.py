"""Loading on demand, through Nova's own conductor. What counts is what each card really holds."""

import concurrent.futures
import inspect
import json
import subprocess
import sys
import threading
import time
import uuid

import pytest
from nova.conductor import manager

from accel_sched import sandbox
from accel_sched.drains import drain
from accel_sched.errors import ServiceError, UnsupportedNova
from accel_sched.fpga import own_profiles
from accel_sched.fpga.fit import CONDUCTOR_LINE
from accel_sched.fpga.marking import Marker
from accel_sched.nova import conductor, conductor_seam
from accel_sched.records import reading
from tests import fake_cyborg
from tests.flavors import function_id, held_by, our_log
from tests.nova.whole_site import GENERIC

KEYS = {
    "name": lambda site: ("any", {"function_name:gzip": "required"}),
    "preferred name": lambda site: ("any", {"function_name:gzip": "preferred"}),
    "id": lambda site: ("any", {f"function:{function_id('gzip')}": "required"}),
    "profile's id": lambda site: ("by-id", {}),
    "profile's name": lambda site: ("by-name", {}),
}


@pytest.fixture(autouse=True)
def profiles(site):
    site.cyborg.profiles["by-id"] = [{**GENERIC, "accel:function_id": function_id("gzip")}]
    site.cyborg.profiles["by-name"] = [{**GENERIC, "accel:function_name": "gzip"}]


def in_background(work, *arguments):
    pool = concurrent.futures.ThreadPoolExecutor(1)
    outcome = pool.submit(work, *arguments)
    pool.shutdown(wait=False)
    return outcome


class TestLoading:
    @pytest.mark.parametrize("asked", KEYS)
    def test_each_region_type_gets_its_own_image_and_gets_it_once(self, site, asked):
        site.reset("a1", "b1")
        for _ in range(2):
            servers = [site.boot(*KEYS[asked](site)) for _ in range(2)]
            assert {(one.region, one.got) for one in servers} == {
                ("a1", "gzip-a"),
                ("b1", "gzip-b"),
            }
            site.delete(*servers)
        assert sorted(site.loads()) == ["gzip-a into a1", "gzip-b into b1"]
        assert (site.marks("a1"), len(site.our_profiles())) == (["gzip-a"], 2)

    def test_without_the_seam_the_refusal_names_the_line(self, site, caplog):
        site.reset("a1")
        site.without_seam()
        assert site.by_name("gzip").status == "NO HOST"
        assert CONDUCTOR_LINE in our_log(caplog, "INFO")[0]

    @pytest.mark.parametrize("key", ["accel_sched:conductor/loads", "accel_sched", "loads"])
    def test_a_tenants_hint_cannot_say_that_the_conductor_loads(self, site, key):
        site.reset("a1")
        site.without_seam()
        assert site.by_name("gzip", scheduler_hints={key: [""]}).status == "NO HOST"

    def test_the_functions_trait_is_stored_before_cyborg_can_race_itself_for_it(self, site):
        name = uuid.uuid4().hex
        site.upload(f"{name}-a")
        site.reset("a1")
        site.cyborg.devices["a1"].fault = "raises"  # So the stand-in never stores it.
        site.by_name(name)
        assert fake_cyborg.FUNCTION_TRAIT + function_id(name) in site.placement.traits()

    def test_what_nova_stores_stays_as_it_was(self, site):
        site.reset("a1")
        server = site.by_name("gzip")
        specs = {"accel:device_profile": "any", "function_name:gzip": "required"}
        assert server.instance.flavor.extra_specs == server.spec.flavor.extra_specs == specs

    def test_a_bitstream_key_replaces_another_image_of_its_function(self, site):
        site.reset("a1")
        site.upload("gzip-a-2")
        site.preload("a1", "gzip-a-2")
        assert site.boot("any", {f"bitstream:{site.images['gzip-a']}": "required"}).got == "gzip-a"

    def test_a_function_that_cyborg_did_not_load_is_taken_as_it_is(self, site):
        site.reset("a1")
        site.cyborg.devices["a1"].image = site.images["gzip-a"]
        site.cyborg.report()
        assert (site.boot("by-id").got, site.loads()) == ("gzip-a", [])

    def test_a_function_id_whose_image_is_private_is_left_to_cyborg_and_then_skipped(self, site):
        site.reset("a1", slots=2)
        site.upload("secret-a", visibility="private")
        site.cyborg.profiles["secret"] = [{**GENERIC, "accel:function_id": function_id("secret")}]
        assert [site.boot("secret").got for _ in range(2)] == ["secret-a"] * 2
        assert site.loads() == ["secret-a into a1"]

    @pytest.mark.parametrize(
        "flaw", [{"accel:region_uuid": "C" * 32}, {"accel:function_id": str(uuid.uuid4())}]
    )
    def test_an_image_that_does_not_fit_or_would_hang_the_bind_is_not_tried(self, site, flaw):
        site.reset("a1")
        site.upload("fft-a", **flaw)
        assert (site.by_name("fft").status, site.loads()) == ("NO HOST", [])

    @pytest.mark.parametrize(("second", "loads"), [("aes", 2), ("gzip", 1)])
    def test_two_groups_get_a_function_each(self, site, second, loads):
        site.reset("a1", slots=2)
        site.cyborg.add_device("a1-host", "a2", *site.cyborg.devices["a1"].traits)
        site.cyborg.profiles["two"] = [GENERIC, GENERIC]
        names = enumerate(["gzip", second])
        specs = {f"function_namedevice_profile_{n}:{name}": "required" for n, name in names}
        if loads == 1:
            site.cyborg.bind_for("other", "a2")
            site.cloud.occupy("a2", {"FPGA": 1})
        assert site.boot("two", {**specs, "group_policy": "none"}).got == f"gzip-a {second}-a"
        assert len(site.loads()) == loads

    def test_a_group_that_names_none_may_share_its_servers_cold_region(self, site):
        site.reset("a1", slots=2)
        site.cyborg.profiles["two"] = [GENERIC, GENERIC]
        specs = {"function_namedevice_profile_0:gzip": "required", "group_policy": "none"}
        assert site.boot("two", specs).got == "gzip-a gzip-a"

    def test_a_preferred_function_is_not_loaded_under_another_server(self, site):
        site.reset("a1", slots=2)
        site.by_name("aes")
        assert (site.by_name("gzip", "preferred").got, site.loads()) == ("aes-a", ["aes-a into a1"])

    def test_an_image_that_only_the_scheduler_has_listed_is_found(self, site):
        site.reset("a1", "a2")
        site.by_name("gzip", on="a2")
        site.upload("gzip-a-2")
        sandbox_catalog = site.cloud.scheduler.host_manager.weighers[-1].runtime.catalog
        sandbox_catalog._listing.refresh()
        assert site.by_name("gzip").got == "gzip-a-2"

    @pytest.mark.parametrize("option", ["shadow = true", "mark_regions = false"])
    def test_these_options_turn_it_off(self, site, option):
        site.restart(option)
        site.reset("a1")
        site.by_name("gzip")
        assert (site.loads(), site.our_profiles(), site.marks("a1")) == ([], [], [])


class TestWhoNamesTheFunction:
    @pytest.mark.parametrize(
        ("flavor", "hint", "guest", "got"),
        [
            (None, None, None, "None"),
            (None, ["aes"], None, "aes-a"),
            (None, None, " GZip", "gzip-a"),
            (None, ["aes"], "gzip", "aes-a"),
            (None, [""], "gzip", "gzip-a"),
            ("gzip", ["aes"], "aes", "gzip-a"),
            (None, ["aes", "gzip"], None, None),
            (None, ["no-such"], None, None),
        ],
    )
    def test_the_flavor_then_the_hint_then_the_guest_image(self, site, flavor, hint, guest, got):
        site.reset("a1")
        server = site.boot(
            "any",
            {f"function_name:{flavor}": "required"} if flavor else {},
            scheduler_hints={"function_name": hint} if hint else {},
            guest={"accel:function_name": guest} if guest else {},
        )
        assert server.got == got


class TestSharedRegions:
    def test_a_burst_waits_for_one_load(self, site):
        site.reset("a1", slots=4)
        site.programming.clear()
        servers = [site.schedule("any", {"function_name:gzip": "required"})[0] for _ in range(4)]
        builds = [in_background(site.build, server) for server in servers]
        site.wait_for(lambda: "BindStarted" in site.states())
        site.programming.set()
        assert [build.result().got for build in builds] == ["gzip-a"] * 4
        assert site.loads() == ["gzip-a into a1"]
        assert [name[:17] for name in site.our_profiles()] == [own_profiles.COPY_PREFIX]

    @pytest.mark.parametrize("profile", ["by-name", "gzip-a"])
    def test_racers_for_one_blank_region_record_one_programming(
        self, site, monkeypatch, tmp_path, profile
    ):
        def let_a_racer_in(*arguments):
            monkeypatch.setattr(Marker, "before_claim", before_claim)
            in_background(site.schedule, profile).result()
            return before_claim(*arguments)

        before_claim = Marker.before_claim
        monkeypatch.setattr(Marker, "before_claim", let_a_racer_in)
        site.restart(f"decision_log = {tmp_path / 'log'}")
        site.reset("a1", slots=3)
        for _ in range(2):
            site.schedule(profile)
        records = reading.read([str(tmp_path / "log")], pytest.fail)
        assert [one.decision.choice.devices[0].programs for one in records] == [True, False, False]

    def test_a_racer_that_saw_the_mark_but_not_the_claim_records_no_programming(
        self, site, monkeypatch, tmp_path
    ):
        has_decided, may_claim, racers = threading.Event(), threading.Event(), []

        def interleave(*arguments):
            if racers:
                has_decided.set()
                assert may_claim.wait(30)
                return before_claim(*arguments)
            is_marked = before_claim(*arguments)
            racers.append(None)
            racers[0] = in_background(site.schedule, "gzip-a")
            assert has_decided.wait(30)
            return is_marked

        before_claim = Marker.before_claim
        monkeypatch.setattr(Marker, "before_claim", interleave)
        site.restart(f"decision_log = {tmp_path / 'log'}")
        site.reset("a1", slots=3)
        site.schedule("gzip-a")
        may_claim.set()
        racers[0].result()
        records = reading.read([str(tmp_path / "log")], pytest.fail)
        assert [one.decision.choice.devices[0].programs for one in records] == [True, False]

    def test_a_batch_is_loaded_once_for_each_region(self, site):
        site.reset("a1", "b1", slots=2)
        servers = site.schedule("any", {"function_name:gzip": "required"}, count=4)
        assert sorted(site.build(one).got for one in servers) == ["gzip-a"] * 2 + ["gzip-b"] * 2
        assert len(site.loads()) == 2

    def test_the_next_server_loads_if_the_first_was_deleted_while_it_waited(self, site, caplog):
        site.reset("a1", slots=2)
        first, second = site.schedule("any", {"function_name:gzip": "required"}, count=2)
        site.delete(first)
        assert [site.build(one).status for one in (first, second)] == ["ERROR", "ACTIVE"]
        assert (second.got, site.states()) == ("gzip-a", ["Bound"])
        assert "no longer holds" in our_log(caplog, "ERROR")[0]

    def test_the_turn_of_a_conductor_that_died_is_taken_over(self, site):
        site.reset("a1", slots=2)
        name = own_profiles.TURN_PREFIX + site.cyborg.devices["a1"].provider.uuid
        site.cyborg.profiles[name] = [GENERIC]
        assert site.by_name("gzip").got == "gzip-a"
        assert name not in site.our_profiles()

    def test_a_worker_with_too_many_threads_waiting_binds_at_once(self, site, monkeypatch, caplog):
        monkeypatch.setattr(conductor, "MAX_WAITING", 0)
        site.restart()
        site.reset("a1", slots=2)
        assert site.by_name("gzip").got == "gzip-a"
        assert "may be repeated" in our_log(caplog, "WARNING")[0]


class TestFailures:
    def bind(self, site, server):
        """Return what the conductor would hand nova-compute."""
        site._compute = lambda _, uuids: setattr(server, "requests", uuids)
        return site.build(server).requests

    def test_a_bind_that_fails_at_once_never_reaches_nova_compute(self, site, caplog):
        site.reset("a1")
        site.cyborg.devices["a1"].fault = "raises"
        [request] = self.bind(site, *site.schedule("gzip-a"))
        assert (site.cyborg.requests, uuid.UUID(request).version) == ({}, 4)
        assert "BindFailed" in our_log(caplog, "ERROR")[0]

    def test_a_bind_that_hangs_is_given_up(self, site, caplog):
        site.restart("[DEFAULT]\narq_binding_timeout = 1")
        site.reset("a1")
        site.cyborg.devices["a1"].fault = "hangs"
        assert site.by_name("gzip").status == "ERROR"
        assert "BindStarted" in our_log(caplog, "ERROR")[0]

    def test_a_server_waits_for_its_load_however_many_others_do(self, site, monkeypatch):
        monkeypatch.setattr(conductor, "MAX_WAITING", 0)
        site.restart()
        site.reset("a1", slots=2)
        [server] = site.schedule("any", {"function_name:gzip": "required"})
        site.cyborg.devices["a1"].fault = "raises"
        assert not site.cyborg.requests.keys() & self.bind(site, server)

    def test_one_failure_costs_a_batch_one_server(self, site):
        site.reset("a1", "a2")
        site.cyborg.devices["a1"].fault = "raises"
        servers = site.schedule("any", {"function_name:gzip": "required"}, count=2)
        assert sorted(site.build(one).status for one in servers) == ["ACTIVE", "ERROR"]

    @pytest.mark.parametrize("error", [ServiceError("Cyborg answered 403"), ZeroDivisionError()])
    @pytest.mark.parametrize(
        ("strength", "status"), [("required", "ERROR"), ("preferred", "ACTIVE")]
    )
    def test_a_fault_of_ours_fails_only_a_server_that_would_lack_a_required_function(
        self, site, monkeypatch, caplog, error, strength, status
    ):
        def fail(*_):
            raise error

        monkeypatch.setattr(own_profiles.OwnProfiles, "copy", fail)
        site.reset("a1")
        assert site.by_name("gzip", strength).status == status
        caplog.clear()

    @pytest.mark.parametrize(("profile", "got"), [("gzip-a", "gzip-a"), ("by-name", None)])
    def test_a_profile_that_names_its_image_goes_ahead_without_cyborgs_record(
        self, site, monkeypatch, caplog, profile, got
    ):
        def refuse(*_):
            raise ServiceError("Cyborg answered 403")

        site.reset("a1")
        monkeypatch.setattr(conductor.shared().cyborg, "deployable", refuse)
        assert site.boot(profile).got == got
        caplog.clear()

    def test_one_error_of_cyborgs_fails_no_build(self, site, monkeypatch):
        def refuse_once(method, path, *more):
            if "device_profiles" in path and not refused:
                refused.append(path)
                raise fake_cyborg.Refused(500)
            return answer(method, path, *more)

        site.reset("a1", "a2")
        servers = [site.schedule(profile)[0] for profile in ("aes-a", "by-name")]
        answer, refused = site.cyborg.answer, []
        monkeypatch.setattr(site.cyborg, "answer", refuse_once)
        assert [site.build(one).got for one in servers] == ["aes-a", "gzip-a"] and refused

    def test_a_profiles_name_stays_required_while_glance_cannot_tell_it(self, site):
        site.reset("a1")
        site.services.fault = 500
        assert site.boot("by-name").status == "NO HOST"

    def test_a_server_that_stock_nova_put_beside_another_image_is_not_built(self, site, caplog):
        site.restart(plugin=sandbox.STOCK)
        site.reset("a1", slots=2)
        assert [site.boot(label).status for label in ("aes-a", "gzip-a")] == ["ACTIVE", "ERROR"]
        assert site.loads() == ["aes-a into a1"]
        assert "region a1 is unsafe" in our_log(caplog, "ERROR")[0]

    def test_a_drain_after_the_claim_fails_no_build(self, site):
        site.reset("a1")
        [server] = site.schedule("any", {"function_name:gzip": "required"})
        drain.drain_by_itself(site.placement, site.cyborg.devices["a1"].provider)
        assert site.build(server).got == "gzip-a"

    def test_a_card_that_loses_its_image_after_the_claim_gets_no_server(self, site):
        site.reset("a1")
        site.preload("a1", "gzip-a")
        [server] = site.schedule("any", {"function_name:gzip": "required"})
        site.cyborg.power_cycle("a1")
        assert site.build(server).status == "ERROR"


class TestProfileCopies:
    def test_one_that_is_swept_away_before_nova_uses_it_is_made_again(self, site, monkeypatch):
        copy, swept = own_profiles.OwnProfiles.copy, []

        def copy_and_lose(self, groups):
            name, is_new = copy(self, groups)
            if not swept:
                swept.append(site.cyborg.profiles.pop(name))
            return name, is_new

        monkeypatch.setattr(own_profiles.OwnProfiles, "copy", copy_and_lose)
        site.reset("a1")
        assert (site.by_name("gzip").got, len(swept)) == ("gzip-a", 1)

    def test_conductors_that_race_share_one(self, site):
        profiles = conductor.shared().profiles
        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            names = {name for name, _ in pool.map(profiles.copy, [(GENERIC,)] * 6)}
        assert sorted(names) == site.our_profiles() and len(names) == 1

    def test_a_load_sweeps_the_old_ones_that_nothing_needs(self, site, monkeypatch):
        site.reset("a1", "a2", "b1")
        site.delete(site.by_name("aes", on="a1"))
        [gone] = site.our_profiles()
        site.delete(site.by_name("gzip", on="a1"))
        site.by_name("gzip", on="b1")
        kept = set(site.our_profiles()) - {gone}
        assert conductor.shared().profiles.unused() == []

        later = time.time() + own_profiles.SPARED_FOR
        monkeypatch.setattr(own_profiles, "time", type("Later", (), {"time": lambda: later}))
        site.restart()
        site.by_name("gzip", on="a2")
        site.wait_for(lambda: set(site.our_profiles()) == kept)


class TestReschedules:
    def first_try(self, site, *regions, slots=2):
        site.reset(*regions, slots=slots)
        server = site.by_name("gzip")
        sealed = [json.loads(one.allocation_request) for one in server.alternates]
        mappings = (one["mappings"]["device_profile_0"][0] for one in sealed)
        return server, [site.cloud.name_of(provider) for provider in mappings]

    @pytest.mark.parametrize("slots", [1, 2])
    def test_a_cold_alternate_is_marked_and_gets_the_image_of_its_type(self, site, slots):
        server, [other] = self.first_try(site, "a1", "b1", slots=slots)
        site.reschedule(server)
        assert (server.region, [server.got]) == (other, site.marks(other))
        assert server.got == f"gzip-{other[0]}"

    def test_an_alternate_that_was_taken_meanwhile_is_passed_over(self, site):
        server, [taken, free] = self.first_try(site, "a1", "a2", "a3")
        site.by_name("aes", on=taken)
        assert (site.reschedule(server).region, server.got) == (free, "gzip-a")
        assert site.label(site.cyborg.devices[taken].image) == "aes-a"

    def test_a_server_that_names_no_function_passes_over_one_that_is_being_loaded(self, site):
        site.reset("a1", "a2", "a3", slots=2)
        server = site.boot("any")
        taken, free = (one.service_host.removesuffix("-host") for one in server.alternates)
        site.schedule("aes-a", on=taken)
        assert site.reschedule(server).region == free

    def test_the_guest_images_function_goes_with_it(self, site):
        site.reset("a1", "a2")
        assert (
            site.reschedule(site.boot("any", guest={"accel:function_name": "aes"})).got == "aes-a"
        )

    def test_a_cells_conductor_without_the_seam_cannot_claim_it(self, site):
        server, _ = self.first_try(site, "a1", "a2")
        site.without_seam()
        assert (site.reschedule(server).status, held_by(site.cloud, server.uuid)) == (
            "ERROR",
            set(),
        )

    @pytest.mark.parametrize(
        ("profile", "specs", "slots", "kept"),
        [
            ("gzip-a", {}, 1, True),
            ("gzip-a", {}, 2, False),
            ("any", {"function_name:gzip": "required"}, 1, False),
            ("any", {"function_name:gzip": "preferred"}, 1, True),
            ("any", {}, 2, True),
        ],
    )
    def test_without_the_seam_only_alternates_that_stay_safe_are_given(
        self, site, profile, specs, slots, kept
    ):
        site.reset("a1", "a2", slots=slots)
        for name in ("a1", "a2"):
            site.preload(name, "gzip-a")
        site.without_seam()
        assert site.reschedule(site.boot(profile, specs)).got == ("gzip-a" if kept else None)

    def test_nor_is_one_whose_image_cyborg_would_skip(self, site):
        site.reset("a1", "a2")
        site.preload("a2", "gzip-a")
        site.cyborg.power_cycle("a2")
        site.without_seam()
        assert site.boot("gzip-a").alternates == []


class TestRollouts:
    @pytest.fixture
    def rolling(self, site):
        site.reset("a1", "a2", slots=4)
        site.old = site.boot("gzip-a", on="a1")
        site.placement.pin_images([site.upload("gzip-a-2")])
        return site

    def test_new_servers_leave_the_old_image_to_drain_and_join_it_only_at_need(self, rolling):
        assert [rolling.by_name("gzip").got for _ in range(5)] == ["gzip-a-2"] * 4 + ["gzip-a"]

    def test_an_idle_copy_of_the_old_image_is_replaced_and_a_rollback_undoes_that(self, rolling):
        rolling.by_name("aes")
        rolling.delete(rolling.old)
        for label in ("gzip-a-2", "gzip-a"):
            rolling.placement.pin_images([rolling.images[label]])
            server = rolling.by_name("gzip")
            assert (server.region, server.got) == ("a1", label)
            rolling.delete(server)

    def test_without_the_seam_a_loaded_copy_of_the_new_image_comes_first(self, rolling):
        rolling.preload("a2", "gzip-a-2")
        rolling.without_seam()
        assert [rolling.by_name("gzip").region for _ in range(5)] == ["a2"] * 4 + ["a1"]

    def test_without_a_pin_an_upload_changes_no_warm_boot(self, rolling):
        rolling.placement.pin_images([])
        assert rolling.by_name("gzip").got == "gzip-a"


class TestTheDriver:
    SCRIPT = (
        "import sys, {module}; from nova import config; {change}; "
        "config.parse_args(['nova', '--config-file', sys.argv[1]], default_config_files=[]); "
        "print('accel_sched.nova.conductor_seam' in sys.modules)"
    )

    def start(self, tmp_path, module, options="", change="pass"):
        path = tmp_path / "nova.conf"
        section, _, line = CONDUCTOR_LINE.partition(" ")
        path.write_text(
            f"[DEFAULT]\ntransport_url = fake:/\n{section}\ndriver = noop\n{line}\n"
            f"[accel_sched]\n{options}"
        )
        command = [sys.executable, "-c", self.SCRIPT.format(module=module, change=change), path]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    @pytest.mark.parametrize(("service", "opens"), [("conductor", True), ("scheduler", False)])
    def test_it_opens_the_seam_in_the_conductor_alone(self, tmp_path, service, opens):
        assert self.start(tmp_path, f"nova.cmd.{service}").stdout.split() == [str(opens)]

    def test_a_mistake_stops_the_conductor_and_is_named(self, tmp_path):
        result = self.start(tmp_path, "nova.cmd.conductor", "catalog_wait = soon")
        assert result.returncode == 1
        assert "accel-sched cannot load" in result.stderr and "catalog_wait" in result.stderr

    def test_a_nova_that_binds_otherwise_is_refused_whole(self, site, monkeypatch):
        site.without_seam()
        name = "_create_and_bind_arq_for_instance"
        monkeypatch.setattr(manager.ComputeTaskManager, name, lambda self, context, server: None)
        with pytest.raises(UnsupportedNova, match=name):
            conductor_seam.install()
        first = conductor_seam.HOOKS[0]
        assert not hasattr(getattr(first.owner, first.name), "accel_sched_hooks")

    def test_nova_binds_every_kind_of_build_through_one_method(self):
        methods = (
            "schedule_and_build_instances",
            "build_instances",
            "rebuild_instance",
            "unshelve_instance",
        )
        source = inspect.getsource(manager)
        assert source.count(".bind_arqs(") == 1
        for name in methods:
            body = source.partition(f"    def {name}(")[2].partition("\n    def ")[0]
            assert "self._create_and_bind_arq_for_instance(" in body
