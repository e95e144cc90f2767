import pytest

from accel_sched.model.hosts import Host
from accel_sched.model.pool_use import Room, Wholeness
from accel_sched.model.rule import PoolRule
from accel_sched.rules.whole_hosts import WholeHosts
from tests.rules.judging import pool_says

BROKEN, WHOLE, EMPTY = Wholeness


@pytest.mark.parametrize(
    ("whole", "empty", "wholeness", "amount", "expected"),
    [
        (2, 2, EMPTY, 1, None),
        (1, 1, EMPTY, 1, "whole_hosts"),
        (1, 1, EMPTY, 0, "whole_hosts"),
        (1, 1, EMPTY, 4, None),
        (1, 1, BROKEN, 1, None),
        (2, 1, EMPTY, 1, "whole_hosts"),
        (2, 1, WHOLE, 1, None),
        (1, 0, WHOLE, 1, "whole_hosts"),
    ],
)
def test_one_whole_host_is_kept(whole, empty, wholeness, amount, expected):
    room = Room(whole_hosts=whole, empty_hosts=empty)
    found = pool_says(WholeHosts(), {"whole_hosts": 1}, room, amount, wholeness=wholeness, size=4)
    assert found == expected


def test_a_pool_rule_that_spares_hosts_and_gives_no_key_has_each_host_judged_by_itself():
    class SparesByName(PoolRule):
        def spares(self, context, host):
            return host.name == "a"

    small, large = (Host("a", 1, 1, size=size) for size in (2, 4))
    assert SparesByName().key(small) is None
    assert WholeHosts().key(small) != WholeHosts().key(large)
