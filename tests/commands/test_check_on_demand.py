"""What check says with the conductor's line, without it, and when it cannot know."""

import uuid

import pytest

from accel_sched.fpga.fit import CONDUCTOR_LINE
from accel_sched.fpga.marks import Mark
from tests.commands.cyborg_cloud import BY_NAME, GENERIC, LINE, TYPE_A, TYPE_B
from tests.flavors import function_id

GZIP = function_id("gzip")
OFF, UNKNOWN = "", None
FIRST_FIX = f"give nova-conductor the line {CONDUCTOR_LINE}"


@pytest.fixture
def check(site):
    """Findings by "level code", in a cloud with one blank region."""
    site.add_regions("r")

    def run(specs, nova_conf):
        result = site.run("check", specs, nova_conf)
        assert result.status == any(row["Level"] == "error" for row in result.rows)
        return {f"{row['Level']} {row['Code']}": row for row in result.rows}

    return run


@pytest.mark.parametrize("key", ["function_name:gzip", f"function:{GZIP}", "bitstream:IMAGE"])
def test_a_key_beside_a_generic_profile_needs_the_line(site, check, key):
    specs = GENERIC | {key.replace("IMAGE", site.upload("gzip")): "required"}
    assert check(specs, LINE) == {}
    for nova_conf, level in (OFF, "error"), (UNKNOWN, "warning"):
        found = check(specs, nova_conf)
        assert found.keys() == {f"{level} no-function", "warning no-profile"}
        assert all(row["Fix"].startswith(FIRST_FIX) for row in found.values())


def test_an_option_that_turns_it_off_is_the_first_fix(site, check):
    site.upload("gzip")
    found = check(BY_NAME, f"{LINE}[accel_sched]\nmark_regions = false")
    assert found["error no-function"]["Fix"].startswith("set [accel_sched] mark_regions = true; or")


@pytest.mark.parametrize(
    ("keys", "code", "level"),
    [
        ({"accel:function_id": GZIP}, "several-images", "error"),
        ({"accel:function_id": str(uuid.UUID(GZIP))}, "hyphenated-id", "error"),
        ({"accel:function_name": "gzip"}, "no-function", "warning"),
    ],
)
def test_a_profile_that_names_a_function_of_several_images(site, check, keys, code, level):
    site.upload("gzip")
    site.upload("gzip")
    site.upload("gzip", TYPE_B)
    specs = site.add_profile("p", keys)
    assert check(specs, LINE) == {}
    assert check(specs, OFF)[f"{level} {code}"]["Fix"].startswith(FIRST_FIX)
    assert {row["Level"] for row in check(specs, UNKNOWN).values()} == {"warning"}


def test_a_function_id_that_the_catalog_lacks_is_still_cyborgs_to_look_up(site, check):
    site.upload("gzip", visibility="private")
    specs = site.add_profile("p", {"accel:function_id": GZIP})
    assert check(specs, LINE).keys() == {"warning by-function-id"}
    site.upload("gzip", visibility="private")
    for nova_conf in LINE, OFF, UNKNOWN:
        assert FIRST_FIX not in check(specs, nova_conf)["error several-images"]["Fix"]


def test_an_image_must_fit_some_region(site, check):
    site.upload("gzip", TYPE_B)
    assert check(BY_NAME, LINE).keys() == {"error no-fit"}
    assert "error no-function" in check(BY_NAME, UNKNOWN)
    site.upload("gzip")
    assert check(BY_NAME, LINE) == {}


def test_only_a_pinned_image_counts(site, check):
    site.upload("gzip")
    site.placement.pin_images([pinned := site.upload("gzip", TYPE_B)])
    assert pinned in check(BY_NAME, LINE)["error no-fit"]["Cause"]


