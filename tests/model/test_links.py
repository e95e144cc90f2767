import pytest

from accel_sched.model import links
from accel_sched.model.hosts import Device
from accel_sched.model.links import Distance


def device(name, groups="", **fields):
    return Device(name, "ANY", links=frozenset(groups), **fields)


@pytest.mark.parametrize(
    ("companion", "expected"),
    [
        (device("nic", card=1), Distance.CARD),
        (device("nic", "SQ"), Distance.OWN_LINK),
        (device("nic", "Q"), Distance.OWN_LINK),
        (device("nic", "TQ", node=0), Distance.WIDER_LINK),
        (device("nic", "T", node=0), Distance.NODE),
        (device("nic", node=1), Distance.APART),
        (device("nic"), Distance.APART),
    ],
)
def test_a_companion_is_as_near_as_the_smallest_thing_that_it_shares(companion, expected):
    assert links.distance(device("gpu", "SQ", card=1, node=0), companion) is expected


@pytest.mark.parametrize(
    ("gpus", "nics", "wanted", "expected"),
    [
        ("AB", "AABB", 2, {0, 2}),
        ("AB", "AABB", 4, {0, 1, 2, 3}),
        ("AB", "CB", 1, {1}),
        ("A", "BAA", 2, {1, 2}),
        ("", "AB", 1, set()),
    ],
)
def test_each_accelerator_gets_its_share_of_the_nearest(gpus, nics, wanted, expected):
    accelerators = [device(f"gpu{n}", link) for n, link in enumerate(gpus)]
    companions = [device(f"nic{n}", link) for n, link in enumerate(nics)]
    assert links.pair_off(accelerators, companions, wanted).keys() == expected


@pytest.mark.parametrize(
    ("groups", "expected"),
    [(["AQ", "BQ"], 1), (["AQ", "BQ", "CR"], 2), (["AZ", "BZ", "CY", "DY"], 2), (["", "", "A"], 3)],
)
def test_nested_groups_count_by_the_outermost_whatever_their_names(groups, expected):
    assert links.count_groups(device(str(n), some) for n, some in enumerate(groups)) == expected
