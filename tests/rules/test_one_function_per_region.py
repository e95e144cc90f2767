import pytest

from accel_sched.fpga.rules import OneFunctionPerRegion
from tests.engine.builder import FPGA, FUNCTIONS, device, fpga, host, image, region
from tests.rules.judging import applies, ranks, says

GZIP, AES, LIKES_AES = fpga("gzip"), fpga("aes"), fpga("aes", "preferred")
SHARED = host(region(slots=2))
BOTH = [f"CUSTOM_FPGA_FUNCTION_{FUNCTIONS[name]}" for name in ("gzip", "aes")]
CLASH = "gzip and aes would share one region"


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GZIP, AES], SHARED, f"refused (two-functions): {CLASH}"),
        ([image("gzip"), image("aes")], SHARED, f"refused (two-functions): {CLASH}"),
        ([GZIP, LIKES_AES], SHARED, f"risky: {CLASH}"),
        ([GZIP, GZIP], SHARED, ""),
        ([image("gzip"), image("gzip")], SHARED, ""),
        ([GZIP, image("gzip")], SHARED, ""),
        ([GZIP, AES], host(region(), region()), ""),
        ([GZIP, AES], host(region("gzip", 2)), f"refused (two-functions): {CLASH}"),
        ([GZIP, AES], host(device("FPGA", 2, traits=BOTH)), ""),
        ([GZIP, AES], host(own={"FPGA": 2}, traits=["CUSTOM_PROGRAMMABLE"]), ""),
        ([GZIP, fpga("unknown", "preferred")], SHARED, ""),
    ],
)
def test_two_functions_in_one_region_are_refused_or_risky(wants, on, expected):
    assert says(OneFunctionPerRegion(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([GZIP, LIKES_AES], [host(region(), region()), SHARED], [1, 2]),
    ],
)
def test_regions_of_their_own_beat_a_shared_one(wants, hosts, expected):
    assert ranks(OneFunctionPerRegion(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GZIP, AES], SHARED, True),
        ([GZIP, FPGA], SHARED, False),
        ([GZIP], SHARED, False),
    ],
)
def test_it_applies_to_several_groups_with_functions(wants, on, expected):
    assert applies(OneFunctionPerRegion(), wants, on) is expected
