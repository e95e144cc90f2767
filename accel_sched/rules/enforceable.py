"""Where placement is not asked for a PCI device, the scheduler picks only the host.

A key about which devices a server gets then cannot be enforced.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from accel_sched.request.accelerators import GroupRequest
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


def unenforceable(
    groups: Sequence[GroupRequest], together: Sequence[Together], alias_devices: int
) -> Iterator[Obstacle]:
    """``alias_devices`` counts what the flavor's aliases ask of the tracker, companions too."""
    keys: list[tuple[str, bool]] = []
    for group in (group for group in groups if group.tracked):
        keys += [("the function", group.function.required)] if group.function else []
        keys += [("device_memory", memory.required) for memory in group.memory]
    if any(group.tracked for group in groups) and max(alias_devices, len(groups)) > 1:
        keys += [(f"together:{one.unit}", one.required) for one in together if one.is_about_devices]
    for key, required in dict.fromkeys(keys):
        reason = f"{key} cannot be enforced while [filter_scheduler] pci_in_placement is off"
        yield unmet(required, CODE, reason)


def _of(state: RequestState) -> Iterator[Obstacle]:
    aliases = (one for one in state.pci_requests if one.is_tracked and not one.is_port)
    return unenforceable(state.groups, state.request.together, sum(one.devices for one in aliases))
