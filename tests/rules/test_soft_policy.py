import pytest

from accel_sched.rules.soft_policy import SoftPolicy
from tests.engine.builder import GPU, gpus, host
from tests.rules.judging import applies, ranks, says

NEAR, APART = {"policy": "soft-affinity"}, {"policy": "soft-anti-affinity"}


@pytest.mark.parametrize(
    ("wants", "on", "given", "expected"),
    [
        ([GPU], gpus(1), {**NEAR, "members": {"a": 2}}, "the host has 2 of the server's group"),
        ([GPU], gpus(1), {**APART, "members": {"a": 1}}, "the host has 1 of the server's group"),
        ([GPU], gpus(1), NEAR, ""),
    ],
)
def test_it_says_how_many_members_the_host_has(wants, on, given, expected):
    assert says(SoftPolicy(), wants, on, **given) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "given", "expected"),
    [
        ([GPU], [gpus(1)] * 3, {**NEAR, "members": {"a": 2, "b": 1}}, [1, 2, 3]),
        ([GPU], [gpus(1)] * 3, {**APART, "members": {"a": 2, "b": 1}}, [3, 2, 1]),
        ([], [gpus(1), host()], {**NEAR, "members": {"a": 1}}, [1, 2]),
    ],
)
def test_members_attract_or_repel_as_the_policy_says(wants, hosts, given, expected):
    assert ranks(SoftPolicy(), wants, hosts, **given) == expected


@pytest.mark.parametrize(
    ("wants", "on", "given", "expected"),
    [
        ([GPU], gpus(1), NEAR, True),
        ([], gpus(1), APART, True),
        ([], host(), NEAR, False),
        ([GPU], gpus(1), {"policy": "affinity"}, False),
        ([GPU], gpus(1), {}, False),
    ],
)
def test_it_applies_to_a_soft_group_where_other_rules_could_defeat_it(wants, on, given, expected):
    assert applies(SoftPolicy(), wants, on, **given) is expected
