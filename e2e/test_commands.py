"""The commands against the real Nova, placement, Glance and Cyborg."""

import json
import shlex

import pytest
from controlplane.cards import SINGLE
from controlplane.cloud import GENERIC_PROFILE

# Its own function and names, since every test shares the cloud.
FUNCTION = "5A1E0C6B7D2F4E3A9B8C7D6E5F4A3B2C"
HYPHENATED = "0c6b5a1e-7d2f-4e3a-9b8c-7d6e5f4a3b2c"


@pytest.fixture(scope="module")
def image(cloud):
    return cloud.create_bitstream("zstd", "zstd", FUNCTION)


@pytest.fixture(scope="module")
def flavor(cloud, image):
    return cloud.create_profile_flavor("zstd", {"accel:bitstream_id": image})


def test_check_finds_each_flavors_mistake(cloud, rows, flavor, image):
    cloud.reset()
    hyphenated = cloud.create_image("hyphenated", {"accel:function_id": HYPHENATED})
    cloud.create_profile_flavor("hyphenated", {"accel:bitstream_id": hyphenated})
    cloud.create_profile_flavor("by-function", {"accel:function_id": FUNCTION})
    cloud.create_flavor("no-such-profile", {"accel:device_profile": "gone"})
    cloud.create_flavor("no-such-trait", {"trait:CUSTOM_NEVER_STORED": "required"})
    expected = {
        "by-function": ["by-function-id"],
        "hyphenated": ["hyphenated-id"],
        "no-such-profile": ["unknown-profile"],
        "no-such-trait": ["not-in-placement"],
        flavor: [],
    }

    found = rows("check", "--all", status=1)

    assert {n: [row["Code"] for row in found if row["Flavor"] == n] for n in expected} == expected


def create_proposed_profile(cloud, row):
    *_, name, groups = shlex.split(row["Fix"].partition("after: ")[2])
    cloud.create_device_profile(name, *json.loads(groups))
    return name, groups


def test_cyborg_accepts_the_generic_profile_that_check_prints(control_plane, cloud, rows, image):
    cloud.reset()
    specs = {"resources1:FPGA": "1", "function_name1:zstd": "required"}
    (row,) = rows("check", cloud.create_flavor("unloaded", specs), status=1)

    name, _ = create_proposed_profile(cloud, row)

    keys = f"accel:device_profile={name}", "function_name:zstd=required"
    assert "driver = accel_sched" in row["Fix"]
    assert " and ".join(keys) in row["Fix"]
    configs = *control_plane.scheduler_configs(), control_plane.seam_config()
    assert rows("check", *configs, *(f"--property={key}" for key in keys)) == []


def test_cyborg_accepts_the_bitstream_profile_that_check_prints(cloud, rows, image):
    cloud.reset()
    specs = {"accel:device_profile": GENERIC_PROFILE, "function_name:zstd": "required"}
    found = rows("check", cloud.create_flavor("no-seam", specs))
    (row,) = (row for row in found if row["Code"] == "no-profile")

    name, groups = create_proposed_profile(cloud, row)

    assert image in groups
    assert rows("check", f"--property=accel:device_profile={name}") == []


def test_explain_and_status_follow_the_scheduler(control_plane, cloud, rows, flavor):
    cloud.reset(*SINGLE)
    assert [row["Verdict"] for row in rows("explain", flavor)] == ["blank", "blank"]

    with control_plane.scheduler("commands", plugin=True):
        first = cloud.boot(flavor)
        busy = rows("status", "--functions")
        cloud.delete(first)
        explained = rows("explain", flavor)
        second = cloud.boot(flavor)
        devices = rows("status")
        (held,) = rows("allocation", second.id)
        cloud.delete(second)

    assert [(row["Function Name"], row["Idle"], row["Busy"]) for row in busy] == [
        ("zstd", 0, 1),
        ("", 1, 0),
    ]
    assert [row["Verdict"] for row in explained] == ["warm", "blank"]
    assert explained[0]["Host"] == second.host
    used = [(row["Host"], row["Provider"], row["Function"]) for row in devices if row["Used"]]
    assert used == [(second.host, explained[0]["Devices"], FUNCTION)]
    assert used == [(held["Host"], held["Region"], held["Function"])]


def test_capacity_foretells_the_boots_with_either_kind_of_credentials(
    control_plane, cloud, rows, flavor
):
    def by_the_apis():
        (row,) = rows("capacity", flavor)
        return row["Fits"], row["Limited By"]

    def by_nova_conf_alone():
        configs = control_plane.scheduler_configs()
        command = "accel-sched", *configs, "capacity", flavor, "-f", "json"
        result = control_plane.processes.run(*command, OS_CLOUD="")
        assert result.stderr == ""
        (row,) = json.loads(result.stdout)
        return row["Fits"], row["Limited By"]

    cloud.reset(*SINGLE)
    assert by_the_apis() == by_nova_conf_alone() == (2, "Then no FPGA slot is free.")

    with control_plane.scheduler("capacity"), control_plane.computes.forced_down(SINGLE[0].host):
        said = by_the_apis(), by_nova_conf_alone()
        server = cloud.boot(flavor)
        refused = cloud.settled(cloud.request(flavor, "one-too-many"))
        cloud.delete(server)

    assert said == 2 * ((1, "Then 1 FPGA slot is free on hosts that are down."),)
    assert (server.host, refused["status"]) == (SINGLE[1].host, "ERROR")


@pytest.mark.parametrize(("plugin", "complaints"), [(True, []), (False, ["weighers"])])
def test_doctor_reaches_the_services_through_keystone(control_plane, rows, plugin, complaints):
    configs = *control_plane.scheduler_configs(plugin=plugin), control_plane.seam_config()

    found = rows("doctor", *configs, status=int(not plugin))

    assert [row["Check"] for row in found if row["Status"] != "ok"] == complaints
    assert any(row["Detail"].startswith("Cyborg answers") for row in found)


def test_explain_names_the_trait_without_a_match(as_admin, flavor):
    result = as_admin("accel-sched", "explain", flavor, "--property=trait:HW_CPU_X86_AVX=required")

    assert result.returncode == 1
    assert "without the trait HW_CPU_X86_AVX" in result.stdout


@pytest.mark.parametrize("command", [["check", "--all"], ["explain", "zstd"], ["status"]])
def test_a_wrong_password_gives_one_line(control_plane, command):
    result = control_plane.processes.run(
        "accel-sched",
        *command,
        check=False,
        OS_AUTH_URL=control_plane.api.compute.session.auth.auth_url,
        OS_USERNAME="admin",
        OS_PASSWORD="wrong",
        OS_PROJECT_NAME="admin",
        OS_USER_DOMAIN_ID="default",
        OS_PROJECT_DOMAIN_ID="default",
    )

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "401" in result.stderr
