"""A host's NUMA nodes, and which of them could hold a server.

This follows Nova's own fit closely enough to rank by. Nova's filter has the last word.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# These are Nova's codes for hw:mem_page_size. Any other size is in KiB.
SMALL_PAGES, LARGE_PAGES, ANY_PAGES = -1, -2, -3
# These are the values of a PCI NUMA policy.
REQUIRED, LEGACY, PREFERRED, SOCKET = "required", "legacy", "preferred", "socket"
# This bounds the search on a host with many nodes. It is all of the ways to take 4 of 8.
MAX_SEATINGS = 70


class Cell(NamedTuple):
    """What a server asks of one node. RAM is in MiB."""

    ram: int
    pinned_cpus: int = 0
    shared_cpus: int = 0
    page_size: int | None = None


class Node(NamedTuple):
    """What is free on one NUMA node."""

    id: int
    socket: int | None
    # The host's allocation ratios are applied to this RAM and to the shared CPUs.
    free_ram: int
    free_pinned_cpus: int
    free_shared_cpus: int
    # Each page size has its free MiB, with no ratio applied. The smallest size comes first.
    free_pages: tuple[tuple[int, int], ...] = ()
    # Whatever the ratios, one cell gets no more small pages or shared CPUs than the node has.
    total_small_pages: int = sys.maxsize
    total_shared_cpus: int = sys.maxsize

    def room_for(self, cell: Cell) -> float:
        """Count how many such cells fit, with the part of one more.

        Nova holds a cell to the RAM ratio only if it has shared CPUs. A cell with pinned CPUs or a
        page size needs pages that are really free.
        """
        is_too_large = not cell.page_size and cell.ram > self.total_small_pages
        if is_too_large or cell.shared_cpus > self.total_shared_cpus:
            return 0
        needs = [
            (self.free_pinned_cpus, cell.pinned_cpus),
            (self.free_shared_cpus, cell.shared_cpus),
        ]
        needs_pages = cell.page_size or (cell.pinned_cpus and self.free_pages)
        if needs_pages:
            needs.append((self._pages_for(cell)[1], cell.ram))
        if cell.shared_cpus or not needs_pages:
            needs.append((self.free_ram, cell.ram))
        return min(free / amount for free, amount in needs if amount)

    def without(self, cell: Cell) -> Node:
        size, _ = self._pages_for(cell)
        return self._replace(
            free_ram=self.free_ram - cell.ram,
            free_pinned_cpus=self.free_pinned_cpus - cell.pinned_cpus,
            free_shared_cpus=self.free_shared_cpus - cell.shared_cpus,
            free_pages=tuple((s, free - cell.ram * (s == size)) for s, free in self.free_pages),
        )

    def _pages_for(self, cell: Cell) -> tuple[int, int]:
        """Return the size and the free MiB of the pages that the cell would take, or zeros."""
        size, pages = cell.page_size, self.free_pages
        if size in (None, SMALL_PAGES):
            return pages[0] if pages else (0, 0)
        if size == LARGE_PAGES:
            pages = pages[1:]
        elif size != ANY_PAGES:
            pages = tuple(kind for kind in pages if kind[0] == size)
        return max((kind for kind in pages if kind[1] >= cell.ram), default=(0, 0))


# A seating has a node for each of a server's cells, in the order of the cells.
Seating = tuple[Node, ...]


def seatings(nodes: Sequence[Node], cells: Sequence[Cell]) -> Iterator[Seating]:
    """Yield each set of nodes that can hold the cells once, with the earlier nodes first."""
    usable = [node for node in nodes if any(node.room_for(cell) >= 1 for cell in set(cells))]
    for some in itertools.islice(itertools.combinations(usable, len(cells)), MAX_SEATINGS):
        orders = itertools.permutations(some) if len(set(cells)) > 1 else [some]
        for seating in itertools.islice(orders, MAX_SEATINGS):
            if all(node.room_for(cell) >= 1 for node, cell in zip(seating, cells)):
                yield seating
                break


def after_seating(
    nodes: Sequence[Node], seating: Seating, cells: Sequence[Cell]
) -> tuple[Node, ...]:
    cell_on = {node.id: cell for node, cell in zip(seating, cells)}
    return tuple(node.without(cell_on[node.id]) if node.id in cell_on else node for node in nodes)


def reach(policy: str, seating: Seating, nodes: Sequence[Node]) -> set[int | None]:
    """Return the nodes whose devices the server may have. None is for a device of no node."""
    own: set[int | None] = {node.id for node in seating}
    if policy == REQUIRED:
        return own
    if policy == SOCKET:
        sockets = {node.socket for node in seating} - {None}
        return {node.id for node in nodes if node.socket in sockets}
    if policy == PREFERRED:
        return {None, *(node.id for node in nodes)}
    return own | {None}
