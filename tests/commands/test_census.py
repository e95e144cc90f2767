import pytest

from accel_sched.commands.shared.census import Census, Copies, Devices
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.marks import UNKNOWN, Mark
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.fragmentation import Shape
from accel_sched.model.models import Ask

GPU = "CUSTOM_PCI_10DE_2330"
HOLDS_A, HOLDS_B = "CUSTOM_FPGA_FUNCTION_AAAA", "CUSTOM_FPGA_FUNCTION_BBBB"
IMAGE_A = "5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"
GIVEN_A, GIVEN_UNKNOWN = Mark(IMAGE_A).trait, Mark(IMAGE_A.replace("5", "6")).trait
FAILED = "CUSTOM_ACCEL_SCHED_FAILED_LOADS_2"
LIBRARY = Library([Bitstream(Ident("AAAA"), IMAGE_A)])


def tree(name, devices, ram=65536, traits=()):
    """Each device is a class, a capacity, a use and any traits."""

    def summary(resources, own_traits, parent):
        amounts = {rc: {"capacity": capacity, "used": used} for rc, capacity, used in resources}
        where = {"parent_provider_uuid": parent, "root_provider_uuid": name}
        return {"resources": amounts, "traits": list(own_traits), **where}

    below = {f"{name}.{i}": summary([one[:3]], one[3:], name) for i, one in enumerate(devices)}
    return {name: summary([("MEMORY_MB", ram, 0), ("VCPU", 64, 0)], traits, None), **below}


def gpus(*used):
    return [(GPU, 1, busy, f"CUSTOM_LINK_GROUP_{i // 2}") for i, busy in enumerate(used)]


@pytest.mark.parametrize(
    ("region", "state", "copies"),
    [
        ((4, 0), "blank", ("", 1, 0, 4, 0, 0)),
        ((4, 0, HOLDS_A), "idle", ("AAAA", 1, 0, 4, 0, 0)),
        ((4, 0, HOLDS_A, GIVEN_A), "idle", ("AAAA", 1, 0, 4, 0, 0)),
        ((4, 1, HOLDS_A, GIVEN_A), "busy", ("AAAA", 0, 1, 3, 0, 0)),
        ((4, 1, HOLDS_B, GIVEN_A), "loading", ("AAAA", 0, 1, 3, 1, 0)),
        ((4, 0, HOLDS_B, GIVEN_A), "suspect", ("AAAA", 0, 0, 0, 0, 1)),
        ((4, 0, GIVEN_UNKNOWN), "suspect", ("", 0, 0, 0, 0, 1)),
        ((4, 0, HOLDS_B, GIVEN_UNKNOWN), "idle", ("BBBB", 1, 0, 4, 0, 0)),
        ((4, 0, HOLDS_A, GIVEN_A, FAILED), "suspect", ("AAAA", 0, 0, 0, 0, 1)),
        ((4, 1, HOLDS_A, GIVEN_A, FAILED), "suspect", ("AAAA", 0, 0, 0, 0, 1)),
        ((4, 0, HOLDS_A, FAILED), "suspect", ("", 0, 0, 0, 0, 1)),
        ((4, 0, HOLDS_A, UNKNOWN.trait), "suspect", ("", 0, 0, 0, 0, 1)),
        ((4, 1, HOLDS_A, UNKNOWN.trait), "suspect", ("", 0, 0, 0, 0, 1)),
        ((0, 1, HOLDS_A), "drained", ("AAAA", 0, 1, 0, 0, 0)),
    ],
)
def test_a_regions_state_and_what_it_counts_as(region, state, copies):
    census = Census(tree("h", [("FPGA", *region)]), Vocabulary(), LIBRARY.function_of)
    assert [found for found, count in census.regions_by_state().items() if count] == [state]
    assert census.copies() == [Copies(*copies)]


def test_nothing_is_free_on_a_disabled_host():
    devices = [("FPGA", 1, 0, HOLDS_A), *gpus(0, 0)]
    census = Census(tree("h", devices, traits=["COMPUTE_STATUS_DISABLED"]), Vocabulary(), None)
    assert census.regions_by_state()["disabled"] == 1
    assert census.copies() == [Copies("AAAA", 0, 0, 0, 0, 0)]
    assert census.devices()[0] == Devices(GPU, 2, 0, 0, 0, 0, None)


@pytest.mark.parametrize(("busy", "whole"), [((), 4), ((0,), 3), ((0, 1), 3), ((0, 7), 2)])
def test_of_nested_link_groups_only_the_smallest_that_join_devices_count(busy, whole):
    def links(n):
        return [f"CUSTOM_LINK_GROUP_{size}_{n // size}" for size in (1, 2, 4, 8)]

    board = [(GPU, 1, int(n in busy), *links(n)) for n in range(8)]
    [devices] = Census(tree("h", board), Vocabulary(), None).devices()
    assert devices.whole_link_groups == whole


def test_whole_hosts_whole_link_groups_and_stranded_devices():
    fleet = {
        **tree("empty", gpus(0, 0, 0, 0)),
        **tree("one-left", gpus(1, 1, 1, 0)),
        **tree("no-ram", gpus(1, 1, 0, 0), ram=1024),
        **tree("sliced", [("VGPU", 8, 5), ("VGPU", 8, 0), ("CUSTOM_QAT", 1, 0)]),
    }
    shapes = [
        Shape(8192, 4, (Ask(GPU), Ask(GPU))),
        Shape(8192, 4, (Ask("CUSTOM_LICENCE"), Ask("VGPU", 4))),
    ]
    assert Census(fleet, Vocabulary(), None).devices(shapes) == [
        Devices(GPU, 12, 5, 7, whole_hosts=1, whole_link_groups=3, stranded=3),
        Devices("CUSTOM_QAT", 1, 0, 1, whole_hosts=1, whole_link_groups=0, stranded=None),
        Devices("VGPU", 16, 5, 11, whole_hosts=0, whole_link_groups=0, stranded=3),
    ]
