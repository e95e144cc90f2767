import pytest

from accel_sched.model import numa
from accel_sched.model.numa import Cell, Node

SMALL, TWO_MIB, ONE_GIB = 4, 2048, 2**20
NODE = Node(0, 0, 100, 8, 16, ((SMALL, 40), (TWO_MIB, 20), (ONE_GIB, 10)))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (Cell(10, shared_cpus=4), 4),
        (Cell(50, shared_cpus=4), 2),
        (Cell(10, pinned_cpus=4), 2),
        # A pinned server cannot have RAM that is set aside as huge pages.
        (Cell(50, pinned_cpus=1), 0.8),
        (Cell(10, 1, page_size=numa.SMALL_PAGES), 4),
        (Cell(10, 1, page_size=numa.LARGE_PAGES), 1),
        (Cell(20, 1, page_size=numa.LARGE_PAGES), 1),
        (Cell(30, 1, page_size=numa.LARGE_PAGES), 0),
        (Cell(40, 1, page_size=numa.ANY_PAGES), 1),
        (Cell(10, 1, page_size=TWO_MIB), 2),
        (Cell(10, 1, page_size=64), 0),
    ],
)
def test_a_node_has_room_by_its_scarcest_resource(cell, expected):
    assert NODE.room_for(cell) == expected


@pytest.mark.parametrize(
    ("ram_by_ratio", "cell", "expected"),
    [
        (20, Cell(10, pinned_cpus=1), 4),
        (20, Cell(10, shared_cpus=1), 2),
        (20, Cell(10, pinned_cpus=1, shared_cpus=1), 2),
        (5, Cell(10, pinned_cpus=1, page_size=TWO_MIB), 2),
        (5, Cell(10, shared_cpus=1, page_size=TWO_MIB), 0.5),
        (150, Cell(10, pinned_cpus=1), 4),
        (150, Cell(10, shared_cpus=1), 15),
        (150, Cell(10, shared_cpus=1, page_size=TWO_MIB), 2),
        # No ratio lets one cell be larger than the node.
        (150, Cell(50, shared_cpus=1), 0),
        (150, Cell(10, shared_cpus=5), 0),
    ],
)
def test_the_ram_ratio_limits_only_cells_with_shared_cpus(ram_by_ratio, cell, expected):
    node = NODE._replace(free_ram=ram_by_ratio, total_small_pages=40, total_shared_cpus=4)
    assert node.room_for(cell) == expected


def test_a_cell_without_a_page_size_takes_small_pages():
    assert NODE.without(Cell(50, shared_cpus=1)).free_pages[0] == (SMALL, -10)


def test_a_cell_takes_the_largest_pages_that_hold_it():
    after = NODE.without(Cell(15, 2, 3, numa.ANY_PAGES))
    assert after == Node(0, 0, 85, 6, 13, ((SMALL, 40), (TWO_MIB, 5), (ONE_GIB, 10)))


@pytest.mark.parametrize(
    ("free", "cells", "expected"),
    [
        ((4, 2, 4), (4,), [(0,), (2,)]),
        ((4, 4, 4), (4, 4), [(0, 1), (0, 2), (1, 2)]),
        ((2, 6), (6, 2), [(1, 0)]),
        ((8,), (2, 2), []),
    ],
)
def test_each_set_of_nodes_that_holds_the_cells_comes_once(free, cells, expected):
    nodes = [Node(number, 0, 100, cpus, 0) for number, cpus in enumerate(free)]
    found = numa.seatings(nodes, [Cell(1, cpus) for cpus in cells])
    assert [tuple(node.id for node in seating) for seating in found] == expected


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("required", {2}),
        ("legacy", {2, None}),
        ("socket", {2, 3}),
        ("preferred", {0, 1, 2, 3, None}),
    ],
)
def test_a_policy_says_whose_devices_a_server_may_have(policy, expected):
    nodes = [Node(number, number // 2, 100, 8, 0) for number in range(4)]
    assert numa.reach(policy, (nodes[2],), nodes) == expected
