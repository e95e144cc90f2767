import json

import pytest

from accel_sched.errors import HttpError
from accel_sched.fpga.own_profiles import COPY_PREFIX

GZIP = {"function_name:gzip": "required"}


@pytest.fixture
def loaded(rig):
    rig.reset("a0", "a1", slots=2)
    rig.load("a0", "gzip-a")
    rig.load("a1", "fft-a")
    return rig


def of_servers(rig):
    rows = json.loads(rig.cli("audit", "-f", "json").out)
    return [
        (row["Provider"], row["Code"], row["Cause"].partition(") ")[2])
        for row in rows
        if row["Cause"].startswith("server ")
    ]


@pytest.mark.parametrize(
    ("region", "specs", "is_wrong"),
    [
        ("a0", GZIP, False),
        ("a1", GZIP, True),
        ("a1", {"function_name:gzip": "preferred"}, False),
        ("a1", {"function_name:unheard-of": "required"}, False),
        ("a1", {}, False),
        pytest.param("a1", {**GZIP, "accel:device_profile": "other"}, False, id="a port's device"),
    ],
)
def test_a_server_is_compared_with_its_flavors_keys(loaded, region, specs, is_wrong):
    server = loaded.occupy(region, specs=specs)
    expected = [("a1", "wrong-function", "asked for gzip, but the region holds fft")]
    assert of_servers(loaded) == expected * is_wrong
    result = loaded.cli("audit", "--fix")
    assert (result.status, f"server web ({server})" in result.out) == (is_wrong, is_wrong)


@pytest.mark.parametrize("label", ["fft-a", "gzip-a-2"])
def test_a_server_under_which_another_image_was_loaded_is_named(loaded, label):
    loaded.upload("gzip-a-2")
    loaded.occupy("a0", "gzip-a")
    loaded.occupy("a0", label)
    [(_, code, cause)] = of_servers(loaded)
    assert code == "wrong-function"
    assert cause.endswith("holds fft" if label == "fft-a" else loaded.images[label])


def test_the_conductors_copy_of_a_profile_says_what_a_server_asked_for(loaded):
    loaded.occupy("a0", "gzip-a", {"accel:device_profile": "any-fpga"})
    [request] = loaded.cyborg.requests.values()
    loaded.cyborg.profiles[COPY_PREFIX] = loaded.cyborg.profiles.pop(request["device_profile_name"])
    request["device_profile_name"] = COPY_PREFIX
    assert loaded.audit() == []
    loaded.cyborg.power_cycle("a0")
    assert of_servers(loaded) == [
        ("a0", "no-function", "asked for gzip, but the region holds no function")
    ]


def test_a_server_whose_load_failed_quietly_is_named_once_the_agent_has_looked(loaded):
    loaded.cyborg.devices["a1"].fault = "returns false"
    loaded.occupy("a1", "gzip-a")
    assert of_servers(loaded) == []
    loaded.clock.sleep(301)
    assert of_servers(loaded) == [
        ("a1", "wrong-function", "asked for gzip, but the region holds fft")
    ]


@pytest.mark.parametrize(("status", "is_named"), [("ACTIVE", True), ("BUILD", False)])
def test_a_running_server_whose_bind_failed_has_no_device(loaded, status, is_named):
    loaded.cyborg.devices["a1"].fault = "raises"
    loaded.occupy("a1", "gzip-a")
    loaded.services.servers[0]["status"] = status
    expected = [("a1", "no-function", "is ACTIVE with no device, as its bind failed")]
    assert of_servers(loaded) == expected * is_named


@pytest.mark.parametrize(("second", "wrong"), [("a1", 0), ("a0", 1)])
def test_a_server_of_two_functions_needs_each_on_a_region(loaded, second, wrong):
    server = loaded.occupy("a0")
    loaded.placement.delete_allocations(server)
    shares = {loaded.provider(name).uuid: {"FPGA": 1} for name in ("a0", "a1")}
    loaded.placement.allocate(server, shares, "p", "u")
    loaded.cyborg.bind_for(server, second)
    loaded.cyborg.profiles[f"for-{server}"] = [
        {"resources:FPGA": "1", "accel:bitstream_id": loaded.images[label]}
        for label in ("fft-a", "gzip-a")
    ]
    assert len(of_servers(loaded)) == wrong


def test_without_novas_api_the_rest_is_audited_and_a_warning_says_so(loaded, before_each_call):
    def refuse(_, path):
        if path.startswith("/servers/"):
            raise HttpError(f"Nova answered 403 to GET {path}", 403, None)

    loaded.occupy("a0", specs=GZIP)
    loaded.cyborg.power_cycle("a0")
    before_each_call(refuse)
    assert sorted(loaded.audit()) == ["Nova warning unchecked-servers", "a0 error missing-trait"]
