"""Whether a flavor's servers would get a device, and their function, on a cloud's hardware."""

import json
import shlex
import uuid

import pytest

from accel_sched.sandbox import NoValidHost, Provider, gpus, host, region
from tests.commands.cyborg_cloud import LINE
from tests.flavors import BARE, function_id

GZIP, AES, TYPE_A, TYPE_B = map(function_id, ["gzip", "aes", "type a", "type b"])
INTEL = "CUSTOM_FPGA_INTEL", f"CUSTOM_FPGA_REGION_INTEL_{TYPE_A}"
XILINX = "CUSTOM_FPGA_XILINX", "CUSTOM_FPGA_PRODUCT_ID_5001"
HOLDS_GZIP = f"CUSTOM_FPGA_FUNCTION_ID_INTEL_{GZIP}"
ONE = {"resources1:FPGA": "1"}
BY_NAME = {"function_name:gzip": "required"}
PROFILE = {"accel:device_profile": "p"}


class Deployable(Provider):
    """A provider with the uuid that Cyborg's conductor would give it."""

    @property
    def uuid(self):
        return str(uuid.uuid3(uuid.NAMESPACE_DNS, self.name))


def card(*traits, name="card", resource_class="FPGA"):
    return Deployable(name, {resource_class: 1}, list(traits))


@pytest.fixture
def image(services):
    properties = {"accel:function_id": GZIP, "accel:function_name": "gzip", "region_uuid": TYPE_A}
    return services.add_image(properties)


@pytest.fixture
def check(cloud, os_cloud, cli, tmp_path):
    """Findings by "level code", with these devices on one host."""

    def run(specs, *devices, nova_conf=gpus.PLUGIN):
        if devices:
            cloud.reset(host("h", *devices))
        (tmp_path / "nova.conf").write_text(nova_conf)
        keys = [f"--property={key}={value}" for key, value in specs.items()]
        result = cli("check", "-f", "json", "--config-file", tmp_path / "nova.conf", *keys)
        run.notes = result.err
        return {f"{row['Level']} {row['Code']}": row for row in json.loads(result.out)}

    return run


def follow(fix, services):
    """Create the profile that a fix proposes. Returns the flavor's new keys, and the profile."""
    keys, _, command = fix.partition("set ")[2].partition(" in place of")
    *_, name, groups = shlex.split(command.partition("after: ")[2])
    services.add_profile(name, *json.loads(groups))
    return dict(key.split("=") for key in keys.split(" and ")), json.loads(groups)


@pytest.mark.parametrize(
    ("specs", "device", "loads"),
    [
        (ONE, card(*INTEL), False),
        (ONE | BY_NAME, card(*INTEL), True),
        (ONE | BY_NAME, card(*XILINX, f"CUSTOM_FPGA_FUNCTION_{GZIP}"), False),
        ({"resources:PGPU": "1"}, card("OWNER_CYBORG", resource_class="PGPU"), False),
        ({"resources:CUSTOM_NIC": "1"}, card(resource_class="CUSTOM_NIC"), False),
    ],
)
def test_cyborgs_devices_need_a_profile_and_the_proposed_one_passes(
    check, services, image, specs, device, loads
):
    found = check(specs, device)
    assert found.keys() == {"error no-profile"}
    keys, (group,) = follow(found["error no-profile"]["Fix"], services)
    assert "accel:bitstream_id" not in group
    assert len(keys) == 1 + ("function_name:gzip" in specs)
    assert ("nova-conductor" in found["error no-profile"]["Fix"]) == loads
    assert check(keys, nova_conf=gpus.PLUGIN + LINE * loads) == {}


def test_it_is_a_warning_if_only_some_of_the_devices_are_cyborgs(check):
    own = Provider("own", {"FPGA": 1}, ["CUSTOM_OWN"])
    assert check(ONE, card(*INTEL), own).keys() == {"warning no-profile"}
    assert check(ONE | {"trait1:CUSTOM_OWN": "required"}) == {}


def test_a_generic_profile_is_right_once_a_region_holds_the_function(check, services, image):
    services.add_profile("p", {"resources:FPGA": "1"})
    found = check(PROFILE | BY_NAME, card(*INTEL))
    assert "accel-sched load" in found["error no-function"]["Fix"]
    assert "warning no-function" in check(PROFILE | {"function_name:gzip": "preferred"})
    assert check(PROFILE | BY_NAME, card(*INTEL), card(*INTEL, HOLDS_GZIP, name="warm")) == {}


@pytest.mark.parametrize("programmable", [True, False])
def test_the_sites_own_regions_are_judged_as_the_scheduler_does(check, cloud, image, programmable):
    specs = BARE | {f"function1:{GZIP}": "required"}
    found = check(specs, region("r", "aes", programmable=programmable))
    if programmable:
        assert (found, cloud.boot(specs).host) == ({}, "h")
    else:
        assert found.keys() == {"error no-function", "warning no-profile"}
        assert not any("profile create" in row["Fix"] for row in found.values())
        with pytest.raises(NoValidHost):
            cloud.boot(specs)


