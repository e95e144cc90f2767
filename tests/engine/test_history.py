import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from accel_sched.engine.history import SHAPES_HALF_LIFE, RecentShapes, ReplySizes
from accel_sched.model.fragmentation import Shape
from accel_sched.model.hosts import Device, Host
from accel_sched.model.models import Ask, Traits

SMALL = Shape(1024, 1, (Ask("GPU"),))
LARGE = Shape(65536, 1, (Ask("GPU"),))
PLAIN = Shape(65536, 1, ())


def recorded(shapes):
    recent = RecentShapes()
    for shape in shapes:
        recent.record(shape)
    return recent


def share_of_large(packer):
    """The plain server strands this host's GPU for LARGE, and not for SMALL."""
    return packer.cost(Host("a", 81920, 8, (Device("a.0", "GPU"),)), PLAIN)


def test_shapes_count_as_often_as_they_came():
    assert share_of_large(recorded([SMALL, SMALL, SMALL, LARGE, PLAIN] * 5).packer()) == 0.25


def test_old_requests_fade():
    recent = recorded([LARGE] * 3 * SHAPES_HALF_LIFE + [SMALL] * 3 * SHAPES_HALF_LIFE)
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
    recent = recorded([Shape(1024, 1, (Ask("FPGA"),))] * 500)
    assert share_of_large(recent.packer()) == 0
    recent.record(LARGE)
    assert share_of_large(recent.packer()) > 0


def test_the_first_request_for_a_model_counts_at_once_on_a_busy_worker():
    recent, ask = recorded([SMALL] * 500), Ask("GPU", traits=Traits(("CUSTOM_T4",)))
    recent.packer()
    recent.record(SMALL._replace(devices=(ask,)))
    assert recent.packer().requests(ask) == 1


def test_a_class_that_turns_out_to_be_a_companion_leaves_the_shapes_that_had_it():
    with_audio = LARGE._replace(devices=(Ask("AUDIO"), Ask("GPU")))
    recent = recorded([with_audio, LARGE, LARGE._replace(devices=(Ask("AUDIO"),))] * 100)
    assert share_of_large(recent.packer()) == 0.5
    recent.leave_out({"AUDIO"})
    assert share_of_large(recent.packer()) == 1
    assert recent.packer().requests(Ask("AUDIO")) == 0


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
    assert recent.packer().requests(Ask("GPU")) == 800


def test_a_reply_no_longer_than_one_that_was_found_whole_is_whole():
    sizes = ReplySizes()
    assert not sizes.is_surely_whole(500)
    sizes.note_whole(500)
    assert [sizes.is_surely_whole(n) for n in (499, 500, 501)] == [True, True, False]
