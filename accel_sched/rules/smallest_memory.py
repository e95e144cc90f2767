"""The smallest device that has enough memory goes first, which keeps the large ones free."""

from __future__ import annotations

from accel_sched.model.options import Option
from accel_sched.model.rule import Context, HardwareRule, Score

# This sorts a device with too little memory after every real size.
_NO_FITTING_MEMORY = 2**40


class SmallestMemory(HardwareRule):
    applies = staticmethod(Context.asks_for_memory)

    def score(self, context: Context, option: Option) -> Score:
        sizes = (share.fitting_memory for share in option.shares if share.group.memory)
        return Score(sum(size or _NO_FITTING_MEMORY for size in sizes))
