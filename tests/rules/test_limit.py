import pytest

from accel_sched.model.pool_use import Room
from accel_sched.rules.limit import Limit
from tests.rules.judging import pool_says


@pytest.mark.parametrize(
    ("room", "amount", "expected"),
    [
        (Room(held=1), 2, None),
        (Room(held=2), 2, "limit"),
        (Room(held=9), 0, None),
        (Room(held=2, own=1), 2, None),
        (Room(held=3, own=1), 2, "limit"),
        (Room(held=9, own=2), 1, None),
        (Room(held=9, is_excused=True), 1, None),
        (Room(failure="a cell is down"), 1, "pool_unread"),
        (Room(failure="a cell is down"), 0, None),
        (Room(failure="a cell is down", is_excused=True), 1, None),
    ],
)
def test_a_limit_of_three(room, amount, expected):
    assert pool_says(Limit(), {"limit": 3}, room, amount) == expected
