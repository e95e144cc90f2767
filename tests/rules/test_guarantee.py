import pytest

from accel_sched.model.pool_use import Room
from accel_sched.rules.guarantee import Guarantee
from tests.rules.judging import pool_says

THEIRS = "b" * 32


@pytest.mark.parametrize(
    ("room", "amount", "expected"),
    [
        (Room(free=6, owed_to_others=4), 2, None),
        (Room(free=5, owed_to_others=4), 2, "guarantee"),
        (Room(free=5, owed_to_others=4, own=1), 2, None),
        (Room(free=0, owed_to_others=0), 2, None),
        (Room(free=4, owed_to_others=4, owed=2), 2, None),
        (Room(free=4, owed_to_others=4, owed=1), 2, "guarantee"),
        (Room(free=0, owed_to_others=4), 0, None),
    ],
)
def test_another_projects_guarantee(room, amount, expected):
    assert pool_says(Guarantee(), {f"guarantee:{THEIRS}": 4}, room, amount) == expected
