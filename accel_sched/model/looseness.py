"""What a placement costs for the free devices beside those that it takes.

This part of the packing cost needs no history. It is counted in devices, as the rest is.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Hashable, Iterable, Sequence

from accel_sched.model.hosts import Device

# This is charged for each sliced device that is taken whole, times each device that stays free.
LOOSE_FIT = 0.05
# This is charged for each whole device, card or link group that is left partly used. It is given
# back for several devices that share one NUMA node.
BROKEN = 0.5
# These only settle ties. They count the devices left free in a touched part, and on the host.
LEFT_IN_PART = 1e-3
LEFT_ON_HOST = 1e-5


def cost(rivals: Sequence[Device], before: Sequence[Device], after: Sequence[Device]) -> float:
    """Return the cost of a change to a host's accelerators, which both list in the same order.

    ``rivals`` are those of the server's own models, as they were before.
    """
    taken = [(old, new) for old, new in zip(before, after) if old.free != new.free]
    sliced = [(old, new) for old, new in taken if old.size > 1]
    taken_whole = [
        old for old, new in taken for _ in range((old.free - new.free) // max(old.size, 1))
    ]
    changed = dict(taken)
    on_host = _free_devices([changed.get(device, device) for device in rivals])
    total = (LOOSE_FIT * sum(old.size > 1 for old in taken_whole) + LEFT_ON_HOST) * on_host
    total -= _credit_for_nodes(rivals, taken_whole)
    total += LEFT_IN_PART * _free_devices(new for _, new in sliced)
    total += BROKEN * sum(old.free == old.total and new.free > 0 for old, new in sliced)
    for part in {part for _, new in taken for part in _parts_of(new)}:
        left = _free_devices(new for new in after if part in _parts_of(new))
        total += LEFT_IN_PART * left
        if left and all(old.free == old.total for old in before if part in _parts_of(old)):
            total += BROKEN
    return total


def _credit_for_nodes(rivals: Sequence[Device], taken: Sequence[Device]) -> float:
    """Devices of one node earn most. Ties go to sparing the roomiest node, then to the tightest."""
    nodes = {device.node for device in taken}
    if len(nodes) != 1 or None in nodes:
        return 0
    free: collections.Counter[int | None] = collections.Counter()
    for device in rivals:
        if device.free:
            free[device.node] += device.free if device.is_pool else 1
    own = free.pop(taken[0].node, 0)
    spares_roomiest = any(other >= own for other in free.values())
    is_tightest = not any(len(taken) <= other < own for other in free.values())
    return BROKEN * (len(taken) > 1) + LEFT_IN_PART * (2 * spares_roomiest + is_tightest)


def _parts_of(device: Device) -> Collection[Hashable]:
    """Return the device's link groups, which may nest, and its card."""
    return device.links if device.card is None else (*device.links, device.card)


def _free_devices(devices: Iterable[Device]) -> float:
    return sum(device.free / device.size for device in devices if device.free > 0)
