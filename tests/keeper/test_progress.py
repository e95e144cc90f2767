import pytest

from accel_sched.fpga.keeper import progress
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.file import KeepFile, KeptFunction
from accel_sched.fpga.keeper.progress import Rollout, RolloutNews
from accel_sched.fpga.regions import Fault
from tests.keeper.planning import LIBRARY, fleet, image

KEEP = KeepFile((KeptFunction("gzip", 2, (image("gzip2"),)), KeptFunction("aes", 1)))
PINNED = Bitstreams(LIBRARY, KEEP.functions)


@pytest.mark.parametrize(
    ("words", "gzip", "aes"),
    [("gzip gzip2 gzip aes", 0, 0), ("gzip* gzip~ aes", 2, 0), ("gzip gzip? aes# -", 1, 1)],
)
def test_only_a_sound_idle_copy_makes_up_a_shortfall(words, gzip, aes):
    assert progress.shortfall(KEEP, fleet(words), PINNED) == {"gzip": gzip, "aes": aes}


def test_a_rollout_counts_the_regions_of_a_pinned_function():
    states = fleet("gzip2 gzip2* gzip2~ gzip gzip* gzip* gzip? aes -")
    assert progress.rollouts(KEEP, states, PINNED) == {"gzip": Rollout(2, 1, 2, 1)}


def test_a_region_that_cyborg_would_skip_counts_as_lost():
    found = progress.faults([state.region for state in fleet("gzip? aes? aes# aes -")])
    assert found == {Fault.FAILED: 2, Fault.MISREAD: 0, Fault.LOST: 1, Fault.UNSETTLED: 0}


def test_a_rollout_ends_with_its_last_load_and_a_new_copy_begins_none():
    news, loading = RolloutNews(), Rollout(loading=1)
    looks = [loading, Rollout(idle=1), Rollout(idle=1), loading, Rollout(1), loading]
    said = ["".join(news.lines({"gzip": look})).partition(": ")[2][:9] for look in looks]
    assert said == ["", "rollout: ", "", "rollout: ", "rollout f", ""]
