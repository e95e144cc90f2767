import pytest

from accel_sched.fpga.rules import Doubt
from tests.engine.builder import FPGA, GPU, fpga, gpu, host, image, region
from tests.rules.judging import applies, ranks, says

FAILED = region("aes", mark="gzip")
UNMARKED = region("gzip", 2, used=1)
SUSPECT = (
    "suspect: its mark and its function trait disagree, as after a failed load or a power cycle"
)
RISKY = "risky: it is in use, perhaps with another image"


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([image("gzip")], host(region("gzip", mark="gzip")), ""),
        ([image("gzip")], host(region("aes", mark="aes")), ""),
        ([image("gzip")], host(FAILED), SUSPECT),
        ([image("gzip")], host(UNMARKED), RISKY),
        ([image("gzip")] * 2, host(FAILED, UNMARKED), RISKY),
        ([fpga("gzip")], host(region("gzip", mark="aes")), SUSPECT),
        ([fpga("gzip")], host(region("aes", 2, used=1)), ""),
        ([fpga("gzip", "preferred")], host(region(programmable=False)), ""),
    ],
)
def test_it_gives_the_worst_doubt_and_refuses_nothing(wants, on, expected):
    assert says(Doubt(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([image("gzip")], [host(region("aes")), host(FAILED), host(UNMARKED)], [1, 2, 3]),
        ([image("gzip")], [host(region("gzip")), host(region()), host(region("aes"))], [1, 1, 1]),
    ],
)
def test_a_risk_to_another_server_is_worse_than_a_failed_load(wants, hosts, expected):
    assert ranks(Doubt(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([image("gzip")], host(region()), True),
        ([FPGA], host(region()), True),
        ([GPU], host(gpu(), region()), False),
        ([], host(region()), False),
    ],
)
def test_it_applies_to_any_request_for_a_region(wants, on, expected):
    assert applies(Doubt(), wants, on) is expected
