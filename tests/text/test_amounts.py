import pytest

from accel_sched.amounts import parse_mebibytes
from accel_sched.errors import BadInput


@pytest.mark.parametrize("text", ["16GB", "16 GB", "16.0 gb", "16Gi", "16GiB", " 16384MB "])
def test_sixteen_gibibytes(text):
    assert parse_mebibytes(text) == 16384


@pytest.mark.parametrize(("text", "mebibytes"), [("1.5GB", 1536), ("0.1 MB", 1), ("1TB", 2**20)])
def test_fractions_round_up(text, mebibytes):
    assert parse_mebibytes(text) == mebibytes


@pytest.mark.parametrize("text", ["16", "", "GB", "-1GB", "0GB", "1,5GB", "1e3MB", "nan GB"])
def test_anything_else_is_refused_by_name(text):
    with pytest.raises(BadInput, match=repr(text)):
        parse_mebibytes(text)
