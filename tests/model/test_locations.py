import pytest

from accel_sched.model.locations import Topology, domains

AGGREGATES = [
    ({"rack": "1"}, ["a", "b"]),
    ({"rack": " 2 ", "availability_zone": "z"}, ["c", "twice"]),
    ({"rack": "3"}, ["twice"]),
    ({"rack": ""}, ["blank"]),
    ({"spine": "west"}, ["a", "c", "blank"]),
    ({"spine": "east"}, ["b"]),
]
TOPOLOGY = Topology(["rack", "spine"], AGGREGATES)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("a", ["rack 1", "spine west"]),
        ("c", ["rack 2", "spine west"]),
        ("twice", ["rack 2"]),
        ("blank", ["spine west"]),
        ("unknown", []),
    ],
)
def test_a_host_is_in_the_domains_that_its_aggregates_name(host, expected):
    assert list(map(TOPOLOGY.describe, domains(TOPOLOGY.locate(host)))) == expected


def test_racks_of_one_name_under_two_spines_are_two_racks():
    assert TOPOLOGY.sizes["1", "west"] == TOPOLOGY.sizes["1", "east"] == 1


@pytest.mark.parametrize("keys", [[], ["row"]])
def test_it_is_empty_unless_an_aggregate_sets_a_key(keys):
    assert TOPOLOGY and not Topology(keys, AGGREGATES)
