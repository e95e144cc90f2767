import pytest

from accel_sched.fpga.rules import KnownFit
from tests.engine.builder import FFT_SHELL, FPGA, GPU, device, fpga, gpu, host, image, region
from tests.rules.judging import applies, ranks, says

FITS = region(shell=FFT_SHELL)


def made_by(vendor):
    return device("FPGA", traits=[f"CUSTOM_FPGA_{vendor}"])


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([fpga("fft")], host(region()), ""),
        ([image("gzip")], host(region("gzip")), ""),
    ],
)
def test_it_neither_refuses_nor_remarks_on_a_fit_that_is_only_possible(wants, on, expected):
    assert says(KnownFit(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([fpga("fft")], [host(region(shell=FFT_SHELL)), host(region())], [1, 2]),
        ([image("gzip")], [host(region("gzip", mark="gzip")), host(region("gzip"))], [1, 2]),
        ([image("gzip")], [host(made_by("INTEL")), host(made_by("XILINX"))], [1, 2]),
        ([fpga("gzip")], [host(region(shell=FFT_SHELL)), host(region())], [1, 1]),
        (
            [fpga("fft")] * 2,
            [host(FITS, FITS), host(FITS, region()), host(region(), region())],
            [1, 2, 3],
        ),
    ],
)
def test_a_known_fit_beats_a_possible_one(wants, hosts, expected):
    assert ranks(KnownFit(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([fpga("gzip")], host(region()), True),
        ([GPU, image("gzip")], host(gpu(), region()), True),
        ([FPGA], host(region()), False),
    ],
)
def test_it_applies_when_a_function_is_asked_for(wants, on, expected):
    assert applies(KnownFit(), wants, on) is expected
