import pytest

from accel_sched.rules.known_rack import KnownRack
from tests.engine.builder import GPU, gpus, together
from tests.rules.judging import applies, says

REFUSED = "refused (not-together): no aggregate gives the host a"


@pytest.mark.parametrize(
    ("unit", "at", "expected"),
    [
        ("rack", "a", ""),
        ("rack", "", f"{REFUSED} rack"),
        ("spine", "aW", ""),
        ("spine", "a", f"{REFUSED} spine"),
    ],
)
def test_a_host_must_be_in_a_domain_of_the_required_level(unit, at, expected):
    assert says(KnownRack(), [GPU, together(unit)], gpus(3, at=at)) == expected


@pytest.mark.parametrize(
    ("wants", "expected"),
    [
        ([GPU, together("rack")], True),
        ([GPU, together("rack", "preferred")], False),
        ([GPU], False),
    ],
)
def test_it_applies_where_a_domain_is_required(wants, expected):
    assert applies(KnownRack(), wants, gpus(1, at="a")) is expected
