"""Leave the most accelerators usable by later servers. A negative multiplier spreads instead."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from accel_sched.rules.base import NO_COST, PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class Packing(Rule):
    weigher = PACKING
    # This covers the cost of two more free GPUs on the host, and not that of starting on a card.
    slack = 0.45

    def applies(self, state: RequestState) -> bool:
        return bool(state.fleet.accelerator_classes)

    def score(self, state: RequestState, option: Option) -> Score:
        host = option.host
        if not host.accelerators:
            return NO_COST
        direction = state.facts(host.uuid).multipliers.packing_direction
        seating = option.build.seating
        if not option.shares:  # Spreading is no reason to strand anything.
            cost = abs(direction) * state.packer.cost(host, state.shape, (), seating)
            return Score(cost, "it would strand accelerators there" if cost else "")
        taken = [(share.device, share.amount) for share in option.shares]
        compute = functools.partial(state.packer.cost, host, state.shape, taken, seating)
        if len(taken) == 1:  # The cost is slow to compute, and the same whatever a region holds.
            [(device, amount)] = taken
            key = "packing", device._replace(provider="", region=None), amount, seating
            cost = direction * state.about_host(host.uuid, key, compute)
        else:
            cost = direction * compute()
        # For a region, its state is the reason that matters.
        return Score(cost, "" if option.fits else _what_is_left(state, option))


def _what_is_left(state: RequestState, option: Option) -> str:
    devices = state.packer.models.like(option.host, (share.device for share in option.shares))
    if not devices:  # Another tree shares them with this host.
        return ""
    left = sum(device.free for device in devices) - sum(share.amount for share in option.shares)
    if option.host.has_unknown_total:
        return f"leaves {left} free"
    return f"leaves {left} of {sum(device.total for device in devices)} free"
