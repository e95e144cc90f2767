"""Where placement is not asked for a PCI device, the scheduler picks only the host.

A key about which devices a server gets then cannot be enforced.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from accel_sched.request.accelerators import FunctionRequest, GroupRequest, MemoryRequest
from accel_sched.request.fit import Obstacle, unmet
from accel_sched.request.keys import Together
from accel_sched.rules.base import ObstacleRule, Option

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

CODE = "not-in-placement"


class Enforceable(ObstacleRule):
    # Every host is as bad as the next, so no weigher needs to show the score.
    weigher = None

    def applies(self, state: RequestState) -> bool:
        return any(_of(state))

    def obstacles(self, state: RequestState, option: Option) -> Iterator[Obstacle]:
        return _of(state)


class Unenforceable(NamedTuple):
    asked: FunctionRequest | MemoryRequest | Together
    # This is the suffix of the group that the key applies to. A together key has no group.
    suffix: str
    obstacle: Obstacle


def unenforceable_keys(
    groups: Sequence[GroupRequest], together: Sequence[Together], alias_devices: int
) -> Iterator[Unenforceable]:
    """``alias_devices`` counts what the flavor's aliases ask of the tracker, companions too."""
    tracked = [group for group in groups if group.tracked]
    for group in tracked:
        if group.function:
            yield _unenforceable("the function", group.function, group.suffix)
        yield from (_unenforceable("device_memory", one, group.suffix) for one in group.memory)
    if tracked and max(alias_devices, len(groups)) > 1:
        about_devices = (one for one in together if one.is_about_devices)
        yield from (_unenforceable(f"together:{one.unit}", one, "") for one in about_devices)


def unenforceable(
    groups: Sequence[GroupRequest], together: Sequence[Together], alias_devices: int
) -> Iterator[Obstacle]:
    """Yield each obstacle once, however many groups have its key."""
    found = unenforceable_keys(groups, together, alias_devices)
    return iter(dict.fromkeys(one.obstacle for one in found))


def _unenforceable(
    label: str, asked: FunctionRequest | MemoryRequest | Together, suffix: str
) -> Unenforceable:
    reason = f"{label} cannot be enforced while [filter_scheduler] pci_in_placement is off"
    return Unenforceable(asked, suffix, unmet(asked.required, CODE, reason))


def _of(state: RequestState) -> Iterator[Obstacle]:
    aliases = (one for one in state.pci_requests if one.is_tracked and not one.is_port)
    return unenforceable(state.groups, state.request.together, sum(one.devices for one in aliases))
