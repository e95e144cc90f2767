"""What the first keeper read and stored. Never edit these samples; add new ones beside them."""

import pathlib

from accel_sched.drains import drain
from accel_sched.fpga import failures
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.keeper import file, holds
from accel_sched.fpga.keeper.file import KeepFile, KeptFunction


def test_a_version_1_keep_file_opens_whole():
    aes = "0b8e2c1a-3d4f-4a5b-8c6d-7e8f9a0b1c2d", "1c9f3d2b-4e5a-4b6c-9d7e-8f9a0b1c2d3e"
    functions = (
        KeptFunction("gzip", 2),
        KeptFunction("fft", 1, ("5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11",)),
        KeptFunction("aes", 0, aes),
    )
    path = pathlib.Path(__file__).with_name("keep-v1.yaml")
    library = Library(
        Bitstream(Ident(kept.name.upper()), image, kept.name)
        for kept in functions
        for image in kept.images or ["any"]
    )
    assert file.read(str(path), library) == KeepFile(functions, follow_demand=True, max_loading=2)


def test_what_a_keeper_left_in_placement_and_cyborg_is_still_read():
    consumer = "acce15ed-0002-8a1b-8c2d-01a3185c5000"
    hold = holds.Hold(consumer, "region")
    assert (holds.is_hold(consumer), holds.OWNER) == (True, "accel-sched")
    assert (hold.earlier_failures, hold.age(1_800_000_060)) == (2, 60)
    assert holds.profile_name(consumer) == f"accel-sched-load-{consumer}"
    assert failures.count_in(["CUSTOM_ACCEL_SCHED_FAILED_LOADS_3"]) == 3
    assert drain.DRAINED == "CUSTOM_ACCEL_SCHED_DRAINED"


def test_a_pin_that_a_keeper_stored_in_placement_is_still_read_and_written(cloud):
    trait = "CUSTOM_ACCEL_SCHED_PINNED_5F0C1F0E7A554C1B9D532F1F6F1F0A11"
    image, placement = "5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11", cloud.placement.client
    placement.create_trait(trait)
    assert placement.pinned_images() == {image}
    placement.pin_images([])
    assert trait not in placement.traits()
    placement.pin_images([image])
    assert trait in placement.traits()
    placement.pin_images([])
