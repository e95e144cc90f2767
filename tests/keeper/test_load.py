import json
import uuid

import pytest

from accel_sched.errors import ServiceError
from accel_sched.fpga.placement import RegionPlacement
from tests.fake_cyborg import FUNCTION_TRAIT


def load(rig, *arguments):
    result = rig.cli("load", *arguments, "-f", "json")
    rows = json.loads(result.out)
    assert result.status == any(row["Result"] in ("refused", "failed") for row in rows)
    return [f"{row['Region']} {row['Result']} {row['Detail']}".strip() for row in rows]


def test_each_region_gets_the_image_of_its_type_and_nothing_is_left(rig):
    rig.reset("a0", "a1", "b0", slots=4)
    assert load(rig, "a[0-1]", "b0", "a0", "--function", " GZip") == [
        "a0 loaded",
        "a1 loaded",
        "b0 loaded",
    ]
    assert rig.hardware() == {"a0": "gzip-a", "a1": "gzip-a", "b0": "gzip-b"}
    assert (rig.marks("b0"), rig.leftovers(), rig.audit()) == (["gzip-b"], [], [])


def test_every_slot_is_held_and_the_mark_is_there_while_cyborg_programs(rig):
    rig.reset("a0", slots=4)
    seen = []
    rig.clock.on_sleep.insert(0, lambda: seen.append((rig.provider("a0").used, rig.marks("a0"))))
    rig.load("a0", "fft-a")
    assert seen == [({"FPGA": 4}, ["fft-a"])]


def test_a_dry_run_writes_nothing(rig, before_each_call):
    rig.reset("a0")
    methods = set()
    before_each_call(lambda method, _: methods.add(method))
    assert load(rig, "a0", "--function", "fft", "--dry-run") == ["a0 would load"]
    assert methods == {"GET"}


def test_a_region_that_cannot_be_loaded_is_refused_and_the_rest_are_loaded(rig):
    rig.reset("a0", "a1", "a2", "a3", "b0", slots=2)
    rig.occupy("a0")
    rig.cli("inventory", "drain", "a1")
    lost = rig.occupy("a2")
    rig.placement.delete_allocations(lost)
    assert load(rig, "a[0-3]", "b0", "--image", rig.images["gzip-a"]) == [
        "a0 refused a server is using it",
        "a1 refused it is drained, and so cannot be held; undrain it first",
        f"a2 failed Cyborg has it bound to {lost}, which has no allocation there; "
        "see accel-sched audit",
        "a3 loaded",
        "b0 refused the bitstream for gzip does not fit its region type",
    ]
    assert (rig.hardware(), rig.marks("a2"), rig.held()) == ({"a3": "gzip-a"}, [], 0)


def test_a_server_that_comes_at_the_last_moment_keeps_its_region(rig, before_each_call):
    rig.reset("a0", slots=4)
    before_each_call(lambda method, _: method == "PUT" and rig.occupy("a0"))
    assert load(rig, "a0", "--function", "gzip") == [
        "a0 failed a server or another load has taken it"
    ]
    assert (rig.cyborg.programmed, rig.marks("a0")) == ([], [])


@pytest.mark.parametrize("path", ["/allocations", "/device_profiles"])
def test_no_bind_starts_if_placement_has_granted_a_slot_twice(rig, before_each_call, path):
    def overcommit(_, called):
        if called.endswith(path) and rig.held() and rig.provider("a0").used["FPGA"] == 1:
            rig.cyborg.report_size("a0", 2)
            rig.cloud.occupy("a0", {"FPGA": 1})

    rig.reset("a0")
    before_each_call(overcommit)
    assert "has taken it too" in load(rig, "a0", "--function", "gzip")[0]
    assert (rig.cyborg.programmed, rig.marks("a0"), rig.held()) == ([], [], 0)


def test_an_image_that_is_there_is_marked_and_not_programmed_again(rig):
    rig.reset("a0")
    rig.vacate(rig.occupy("a0", "gzip-a"))
    assert load(rig, "a0", "--function", "gzip") == ["a0 loaded"]
    assert (len(rig.cyborg.programmed), rig.marks("a0"), rig.leftovers()) == (1, ["gzip-a"], [])


def test_after_a_power_cycle_another_image_goes_first_or_cyborg_would_skip(rig):
    rig.reset("a0")
    rig.load("a0", "gzip-a")
    rig.cyborg.power_cycle("a0")
    [row] = load(rig, "a0", "--function", "gzip")
    assert row.startswith(f"a0 loaded by way of image {rig.images['fft-a']}")
    assert (rig.hardware(), rig.audit()) == ({"a0": "gzip-a"}, [])

    rig.cyborg.change_traits("a0", drop=[FUNCTION_TRAIT])
    rig.services.images[:] = [i for i in rig.services.images if i["accel:function_name"] == "gzip"]
    assert "refused Cyborg would skip image" in load(rig, "a0", "--function", "gzip")[0]


def test_a_failed_load_leaves_its_mark_and_its_trait_until_one_works(rig):
    rig.reset("a0")
    rig.load("a0", "gzip-a")
    rig.cyborg.devices["a0"].fault = "raises"
    assert "a0 failed the bind failed" in load(rig, "a0", "--function", "fft")[0]
    assert (rig.audit("--fix"), rig.marks("a0")) == (["a0 error failed-load"], ["fft-a"])
    rig.cyborg.devices["a0"].fault = None
    rig.load("a0", "fft-a")
    assert (rig.audit(), rig.leftovers()) == ([], [])


