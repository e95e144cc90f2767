import pytest

from accel_sched.rules.separate_cards import SeparateCards
from tests.engine.builder import FPGA, VGPU, card, host, region, vgpus
from tests.rules.judging import applies, ranks, says


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([VGPU] * 2, host(vgpus()), "some of its slices share a card"),
        ([VGPU] * 2, host(vgpus(1), vgpus(1)), ""),
        ([FPGA] * 2, host(region(slots=2)), ""),
        ([VGPU] * 2, host(own={"VGPU": 8}), ""),
    ],
)
def test_it_remarks_on_slices_that_share_a_card(wants, on, expected):
    assert says(SeparateCards(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([VGPU] * 3, [host(*[vgpus(1)] * 3), host(vgpus(2), vgpus(1)), host(vgpus(3))], [1, 2, 3]),
    ],
)
def test_each_further_slice_of_a_card_counts(wants, hosts, expected):
    assert ranks(SeparateCards(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([VGPU] * 2, host(vgpus()), True),
        ([VGPU], host(vgpus()), False),
    ],
)
def test_it_applies_to_several_accelerators(wants, on, expected):
    assert applies(SeparateCards(), wants, on) is expected


def test_slices_that_are_providers_of_one_card_share_that_card():
    apart, stacked = host(vgpus(1), vgpus(1)), host(card(vgpus(1), vgpus(1)))
    assert ranks(SeparateCards(), [VGPU] * 2, [apart, stacked]) == [1, 2]