@pytest.mark.parametrize(
    ("device", "code", "words"),
    [
        (card(resource_class="CUSTOM_ACCELERATOR_FPGA"), "cannot-program", "class FPGA alone"),
        (card(resource_class="PGPU"), "cannot-program", "class FPGA alone"),
        (card(*XILINX), "cannot-program", "XILINX"),
        (card(f"CUSTOM_FPGA_REGION_INTEL_{TYPE_B}"), "no-fit", "region type"),
        (Provider("gpu", {"FPGA": 1}, ["OWNER_NOVA"]), "no-device", "did not make"),
    ],
)
def test_a_bitstream_that_cyborg_would_not_load(check, services, image, device, code, words):
    (resource_class,) = device.inventory
    services.add_profile("p", {f"resources:{resource_class}": "1", "accel:bitstream_id": image})
    found = check(PROFILE, device)
    assert found.keys() == {f"error {code}"}
    assert words in found[f"error {code}"]["Cause"]


def test_one_card_that_fits_is_enough_even_while_it_is_busy(check, cloud, services, image):
    services.add_profile("p", {"resources:FPGA": "1", "accel:bitstream_id": image})
    busy = Deployable("busy", {"FPGA": 2}, [*INTEL, f"CUSTOM_FPGA_FUNCTION_ID_INTEL_{AES}"])
    cloud.reset(host("h", card(*XILINX), busy))
    cloud.occupy("busy", {"FPGA": 1})
    assert check(PROFILE) == {}


def test_a_new_version_is_told_from_an_image_for_another_region_type(check, services, image):
    services.add_profile("p", {"resources:FPGA": "1", "accel:bitstream_id": image})
    services.add_image({"accel:function_id": GZIP, "region_uuid": TYPE_B})
    assert check(PROFILE, card(*INTEL)) == {}
    services.add_image({"accel:function_id": GZIP, "region_uuid": TYPE_A})
    assert "keep the old image active" in check(PROFILE)["warning several-images"]["Fix"]


class TestGpus:
    @pytest.fixture(autouse=True)
    def _linked_pairs(self, cloud):
        cloud.reset(gpus.gpu_host("a", 4, link_size=2), gpus.gpu_host("b", 4, link_size=2))

    def test_the_advised_alias_joins_those_that_the_flavor_has(self, check):
        found = check({**gpus.flavor(1), f"resources1:{gpus.GPU}": "1"})
        assert "pci_passthrough:alias=gpu:1,ALIAS:COUNT" in found["error no-device"]["Fix"]

    @pytest.mark.parametrize(("count", "fits"), [(2, True), (3, False)])
    def test_together_needs_a_link_group_that_is_large_enough(self, check, cloud, count, fits):
        key = "others:together:link"
        cloud.restart(gpus.PLUGIN)
        specs = gpus.flavor(count) | {key: "required"}
        if fits:
            assert (check(specs), len(cloud.boot(specs).devices)) == ({}, count)
        else:
            assert check(specs).keys() == {"error not-together"}
            assert check(specs | {key: "preferred"}).keys() == {"warning not-together"}
            with pytest.raises(NoValidHost):
                cloud.boot(specs)

    def test_a_pci_class_without_an_alias_attaches_nothing(self, check):
        assert check({f"resources1:{gpus.GPU}": "1"}).keys() == {"error no-device"}

    def test_an_alias_that_is_unknown_or_matches_no_device(self, check):
        found = check({"pci_passthrough:alias": "gpus:1"})
        assert "the nearest is gpu" in found["error unknown-alias"]["Fix"]
        other = gpus.PLUGIN.replace(gpus.PRODUCT, "2330")
        assert check(gpus.flavor(1), nova_conf=other).keys() == {"error not-in-placement"}

    def test_an_alias_of_a_nic_that_placement_lacks(self, check):
        nic = gpus.PLUGIN.replace(gpus.VENDOR, "15b3")
        assert check(gpus.flavor(1), nova_conf=nic).keys() == {"error not-in-placement"}

    def test_it_says_so_if_it_cannot_read_the_alias_and_blames_no_other_key(self, check):
        specs = gpus.flavor(2) | {"others:together:link": "required"}
        assert check(specs, nova_conf="") == {}
        assert "pci_passthrough:alias was not read" in check.notes
        off = f"{gpus.PLUGIN}pci_in_placement = false"
        assert check(specs, nova_conf=off).keys() == {"error not-in-placement"}
        assert "pci_in_placement is off" in check.notes


def test_a_custom_class_with_none_free_is_no_fault_of_the_flavors(cloud, check):
    mig, licence = "CUSTOM_NVIDIA_700", "CUSTOM_LICENCE"
    node = host("h", Provider("slice", {mig: 1}))
    node.inventory[licence] = 1
    cloud.reset(node)
    assert check({f"resources:{mig}": "1"}) == {}
    cloud.occupy("slice", {mig: 1})
    cloud.occupy("h", {licence: 1})
    assert check({f"resources:{mig}": "1"}) == {}
    assert check({f"resources:{licence}": "1"}) == {}
