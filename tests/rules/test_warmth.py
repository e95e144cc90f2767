import pytest

from accel_sched.fpga.rules import Warmth
from tests.engine.builder import FPGA, GPU, fpga, gpus, host, image, region
from tests.rules.judging import applies, ranks, says


def holding(*functions):
    return host(*map(region, functions))


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([fpga("gzip")], holding("gzip"), ""),
        ([fpga("gzip")], holding("aes"), ""),
    ],
)
def test_it_neither_refuses_nor_remarks_since_the_region_describes_itself(wants, on, expected):
    assert says(Warmth(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([fpga("gzip")], [holding("gzip"), holding(None), holding("aes")], [1, 2, 2]),
        ([fpga("gzip", "preferred")], [holding("gzip"), holding(None)], [1, 2]),
        (
            [fpga("gzip"), fpga("aes")],
            [holding("gzip", "aes"), holding("gzip", None), holding(None, None)],
            [1, 2, 3],
        ),
        ([image("gzip")], [host(region("aes", 2, "gzip", used=1)), holding(None)], [1, 2]),
        ([image("gzip")], [holding("gzip"), host(region("gzip", mark="aes"))], [1, 2]),
        ([fpga("gzip"), FPGA], [holding("gzip", "gzip"), holding("gzip", None)], [1, 1]),
    ],
)
def test_each_group_without_its_function_counts(wants, hosts, expected):
    assert ranks(Warmth(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([fpga("gzip")], holding(None), True),
        ([image("gzip")], holding(None), True),
        ([FPGA], holding(None), False),
        ([GPU], gpus(1), False),
    ],
)
def test_it_applies_when_a_function_is_asked_for(wants, on, expected):
    assert applies(Warmth(), wants, on) is expected
