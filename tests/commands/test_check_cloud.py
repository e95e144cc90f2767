"""What check finds in placement, Glance and Cyborg."""

import json
import shlex
import uuid

import pytest

from accel_sched.sandbox import Provider, function_trait, host
from tests.flavors import function_id

GZIP, AES = function_id("gzip"), function_id("aes")
ONE = {"resources1:FPGA": "1"}


@pytest.fixture
def check(cloud, os_cloud, cli, services, tmp_path):
    """A cloud whose one region holds aes, and whose conductor is known to load nothing."""
    (tmp_path / "nova.conf").write_text("")
    cloud.reset(host("h", Provider("r", {"FPGA": 1}, [function_trait("aes"), "CUSTOM_FAST"])))

    def run(specs):
        services.flavors.clear()
        services.add_flavor("my.flavor", specs)
        result = cli("check", "my.flavor", "-f", "json", "--config-file", tmp_path / "nova.conf")
        return json.loads(result.out)

    return run


@pytest.fixture
def check_profile(check, services):
    def run(keys, specs=()):
        services.profiles.clear()
        services.add_profile("p", {"resources:FPGA": "1", **keys})
        return check({"accel:device_profile": "p", **dict(specs)})

    return run


def codes(rows):
    return [f"{row['Level']} {row['Code']}" for row in rows]


def test_a_function_needs_a_region_or_something_that_loads_it(check, services):
    specs = {**ONE, f"function1:{GZIP}": "required"}
    assert codes(check(specs)) == ["error no-function", "warning no-profile"]
    assert "warning no-function" in codes(check({**specs, f"function1:{GZIP}": "preferred"}))
    assert codes(check({**ONE, f"function1:{AES}": "required"})) == ["warning no-profile"]
    services.add_image({"accel:function_id": GZIP})
    assert "nothing would load it" in check(specs)[0]["Cause"]


def test_an_unknown_name_or_image(check, services):
    services.add_image({"accel:function_id": GZIP, "accel:function_name": "gzip"})
    assert codes(check({**ONE, "function_name1:gzpi": "required"})) == ["error unknown-name"]
    assert "warning no-function" in codes(check({**ONE, "function_name1:gzpi": "preferred"}))
    assert "error no-image" in codes(check({**ONE, f"bitstream1:{uuid.uuid4()}": "required"}))


def test_the_printed_profile_passes(check, services):
    image = services.add_image({"accel:function_id": GZIP, "accel:function_name": "gzip"})
    keys = {"function_name1:gzip": "required", "device_memory1:8GB": "required"}
    _, row = check({**ONE, "trait1:CUSTOM_FAST": "required", **keys})
    *_, name, groups = shlex.split(row["Fix"].partition("after: ")[2])
    services.add_profile("generic", *json.loads(groups))
    assert image not in groups

    _, row = check({"accel:device_profile": "generic", "function_name:gzip": "required"})
    *_, name, groups = shlex.split(row["Fix"].partition("after: ")[2])
    assert json.loads(groups) == [
        {
            "resources:FPGA": "1",
            "trait:CUSTOM_FAST": "required",
            "accel:bitstream_id": image,
            "accel:video_ram": "8192MB",
        }
    ]
    assert name == "my-flavor-profile"
    services.add_profile(name, *json.loads(groups))
    assert check({"accel:device_profile": name}) == []


def test_a_profile_that_loads_nothing(check_profile, services):
    services.add_image({"accel:function_id": GZIP, "accel:function_name": "gzip"})
    assert check_profile({}) == []
    assert codes(check_profile({}, {f"function:{GZIP}": "required"})) == [
        "error no-function",
        "warning no-profile",
    ]
    assert "warning no-profile" in codes(check_profile({"accel:function_name": "gzip"}))


@pytest.mark.parametrize(
    ("properties", "code", "fix"),
    [
        ({"accel:function_id": str(uuid.UUID(GZIP))}, "hyphenated-id", f"id={GZIP.lower()} "),
        ({"function_uuid": GZIP}, "no-function-id", f"accel:function_id={GZIP} "),
        ({"visibility": "private"}, "no-function-id", "accel:function_id=FUNCTION_ID "),
        ({"accel:function_id": GZIP, "status": "queued"}, "no-image", "active"),
    ],
)
def test_images_that_break_the_bind(check_profile, services, properties, code, fix):
    (row,) = check_profile({"accel:bitstream_id": services.add_image(properties)})
    assert codes([row]) == [f"error {code}"]
    assert row["Cause"].startswith("in device profile p, ")
    assert fix in row["Fix"]


