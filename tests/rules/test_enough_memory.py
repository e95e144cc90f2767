import pytest

from accel_sched.rules.enough_memory import EnoughMemory
from tests.engine.builder import GIB, GPU, MEMORY, card, gpu, host, with_memory
from tests.rules.judging import applies, ranks, says

NEEDS_16, LIKES_16 = with_memory(GPU, 16), with_memory(GPU, 16, "preferred")
PROFILE = {"resources:PGPU": "1", "accel:video_ram": "16GB"}
CLAIM = {f"resources#:{MEMORY}": "1024"}
HAS_8 = "it has 8 GiB of memory, and 16 GiB is wanted"
ANOTHER_CARD = "the memory would come from another card"


def sized(*gibibytes):
    return host(*(gpu(memory=size) for size in gibibytes))


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([NEEDS_16], host(gpu(memory=16)), ""),
        ([NEEDS_16], host(card(gpu(), memory=16)), ""),
        ([NEEDS_16], host(card(gpu(memory=8), memory=16)), ""),
        ([NEEDS_16], host(gpu(memory=8)), f"refused (memory): {HAS_8}"),
        ([NEEDS_16], host(gpu()), "refused (memory): it reports no memory, and 16 GiB is wanted"),
        ([NEEDS_16], host(own={"PGPU": 2, MEMORY: 16 * GIB}), f"refused (memory): {HAS_8}"),
        ([LIKES_16], host(gpu(memory=8)), f"unmet: {HAS_8}"),
        ([LIKES_16] * 2, host(gpu(memory=8), gpu(memory=8)), f"unmet: {HAS_8}"),
        ([PROFILE], host(gpu()), ""),
        ([PROFILE], host(gpu(memory=8)), f"refused (memory): {HAS_8}"),
        ([GPU, CLAIM], host(gpu(memory=8)), ""),
        ([GPU, CLAIM], host(card(gpu(), memory=8)), ""),
        ([GPU, CLAIM], host(gpu(), gpu(memory=8)), f"refused (memory): {ANOTHER_CARD}"),
        ([GPU, GPU, CLAIM], host(gpu(), gpu(), gpu(memory=8)), ""),
    ],
)
def test_too_little_memory_is_refused_if_required_and_remarked_if_preferred(wants, on, expected):
    assert says(EnoughMemory(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([LIKES_16] * 2, [sized(16, 80), sized(16, 8), sized(8, 8)], [1, 2, 3]),
        ([LIKES_16], [sized(16), sized(80), sized(8), sized(0)], [1, 1, 2, 2]),
    ],
)
def test_each_device_with_too_little_counts(wants, hosts, expected):
    assert ranks(EnoughMemory(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([LIKES_16], sized(8), True),
        ([GPU, CLAIM], sized(8), True),
        ([GPU], sized(8), False),
        ([CLAIM], sized(8), False),
    ],
)
def test_it_applies_when_memory_is_asked_for_or_claimed(wants, on, expected):
    assert applies(EnoughMemory(), wants, on) is expected
