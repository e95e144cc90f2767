import pytest

from accel_sched.fpga.rules import CurrentImage
from tests.engine.builder import FPGA, IMAGES, fpga, host, image, region
from tests.rules.judging import applies, ranks

PREFERRED = {**FPGA, f"bitstream#:{IMAGES['gzip']}": "preferred"}


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ([region("gzip", mark="gzip"), region(), region("gzip")], [1, 1, 2]),
        ([region("gzip", 2, "gzip", used=1), region("gzip", 2, used=1)], [1, 2]),
    ],
)
def test_a_region_that_keeps_another_image_of_the_function_comes_last(hosts, expected):
    assert ranks(CurrentImage(), [PREFERRED], list(map(host, hosts))) == expected


@pytest.mark.parametrize(
    ("wants", "expected"), [(PREFERRED, True), (fpga("gzip"), False), (image("gzip"), False)]
)
def test_it_applies_where_one_image_goes_before_the_others(wants, expected):
    assert applies(CurrentImage(), [wants], host(region())) is expected
