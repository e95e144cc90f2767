import types
import uuid

import pytest

from accel_sched.model.pool_use import Holding, Room, Use, Wholeness
from accel_sched.model.pools import Pool, read_pool

A, B = "a" * 32, "b" * 32
DASHED = str(uuid.UUID(A))


def read(metadata):
    return read_pool(types.SimpleNamespace(name="h100", uuid="u", hosts=["x"], metadata=metadata))


@pytest.mark.parametrize(
    ("metadata", "of_a", "of_b"),
    [
        ({"accel_sched:limit": "2"}, 2, 2),
        ({"accel_sched:limit": "2", f"accel_sched:limit:{A}": "0"}, 0, 2),
        ({"accel_sched:limit": "2", f"accel_sched:limit:{A}": "-1"}, None, 2),
        ({f" accel_sched:limit: {A.upper()} ": " 08 "}, 8, None),
    ],
)
def test_a_projects_own_limit_beats_the_pools(metadata, of_a, of_b):
    pool, bad_keys = read(metadata)
    assert (pool.limit_of(A), pool.limit_of(B), bad_keys) == (of_a, of_b, [])


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("accel_sched:limits", "2", "it is none of"),
        ("accel-sched:limit", "2", "it is none of"),
        ("Accel_Sched:limit", "2", "it is none of"),
        ("accel_sched:guarantee", "2", "it is none of"),
        (f"accel_sched:whole_hosts:{A}", "2", "it is none of"),
        ("accel_sched:limit:physics", "2", "'physics' is none"),
        ("accel_sched:guarantee:", "2", "'' is none"),
        (f"accel_sched:guarantee:{A}", "-1", "not a whole number"),
        *(("accel_sched:limit", v, "not a whole number") for v in ("", "2.5", "1,000", "٣", None)),
        ("accel_sched:limit", "9" * 255, "not a whole number"),
    ],
)
def test_only_the_bad_key_is_ignored(key, value, cause):
    pool, [bad] = read({key: value, "accel_sched:whole_hosts": "1", "rack": "r1"})
    assert (pool.limits, pool.guarantees, pool.whole_hosts) == ({}, {}, 1)
    assert bad.key == key and cause in bad.cause


@pytest.mark.parametrize("project", [A, DASHED])
@pytest.mark.parametrize("typed", [(A, A), (DASHED, DASHED), (A, DASHED), (DASHED, A)])
def test_dashes_in_a_projects_id_make_no_difference(project, typed):
    pool, _ = read({f"accel_sched:limit:{typed[0]}": "3", f"accel_sched:guarantee:{typed[1]}": "2"})
    use = Use(pool, {"x": 4})
    use.add(Holding("1", project, "x", 1))
    assert (pool.limit_of(project), use.room(project, "2")) == (3, Room(held=1, free=3, owed=1))


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_spellings_of_a_key_every_worker_ignores_the_same(order):
    keys = [(f"accel_sched:limit:{A}", "1"), (f"accel_sched:limit:{DASHED}", "2")]
    pool, [bad] = read(dict(keys[::order]))
    assert (pool.limit_of(A), bad.value, "another key" in bad.cause) == (2, "1", True)


def test_an_aggregate_without_a_good_key_is_no_pool():
    assert read({"rack": "r1"}) == (None, [])
    assert read({"accel_sched:limit": "many"})[0] is None


def test_a_server_on_two_hosts_counts_once_and_a_host_out_of_service_has_nothing_free():
    sizes = {"x": 4, "y": 4, "z": 4, "down": 0, "new": None}
    use = Use(Pool("p", "", frozenset(), {}, {A: 5, B: 2}), sizes)
    for holding in [("1", A, "x", 1), ("1", A, "y", 2), ("2", B, "down", 3), ("3", B, "z", 0)]:
        use.add(Holding(*holding))
    use.add(Holding("4", A, "elsewhere", 4))
    room = use.room(A, "1")
    assert room == Room(held=2, free=10, owed=3, owed_to_others=0, whole_hosts=1, own=2)
    assert (room.growth(3), room.growth(1), use.wholeness["z"]) == (1, 0, Wholeness.WHOLE)
    assert use.at_best(room)[4:6] == (2, 1)
