import pytest

from accel_sched.rules.whole_racks import WholeRacks
from tests.engine.builder import GPU, gpus, of_tracker, request, tracked
from tests.rules.judging import applies, says


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GPU], gpus(8, at="a"), "starts on rack a, which was whole"),
        ([GPU], gpus(8, at="aW"), "starts on rack a, which was whole"),
        ([GPU], gpus(7, at="a"), ""),
        ([of_tracker()], tracked(4, at="a"), "starts on rack a, which was whole"),
        # The tracker gives no totals, so only a host that runs nothing is known to be whole.
        ([of_tracker()], tracked(4, at="a", used=2), ""),
    ],
)
def test_it_names_the_rack_that_it_breaks(wants, on, expected):
    assert says(WholeRacks(), wants, on) == expected


@pytest.mark.parametrize(
    ("racks", "expected"),
    [
        # A host with no GPU free is not on offer, and its rack is broken already.
        ({"aW": [8, 8], "bW": [8, 0]}, "b"),
        ({"aW": [8], "bW": [8, 8, 8, 0]}, "b"),
        ({"aW": [8, 8, 0], "bW": [8, 0]}, "b"),
        ({"aW": [8], "bW": [8], "cE": [8], "dE": [0]}, "c"),
        # Rack a may be whole, with a host that has no GPUs. Rack b is broken for certain.
        ({"aW": [8, 0], "bW": [8, 8, 8, 1]}, "b"),
        # Packing comes first.
        ({"aW": [8, 0], "bW": [8, 8, 3]}, "b"),
    ],
)
def test_a_lone_server_leaves_whole_racks_whole(racks, expected):
    fleet = {
        f"{at}{n}": gpus(free, at=at) for at, some in racks.items() for n, free in enumerate(some)
    }
    assert request([GPU, GPU], fleet).place().choice.host[0] == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [([GPU], gpus(1, at="a"), True), ([GPU], gpus(1), False), ([], gpus(1, at="a"), False)],
)
def test_it_applies_to_accelerator_servers_where_there_are_racks(wants, on, expected):
    assert applies(WholeRacks(), wants, on) is expected
