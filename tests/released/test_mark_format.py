"""The marks that the first scheduler wrote. Never edit these samples; add new ones beside them."""

import pytest

from accel_sched.fpga import marks
from accel_sched.fpga.marks import Mark

SAMPLES = {
    "CUSTOM_ACCEL_SCHED_IMAGE_5F0C1F0E7A554C1B9D532F1F6F1F0A11": Mark(
        image="5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"
    ),
    "CUSTOM_ACCEL_SCHED_FUNCTION_3AFB": Mark(function="3AFB"),
}


@pytest.mark.parametrize(("trait", "mark"), SAMPLES.items())
def test_a_version_1_mark_is_read_and_written_as_it_was(trait, mark):
    assert (marks.parse(trait), mark.trait) == (mark, trait)
