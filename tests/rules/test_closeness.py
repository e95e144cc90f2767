import pytest

from accel_sched.rules.closeness import Closeness
from tests.engine.builder import GPU, NIC, VGPU, card, gpu, gpus, host, nic, vgpus
from tests.rules.judging import applies, ranks, says

WIDER = "in one link group, but across the smaller ones within it"


def linked(*links):
    return host(*(gpu(link=link) for link in links))


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GPU] * 2, linked("A", "A"), "in one link group"),
        ([GPU] * 2, linked("AC", "BC"), "in one link group"),
        ([GPU] * 3, linked("A", "A", "B"), "across 2 link groups"),
        ([GPU] * 2, linked("AQ", "AQ", "BQ", "BQ"), "in one link group"),
        ([GPU] * 2, linked("AQ", "BQ", "AQ", "BQ"), WIDER),
        ([GPU] * 2, linked(*"QQQQAA"), "in one link group"),
        ([GPU] * 3, linked("AQ", "BQ", "AQ", "BQ"), "in one link group"),
        ([GPU] * 6, linked("AQ", "AQ", "BQ", "BQ", "CR", "CR"), "across 2 link groups"),
        ([GPU] * 2, linked("A", "B"), ""),
        ([GPU] * 2, linked("", ""), ""),
        ([GPU] * 2, host(card(gpu(), gpu(), link="A")), "in one link group"),
        ([VGPU] * 2, host(vgpus(link="A")), ""),
    ],
)
def test_it_names_the_link_groups_only_where_a_link_joins_some_devices(wants, on, expected):
    assert says(Closeness(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([GPU] * 3, [linked(*"AAA"), linked(*"AAB"), linked(*"ABC")], [1, 2, 3]),
        # A pair is as good as a switch that joins all four, and better than half of two pairs.
        ([GPU] * 2, [linked("AQ", "AQ", "Q"), linked(*"QQQQ"), linked("AQ", "Q", "AQ")], [1, 1, 2]),
        ([GPU] * 2, [linked("A", "A"), linked("A", ""), linked("", "")], [1, 2, 2]),
    ],
)
def test_fewer_link_groups_are_better(wants, hosts, expected):
    assert ranks(Closeness(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GPU, GPU], gpus(2), True),
        ([GPU], gpus(2), False),
        ([GPU, NIC], host(gpu(), nic()), False),
    ],
)
def test_it_applies_to_several_accelerators(wants, on, expected):
    assert applies(Closeness(), wants, on) is expected