def test_a_bind_that_never_ends_is_waited_for_half_an_hour(rig):
    rig.reset("a0")
    rig.cyborg.devices["a0"].fault = "hangs"
    rig.clock.on_sleep.append(lambda: setattr(rig.clock, "now", rig.clock.now + 600))
    began = rig.clock.now
    assert load(rig, "a0", "--function", "fft") == [
        "a0 failed the bind had not ended after 30 minutes"
    ]
    assert (rig.clock.now - began > 1800, rig.leftovers()) == (True, [])


@pytest.mark.parametrize(
    "properties",
    [{"accel:function_id": str(uuid.uuid4())}, {"accel:function_id": "", "function_uuid": "AB"}],
    ids=["hyphens", "absent"],
)
def test_an_image_whose_bind_would_hang_is_refused(rig, properties):
    rig.reset("a0")
    rig.upload("aes-a", **properties)
    assert "needs the property accel:function_id" in rig.cli("load", "a0", "--function", "aes").err
    assert "without hyphens" in rig.cli("load", "a0", "--image", rig.images["aes-a"]).err
    assert "without hyphens" in rig.keep("functions: [{name: aes, idle: 1}]").err
    assert rig.cyborg.programmed == []


def test_a_user_without_the_service_role_is_told_so_and_the_load_is_undone(rig):
    rig.reset("a0")
    rig.load("a0", "gzip-a")
    rig.cyborg.accepts_service_token = False
    assert load(rig, "a0", "--function", "fft")[0].endswith("needs the roles admin and service")
    assert (rig.marks("a0"), rig.leftovers()) == (["gzip-a"], [])


def test_no_bind_starts_once_others_might_take_the_hold_for_abandoned(rig, before_each_call):
    rig.reset("a0")
    before_each_call(lambda method, _: method == "POST" and rig.clock.sleep(15))
    assert "took over 20 s" in load(rig, "a0", "--function", "fft")[0]
    assert (rig.cyborg.programmed, rig.marks("a0"), rig.leftovers()) == ([], [], [])


def test_a_bind_with_no_answer_keeps_its_hold_as_it_may_yet_start(rig, before_each_call):
    def time_out(method, _):
        if method == "PATCH":
            raise ServiceError("Cyborg: timed out")

    rig.reset("a0")
    before_each_call(time_out)
    assert (load(rig, "a0", "--function", "fft"), rig.held()) == (
        ["a0 failed Cyborg: timed out"],
        1,
    )


@pytest.mark.parametrize(("fault", "result"), [(None, "loaded"), ("raises", "failed")])
def test_the_result_is_right_when_a_running_keeper_ends_the_load(rig, fault, result):
    rig.reset("a0")
    rig.load("a0", "gzip-a")
    rig.upload("gzip-a-2")
    rig.cyborg.devices["a0"].fault = fault
    rig.clock.on_sleep.append(rig.keeper("").step)
    assert load(rig, "a0", "--function", "gzip")[0].split()[1] == result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a0", "a00", "--function", "fft"], "no FPGA region named a00; did you mean a0?"),
        (["a", "--function", "fft"], "no FPGA region named a; did you mean a0?"),
        (["", "--function", "fft"], "REGION is empty"),
        (["a0", "--function", "gzpi"], "no bitstream is named 'gzpi'; did you mean gzip?"),
        (["a0", "--image", "../x"], "the catalog has no image with the id ../x"),
    ],
)
def test_names_are_checked_before_anything_is_loaded(rig, arguments, message):
    rig.reset("a0")
    result = rig.cli("load", *arguments)
    assert (result.status, rig.cyborg.programmed) == (1, [])
    assert message in result.err


def test_a_list_of_requests_that_the_end_of_another_load_spoils_is_read_again(rig):
    rig.reset("a0")
    rig.cyborg.spoiled_lists = 1
    assert (load(rig, "a0", "--function", "fft"), rig.leftovers()) == (["a0 loaded"], [])


def test_an_image_whose_function_the_catalog_file_gives_otherwise_is_refused(rig, tmp_path):
    rig.reset("a0")
    image, catalog, conf = rig.images["fft-a"], tmp_path / "catalog.yaml", tmp_path / "nova.conf"
    catalog.write_text(f"version: 1\nbitstreams: [{{image: {image}, function: {'C' * 32}}}]")
    conf.write_text(f"[accel_sched]\ncatalog_file = {catalog}\n")
    result = rig.cli("--config-file", conf, "load", "a0", "--image", image, "-f", "value")
    assert f"but the catalog gives it function {'C' * 32}" in result.out, result.err
    assert rig.cyborg.programmed == []


def test_a_mark_that_a_scheduler_sweeps_away_is_made_again(rig, cloud, before_each_call):
    rig.reset("a0")
    swept = []

    def sweep_once(method, path):
        if method == "PUT" and path.endswith("/traits") and not swept:
            swept.append(path)
            RegionPlacement(cloud.placement.api).delete_unused_marks(most=None)

    before_each_call(sweep_once)
    rig.load("a0", "gzip-a")
    before_each_call(None)
    assert swept
    assert (rig.marks("a0"), rig.leftovers()) == (["gzip-a"], [])
