"""Leave the most accelerators usable by later servers. A negative multiplier spreads instead."""

from __future__ import annotations

from accel_sched.model.options import Option
from accel_sched.model.rule import (
    NO_COST,
    Context,
    HardwareRule,
    Score,
)


class Packing(HardwareRule):
    # This covers the cost of two more free GPUs on the host, and not that of starting on a card.
    slack = 0.45

    def applies(self, context: Context) -> bool:
        return bool(context.accelerator_classes)

    def score(self, context: Context, option: Option) -> Score:
        host = option.host
        if not host.accelerators:
            return NO_COST
        direction = host.multipliers.packing_direction
        taken = [(share.device, share.amount) for share in option.shares]
        cost = context.packing.cost(host, taken, option.build.seating)
        if not taken:  # Spreading is no reason to strand anything.
            cost *= abs(direction)
            return Score(cost, "it would strand accelerators there" if cost else "")
        # For a region, its state is the reason that matters.
        return Score(direction * cost, "" if option.fits else _what_is_left(context, option))


def _what_is_left(context: Context, option: Option) -> str:
    devices = context.packing.models.like(option.host, (share.device for share in option.shares))
    if not devices:  # Another tree shares them with this host.
        return ""
    left = sum(device.free for device in devices) - sum(share.amount for share in option.shares)
    if option.host.has_unknown_total:
        return f"leaves {left} free"
    return f"leaves {left} of {sum(device.total for device in devices)} free"
