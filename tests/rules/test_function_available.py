import pytest

from accel_sched.fpga.rules import FunctionAvailable
from tests.engine.builder import (
    FFT_SHELL,
    FPGA,
    GPU,
    OTHER_SHELL,
    fpga,
    function_id,
    gpu,
    host,
    image,
    region,
)
from tests.rules.judging import applies, ranks, says

BUSY = region("aes", 2, used=1)
FIXED = region("aes", programmable=False)
NOTHING_LOADS = (
    "nothing would load gzip (ask for class FPGA in a device profile, or give "
    "CUSTOM_PROGRAMMABLE to regions that your own tools program)"
)
WRONG_TYPE = "the bitstream for fft does not fit its region type"
OTHER_IMAGE = "a server of another image is using it"
EACH_TIME = "it is in use, and Cyborg programs a function id each time"


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([fpga("gzip")], host(region()), ""),
        ([fpga("gzip")], host(region("aes")), ""),
        ([fpga("gzip")], host(region("gzip", 2, used=1, programmable=False)), ""),
        ([fpga("gzip")], host(BUSY), "refused (busy): another server is using it"),
        ([fpga("gzip", "preferred")], host(BUSY), "unmet: another server is using it"),
        ([fpga("gzip")], host(FIXED), f"refused (nothing-loads): {NOTHING_LOADS}"),
        ([fpga("gzip", "preferred")], host(FIXED), f"unmet: {NOTHING_LOADS}"),
        ([image("gzip")], host(FIXED), ""),
        ([fpga("fft")], host(region(shell=FFT_SHELL)), ""),
        ([fpga("fft")], host(region(shell=OTHER_SHELL)), f"refused (wrong-type): {WRONG_TYPE}"),
        (
            [image("gzip")],
            host(region("aes", 2, "aes", used=1)),
            f"refused (other-image): {OTHER_IMAGE}",
        ),
        ([function_id("gzip")], host(region("gzip", 2, used=1)), f"refused (busy): {EACH_TIME}"),
        ([FPGA], host(BUSY), ""),
        ([image("gzip")], host(region("aes", mark="gzip")), ""),
    ],
)
def test_a_region_that_cannot_have_the_function_is_refused_or_remarked(wants, on, expected):
    assert says(FunctionAvailable(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        (
            [fpga("gzip", "preferred")] * 2,
            [host(region(), region()), host(region(), FIXED), host(BUSY, FIXED)],
            [1, 2, 3],
        ),
        ([fpga("gzip", "preferred")], [host(region("gzip")), host(region("aes"))], [1, 1]),
    ],
)
def test_each_preferred_function_that_will_be_missing_counts(wants, hosts, expected):
    assert ranks(FunctionAvailable(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([fpga("gzip")], host(region()), True),
        ([GPU], host(gpu(), region()), False),
        ([], host(region()), False),
    ],
)
def test_it_applies_to_a_request_for_a_region(wants, on, expected):
    assert applies(FunctionAvailable(), wants, on) is expected
