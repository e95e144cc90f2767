import pytest

from accel_sched.rules.spread_companions import SpreadCompanions
from tests.engine.builder import GPU, NIC, gpu, host, nic
from tests.rules.judging import applies, ranks, says


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([NIC, NIC], host(nic(used=6)), ""),
    ],
)
def test_it_neither_refuses_nor_remarks_on_a_crowded_device(wants, on, expected):
    assert says(SpreadCompanions(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([NIC], [host(nic()), host(nic(used=1)), host(nic(used=7))], [1, 2, 3]),
        ([NIC], [host(nic(64, used=8)), host(nic(4, used=1))], [1, 2]),
        ([NIC, NIC], [host(nic(1), nic(used=7)), host(nic())], [1, 2]),
    ],
)
def test_the_device_that_is_used_least_is_best(wants, hosts, expected):
    assert ranks(SpreadCompanions(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([NIC], host(nic()), True),
        ([GPU, NIC], host(gpu(), nic()), True),
        ([GPU], host(gpu(), nic()), False),
    ],
)
def test_it_applies_when_a_companion_is_asked_for(wants, on, expected):
    assert applies(SpreadCompanions(), wants, on) is expected
