import pytest

from accel_sched.rules.smallest_memory import SmallestMemory
from tests.engine.builder import GPU, card, gpu, host, with_memory
from tests.rules.judging import applies, ranks, says

LIKES_16 = with_memory(GPU, 16, "preferred")


def sized(*gibibytes):
    return host(*(gpu(memory=size) for size in gibibytes))


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([with_memory(GPU, 16)], sized(8), ""),
        ([with_memory(GPU, 16)], sized(80), ""),
    ],
)
def test_it_leaves_refusals_and_remarks_to_the_rule_of_enough_memory(wants, on, expected):
    assert says(SmallestMemory(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([LIKES_16], [sized(16), sized(24), sized(80), sized(8), sized(0)], [1, 2, 3, 4, 4]),
        ([LIKES_16], [host(card(gpu(memory=16), memory=80)), sized(16), sized(24)], [1, 1, 2]),
        ([LIKES_16], [sized(24), host(card(gpu(memory=8), memory=80))], [1, 2]),
        ([LIKES_16] * 2, [sized(16, 16), sized(16, 80), sized(80, 80)], [1, 2, 3]),
        ([LIKES_16, GPU], [sized(16, 16), sized(16, 80)], [1, 1]),
        ([with_memory(LIKES_16, 8)], [sized(8), sized(12), sized(4)], [1, 2, 3]),
    ],
)
def test_the_smallest_device_that_has_enough_is_best(wants, hosts, expected):
    assert ranks(SmallestMemory(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([LIKES_16], sized(8), True),
        ([GPU], sized(8), False),
    ],
)
def test_it_applies_when_memory_is_asked_for(wants, on, expected):
    assert applies(SmallestMemory(), wants, on) is expected
