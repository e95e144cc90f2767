"""The keys others:together:link and others:together:card."""

from __future__ import annotations

from collections.abc import Iterator

from accel_sched.model import causes, links
from accel_sched.model.hosts import Device
from accel_sched.model.keys import CARD, LINK
from accel_sched.model.options import Obstacle, Option, unmet
from accel_sched.model.rule import Context, HardwareRule, ObstacleRule


class Together(ObstacleRule, HardwareRule):
    cause = causes.TOGETHER

    applies = staticmethod(Context.keeps_devices_together)

    def obstacles(self, context: Context, option: Option) -> Iterator[Obstacle]:
        devices = [share.device for share in option.shares]
        units = sum(share.amount for share in option.shares)
        # The flat model does not show where a host's devices are.
        is_unknown = units > 1 and any(device.flat for device in devices)
        for asked in context.request.accelerators.together:
            if asked.unit == LINK:
                is_split, name = _spans_links(option, devices), "link group"
            elif asked.unit == CARD:
                on_cards = [*devices, *_card_functions(context, option)]
                is_split, name = len({device.card_id for device in on_cards}) > 1, "card"
            else:
                continue
            if is_split or is_unknown:
                yield unmet(asked.required, "not-together", f"the devices do not share one {name}")


def _spans_links(option: Option, devices: list[Device]) -> bool:
    """A companion that the site has put in a link group must share one with some accelerator."""
    own = {link for device in devices for link in device.links}
    is_apart = any(other.links and own.isdisjoint(other.links) for other in option.companions)
    spanned = links.count_groups(devices) + links.count_levels_skipped(option.host, devices)
    return is_apart or spanned > 1


def _card_functions(context: Context, option: Option) -> list[Device]:
    """Return the companions of a kind that comes on an accelerator's card, as a NIC does not."""
    host = option.host
    cards = {device.card for device in host.accelerators} - {None}
    kinds = {device.resource_class for device in host.companions if device.card in cards}
    is_side_function = context.roles.pci.is_side_function
    return [
        device
        for device in option.companions
        if device.resource_class in kinds or is_side_function(device.resource_class)
    ]
