"""What a request's groups need of one host, and the ways to order and narrow their choices."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from accel_sched.model import links, numa
from accel_sched.model.hosts import Device
from accel_sched.model.numa import Node, Seating

# This is how a device suits a group, with a refusal first, and then its other costs.
Rating = tuple[tuple[float, ...], tuple[float, ...]]


class Alternative(NamedTuple):
    """A device that a group could take."""

    # The rules' verdict on this device alone. Its first part says how it suits the group.
    suitability: tuple[float, ...]
    other_costs: tuple[float, ...]
    device: Device

    @property
    def is_refused(self) -> bool:
        return any(self.suitability[:1])


class Need(NamedTuple):
    """Groups that are alike to placement, to Nova's filters and to us."""

    suffixes: Sequence[str]
    amounts: Mapping[str, int]
    is_accelerator: bool
    # The best come first.
    choices: Sequence[Alternative]
    # If there are any, nova-compute will attach only these providers, and this many of each.
    fixed: Mapping[str, int] = {}


def order_of_choosing(need: Need) -> tuple[object, ...]:
    """Accelerators choose before companions, then the best suited, then those with least choice."""
    best = [choice.suitability for choice in need.choices[:1]]
    return not need.is_accelerator, best, len(need.choices)


def confined(need: Need, providers: set[str]) -> Need:
    """Keep accelerators to these providers. A companion keeps all of its choices."""
    if not need.is_accelerator:
        return need
    return need._replace(choices=[c for c in need.choices if c.device.provider in providers])


def on_nodes(need: Need, nodes: set[int | None]) -> Need:
    """Keep the devices on these NUMA nodes. None stands for a device with no known node."""
    return need._replace(choices=[c for c in need.choices if c.device.node in nodes])


def within_reach(need: Need, policy: str, seating: Seating, nodes: Sequence[Node]) -> Need:
    """Under any policy, Nova keeps to the server's own nodes if they have enough."""
    own = on_nodes(need, numa.reach(numa.REQUIRED, seating, nodes))
    has_enough = sum(choice.device.free for choice in own.choices) >= len(need.suffixes)
    return own if has_enough else on_nodes(need, numa.reach(policy, seating, nodes))


def nodes_of(needs: Sequence[Need]) -> collections.Counter[int | None]:
    """Count the accelerators on offer by NUMA node."""
    return collections.Counter(
        choice.device.node for need in needs if need.is_accelerator for choice in need.choices
    )


def by_nearest(need: Need, companions: Sequence[Need]) -> Need:
    """Of accelerators that suit as well, put first those whose companions are still free."""

    def order(choice: Alternative) -> tuple[object, ...]:
        distances = (
            min((links.distance(choice.device, near.device) for near in other.choices), default=0)
            for other in companions
        )
        return choice.suitability, sum(distances)

    return need._replace(choices=sorted(need.choices, key=order)) if need.is_accelerator else need


def sort_key(needs: Sequence[Need]) -> tuple[object, ...]:
    """Sort parts by their worst device's suitability, then by the companions that lack a link."""
    firsts = [
        first
        for need in needs
        if need.is_accelerator
        for first in need.choices[: len(need.suffixes)]
    ]
    own = frozenset().union(*(choice.device.links for choice in firsts))
    lacking = sum(
        max(
            len(need.suffixes) - sum(c.device.free for c in need.choices if c.device.links & own), 0
        )
        for need in needs
        if not need.is_accelerator
    )
    return sorted((choice.suitability for choice in firsts), reverse=True), lacking


def by_fewest_links(need: Need) -> Need:
    sizes = links.group_sizes(choice.device for choice in need.choices)
    return _by_fewest(
        need, lambda device: tuple(sorted(device.links, key=lambda x: (-sizes[x], x)))
    )


def by_fewest_nodes(need: Need) -> Need:
    return _by_fewest(need, lambda device: (device.node,))


def _by_fewest(need: Need, path_of: Callable[[Device], tuple[Hashable, ...]]) -> Need:
    """Put first the largest groups, and for the remainder the smallest that holds it.

    ``path_of`` lists the groups that a device is in, from the outermost inwards.
    """

    def arranged(choices: Sequence[Alternative], wanted: int, depth: int) -> list[Alternative]:
        groups: dict[Hashable, list[Alternative]] = collections.defaultdict(list)
        for choice in choices:
            groups[path_of(choice.device)[depth : depth + 1] or choice.device.key].append(choice)
        if len(groups) == len(choices):
            return list(choices)
        left = sorted(groups.values(), key=len)
        first: list[Alternative] = []
        while left and (missing := wanted - len(first)) > 0:
            best = left.pop(next((i for i, group in enumerate(left) if len(group) >= missing), -1))
            first += arranged(best, missing, depth + 1)
        return [*first, *itertools.chain.from_iterable(left)]

    if not need.is_accelerator:
        return need
    return need._replace(choices=arranged(need.choices, len(need.suffixes), 0))
