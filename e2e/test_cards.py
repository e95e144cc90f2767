"""What Cyborg makes of the fake cards, on which the other tests rely."""

import math

import pytest
from controlplane.cards import CARDS, SINGLE
from controlplane.devices import BLANK, Device

FUNCTION = "7e0b1c5d9a3f4e68b2d4c6a8e0f13579"
CARD = SINGLE[0]

pytestmark = pytest.mark.conductor("stock")


@pytest.fixture(scope="module")
def image(cloud):
    return cloud.create_bitstream("md5", "md5", FUNCTION)


@pytest.fixture(scope="module")
def flavor(control_plane, cloud, image):
    with control_plane.scheduler("cards", plugin=False):
        yield cloud.create_profile_flavor("md5", {"accel:bitstream_id": image})


@pytest.fixture(autouse=True)
def one_blank_card(cloud):
    cloud.reset(CARD)


def test_a_blank_card_has_its_vendor_and_region_type(cloud):
    for card in CARDS:
        assert cloud.devices.show(card) == BLANK
        assert cloud.devices.traits(card) == [
            "CUSTOM_FPGA_INTEL",
            "CUSTOM_FPGA_INTEL_PAC_ARRIA10",
            f"CUSTOM_FPGA_REGION_INTEL_{card.region_type.upper()}",
        ]


def test_a_power_cycle_takes_the_trait_and_leaves_cyborgs_record(cloud, image, flavor):
    cloud.cards.set_programming(CARD, seconds=1)
    cloud.delete(cloud.boot(flavor))
    (call,) = cloud.cards.program_calls()
    assert (call.device, call.image, call.succeeded) == (CARD.name, image, True)
    assert call.end - call.start >= 1
    assert cloud.devices.show(CARD) == Device(image, [FUNCTION], [], 0)

    cloud.devices.power_cycle(CARD)

    assert cloud.devices.show(CARD) == Device(image, [], [], 0)


def test_cyborg_takes_a_program_that_returns_false_for_a_success(cloud, image, flavor):
    cloud.cards.set_programming(CARD, failure="returns False")

    cloud.boot(flavor)

    assert cloud.cards.contents(CARD) is None
    assert cloud.devices.show(CARD) == Device(image, [FUNCTION], [], 1)


def test_a_program_that_raises_fails_the_boot(control_plane, cloud, flavor):
    """nova-compute overlooks a bind that has failed before its first look, so this one is later."""
    cloud.cards.set_programming(CARD, seconds=math.inf)
    request, log = cloud.request(flavor), control_plane.processes.log("cyborg-api")

    def has_looked():
        _, _, since = log.read_text().partition(f"instance:({request.id})")
        return "[arqs:get_all] Returned" in since

    control_plane.processes.wait_for("nova-compute's first look at the bind", has_looked)
    cloud.cards.set_programming(CARD, failure="raises")

    assert cloud.settled(request)["status"] == "ERROR"
    assert [call.succeeded for call in cloud.cards.program_calls()] == [False]
