"""The smallest device that has enough memory goes first, which keeps the large ones free."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import (
    Option,
    Rule,
    Score,
    Share,
)

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

# This sorts a device with too little memory after every real size.
_NO_FITTING_MEMORY = 2**40


class SmallestMemory(Rule):
    def applies(self, state: RequestState) -> bool:
        return any(group.memory for group in state.groups)

    def score(self, state: RequestState, option: Option) -> Score:
        sizes = (fitting_memory(share) for share in option.shares if share.group.memory)
        return Score(sum(size or _NO_FITTING_MEMORY for size in sizes))


def fitting_memory(share: Share) -> int | None:
    """Return the least of the device's and its card's MiB that meets what can be met."""
    sizes = share.device.memory
    met = [one.mebibytes for one in share.group.memory if one.mebibytes <= max(sizes, default=0)]
    return min(size for size in sizes if size >= max(met)) if met else None