def test_an_image_that_cyborg_cannot_publish_is_an_error_unless_another_serves(site, check):
    site.upload("gzip", **{"accel:function_id": str(uuid.UUID(GZIP))})
    assert check(BY_NAME, LINE).keys() == {"error hyphenated-id", "error no-function"}
    assert FIRST_FIX not in check(BY_NAME, UNKNOWN)["error no-function"]["Fix"]
    site.upload("gzip")
    assert check(BY_NAME, LINE).keys() == {"warning hyphenated-id"}


def test_the_conductor_needs_the_catalog_files_image_in_glance(check, tmp_path):
    entry = f"{{name: gzip, function: {GZIP}, image: {uuid.uuid4()}}}"
    (tmp_path / "catalog.yaml").write_text(f"version: 1\nbitstreams: [{entry}]")
    options = f"[accel_sched]\nuse_glance = false\ncatalog_file = {tmp_path}/catalog.yaml"
    assert check(BY_NAME, LINE + options).keys() == {"error no-image"}


def test_a_required_bitstream_is_that_very_image(site, check):
    old, new = site.upload("gzip"), site.upload("gzip")
    site.load("r", old)
    assert check(GENERIC | {f"bitstream:{old}": "required"}, OFF).keys() == {
        "warning several-images"
    }
    found = check(GENERIC | {f"bitstream:{new}": "required"}, OFF)
    assert f"no region holds image {new}" in found["error no-function"]["Cause"]
    assert f'"accel:bitstream_id": "{new}"' in found["warning no-profile"]["Fix"]
    assert FIRST_FIX not in found["warning several-images"]["Fix"]
    assert check(GENERIC | {f"bitstream:{new}": "required"}, LINE) == {}


def test_a_failed_load_is_no_fault_of_the_flavor(site, check):
    site.upload("gzip")
    site.cyborg.change_traits("r", ["CUSTOM_ACCEL_SCHED_FAILED_LOADS_1"])
    assert check(BY_NAME, LINE) == {}


@pytest.mark.parametrize(("nova_conf", "is_missing"), [(LINE, False), (OFF, True), (UNKNOWN, True)])
def test_a_flavor_without_a_profile_is_offered_the_generic_one(site, check, nova_conf, is_missing):
    site.upload("gzip")
    found = check({"resources1:FPGA": "1", "function_name1:gzip": "required"}, nova_conf)
    fix = found["error no-profile"]["Fix"]
    assert "accel:device_profile=NAME and function_name:gzip=required in place" in fix
    assert fix.endswith("""create NAME '[{"resources:FPGA": "1"}]'""")
    assert fix.startswith(FIRST_FIX) == is_missing


def test_each_of_several_groups_keeps_its_own_function(site, check):
    site.upload("gzip")
    site.upload("aes")
    site.add_profile("two")
    site.cyborg.add_device(
        "r.host", "r2", "CUSTOM_FPGA_INTEL", f"CUSTOM_FPGA_REGION_INTEL_{TYPE_A}"
    )
    site.cyborg.profiles["two"] *= 2
    specs = {"resources1:FPGA": "1", "resources2:FPGA": "1", "group_policy": "none"}
    specs |= {"function_name1:gzip": "required", "function_name2:aes": "required"}
    keys = ["function_namedevice_profile_0:gzip", "function_namedevice_profile_1:aes"]
    assert "=required and ".join(keys) in check(specs, LINE)["error no-profile"]["Fix"]
    meant = {"accel:device_profile": "two", **dict.fromkeys(keys, "required")}
    assert check(meant, LINE) == {}


def test_our_own_traits_are_never_suggested(site, check):
    image = site.upload("gzip")
    site.placement.pin_images([image])
    site.load("r", image)
    mark = Mark(image).trait
    for trait in mark, mark.replace("IMAGE", "PINNED"):
        for value in "required", "forbidden":
            found = check(GENERIC | {f"trait:{trait}0": value}, LINE)
            assert "ACCEL_SCHED" not in found["error not-in-placement"]["Fix"]


def test_a_flavor_should_not_name_the_conductors_profile(site, check):
    assert check(site.add_profile("accel-sched-copy-1"), LINE).keys() == {"warning own-profile"}