def test_an_image_that_no_profile_loads_yet_is_only_a_warning(check, services):
    services.add_image({"accel:function_id": str(uuid.UUID(GZIP))})
    assert "warning hyphenated-id" in codes(check({**ONE, f"function1:{GZIP}": "required"}))


def test_a_profile_by_function_id(check_profile, services):
    by_id = {"accel:function_id": GZIP}
    assert codes(check_profile(by_id)) == ["error no-image"]

    image = services.add_image(by_id)
    (row,) = check_profile(by_id)
    assert codes([row]) == ["warning by-function-id"]
    assert f"accel:bitstream_id={image}" in row["Fix"]
    assert "error two-ids" in codes(check_profile({**by_id, "accel:bitstream_id": image}))
    hyphenated = check_profile({"accel:function_id": str(uuid.UUID(GZIP))})
    assert codes(hyphenated) == ["error hyphenated-id", "error no-image"]

    services.add_image(by_id)
    assert codes(check_profile(by_id)) == ["error several-images"]
    assert codes(check_profile({"accel:bitstream_id": image})) == ["warning several-images"]


def test_a_profiles_other_keys(check_profile, services):
    assert codes(check_profile({"accel:video_ram": "16"})) == ["error bad-amount"]
    assert codes(check_profile({"trait:CUSTOM_SLOW": "required"})) == ["error not-in-placement"]
    image = services.add_image({"accel:function_id": GZIP})
    overruled = check_profile({"accel:bitstream_id": image}, {f"function:{AES}": "required"})
    assert codes(overruled) == ["warning overruled"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("accel:bitsream_id", "accel:bitstream_id"),
        ("accel: Bitstream-ID", "accel:bitstream_id"),
        ("accel:bitstream", "accel:bitstream_id"),
        ("accel:function_uuid", "accel:function_id"),
        ("accel:functon_name", "accel:function_name"),
        ("accel:device_memory", "accel:video_ram"),
    ],
)
def test_a_slip_in_a_profile_makes_one_error(check_profile, typed, meant):
    (row,) = check_profile({typed: "x"}, {f"function:{AES}": "required"})
    assert (row["Code"], row["Key"], row["Fix"]) == ("near-miss", typed, f"write {meant}=x")
    assert row["Cause"].startswith("in device profile p, ")


def test_explain_names_a_slip_in_a_profile_too(check_profile, cli):
    check_profile({"accel:bitsream_id": "x"})
    assert "write accel:bitstream_id=x" in cli("explain", "my.flavor").out


def test_a_profile_may_have_other_peoples_keys(check_profile):
    assert check_profile({"accel:attach_target": "host", "accel:bitstream_name": "x"}) == []


def test_an_unknown_profile_does_not_blame_the_other_keys(check):
    specs = {"accel:device_profile": "gone", f"function:{AES}": "required"}
    assert codes(check(specs)) == ["error unknown-profile"]


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [
        ("trait1:FAST", "required", "write trait1:CUSTOM_FAST=required"),
        ("trait1:CUSTOM_FA_ST", "forbidden", "write trait1:CUSTOM_FAST=forbidden"),
        ("trait1:CUSTOM_LAST", "required", "or remove it; the nearest that it has is CUSTOM_FAST"),
        ("resources:FGPA", "1", "or remove it; the nearest that it has is FPGA"),
        (
            f"trait1:CUSTOM_FPGA_FUNCTION_{AES}",
            "required",
            f"write trait1:{function_trait('aes')}=",
        ),
        (f"trait1:{function_trait('gzip')}", "required", "add it to placement"),
    ],
)
def test_what_placement_lacks(check, key, value, fix):
    (row,) = check({**ONE, key: value})
    assert codes([row]) == ["error not-in-placement"]
    assert fix in row["Fix"]


def test_a_class_that_no_provider_has_is_an_error(check):
    assert codes(check({"resources1:PGPU": "1"})) == ["error no_such_host"]


def test_it_only_reads_and_asks_each_question_once(check, cloud, cli, services):
    for name in "abc":
        services.add_flavor(name, {**ONE, f"function1:{AES}": "required"})
    assert cli("check", "--all").status == 0
    assert sorted(cloud.placement.requests()) == [
        "GET /allocation_candidates?resources=MEMORY_MB:1",
        "GET /resource_classes",
        "GET /resource_providers",
        "GET /resource_providers?required=COMPUTE_NODE,!OWNER_NOVA",
        "GET /traits?associated=true",
    ]
    assert len(services.calls) == len(set(services.calls))
