"""How close a host's devices are to each other. Link groups may nest, as pairs within fours do."""

from __future__ import annotations

import collections
import enum
import math
from collections.abc import Collection, Iterable, Sequence

from accel_sched.model.hosts import Device, Host


class Distance(enum.IntEnum):
    """How far a companion is from an accelerator."""

    CARD = 0
    # The accelerator is in every link group of the companion's, and so in its smallest.
    OWN_LINK = 1
    WIDER_LINK = 2
    NODE = 3
    APART = 4


def distance(accelerator: Device, companion: Device) -> Distance:
    if accelerator.card_id == companion.card_id and not accelerator.flat:
        return Distance.CARD
    if shared := accelerator.links & companion.links:
        return Distance.OWN_LINK if shared == companion.links else Distance.WIDER_LINK
    is_on_node = companion.node is not None and companion.node == accelerator.node
    return Distance.NODE if is_on_node else Distance.APART


def pair_off(
    accelerators: Sequence[Device], companions: Sequence[Device], wanted: int
) -> dict[int, Distance]:
    """Deal ``wanted`` of the companions evenly to the accelerators, the nearest and earliest first.

    Return the index of each, with its distance from the accelerator that got it.
    """
    ways = sorted(
        (distance(accelerator, companion), index, owner)
        for owner, accelerator in enumerate(accelerators)
        for index, companion in enumerate(companions)
    )
    dealt: dict[int, Distance] = {}
    owned = [0] * len(accelerators)
    for gap, index, owner in ways:
        is_served = owned[owner] >= math.ceil(wanted / len(accelerators))
        if len(dealt) < wanted and not (index in dealt or is_served):
            dealt[index] = gap
            owned[owner] += 1
    return dealt


def group_sizes(devices: Iterable[Device]) -> collections.Counter[str]:
    return collections.Counter(link for device in devices for link in device.links)


def count_groups(devices: Iterable[Device]) -> int:
    """Count the link groups that it takes to cover the devices. One outside them all is its own."""
    left, count = list({device.provider: device for device in devices}.values()), 0
    while sizes := group_sizes(left):
        largest = max(sorted(sizes), key=sizes.__getitem__)
        left = [device for device in left if largest not in device.links]
        count += 1
    return count + len(left)


def count_levels_skipped(host: Host, devices: Collection[Device]) -> int:
    """Count the sizes of the groups, within the smallest that they share, that could hold them.

    Two GPUs from different pairs of an HGX board are no partition of the board, even within one
    group of four GPUs.
    """
    providers, classes = (
        {device.provider for device in devices},
        {device.resource_class for device in devices},
    )
    shared = set(group_sizes(devices)).intersection(*(device.links for device in devices))
    if len(providers) < 2 or not shared:
        return 0
    alike = [device for device in host.accelerators if device.resource_class in classes]
    sizes = group_sizes(alike)
    own = min(sorted(shared), key=sizes.__getitem__)
    inner = group_sizes(device for device in alike if own in device.links)
    return len({n for link, n in inner.items() if len(providers) <= n == sizes[link] < sizes[own]})
