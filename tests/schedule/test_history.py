import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from accel_sched.model.devices import Device, HostRoom, Shape
from accel_sched.policy.shapes import HALF_LIFE, RecentShapes

SMALL = Shape(1024, 1, (("GPU", 1),))
LARGE = Shape(65536, 1, (("GPU", 1),))
PLAIN = Shape(65536, 1, ())


def recorded(shapes):
    recent = RecentShapes()
    for shape in shapes:
        recent.record(shape)
    return recent


def share_of_large(packer):
    """The plain server strands this host's GPU for LARGE, and not for SMALL."""
    before = HostRoom(81920, 8, (Device("GPU", 1, 1, -1, -1),))
    return packer.cost(before, before._replace(ram=16384, cpus=7), PLAIN)


def test_shapes_count_as_often_as_they_came():
    assert share_of_large(recorded([SMALL, SMALL, SMALL, LARGE, PLAIN] * 5).packer()) == 0.25


def test_old_requests_fade():
    recent = recorded([LARGE] * 3 * HALF_LIFE + [SMALL] * 3 * HALF_LIFE)
    assert share_of_large(recent.packer()) == pytest.approx(0.11, abs=0.02)


def test_a_packer_serves_until_enough_has_changed_and_does_not_change_itself():
    recent = recorded([SMALL] * 100)
    first = recent.packer()
    recent.record(LARGE)
    assert recent.packer() is first
    for _ in range(99):
        recent.record(LARGE)
    assert (share_of_large(first), share_of_large(recent.packer())) == (0, 0.5)


def test_the_first_request_for_a_class_counts_at_once_on_a_busy_worker():
    recent = recorded([Shape(1024, 1, (("FPGA", 1),))] * 500)
    assert share_of_large(recent.packer()) == 0
    recent.record(LARGE)
    assert share_of_large(recent.packer()) > 0


def test_endless_different_shapes_take_bounded_memory_and_keep_the_common_one():
    tracemalloc.start()
    try:
        recent = recorded(SMALL._replace(ram=n) if n % 4 else LARGE for n in range(12000))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 400_000
    assert share_of_large(recent.packer()) > 0.25


def test_threads_lose_no_request():
    recent = RecentShapes()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(recent.record, [SMALL, LARGE] * 400))
    assert recent.packer().requests("GPU") == 800
