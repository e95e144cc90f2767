"""A Decision in words."""

from __future__ import annotations

import collections
from collections.abc import Callable

from accel_sched.fleet.hostlist import natural_order
from accel_sched.request.groups import describe_group
from accel_sched.schedule.decision import CAUSES, TOO_FEW, Choice, Refusal
from accel_sched.text import printable


def reason(choice: Choice, name_of: Callable[[str], str] = str) -> str:
    """``name_of`` names a provider, as placement's reply has only uuids."""
    devices = [
        f"{describe_group(device.group)} on {name_of(device.provider)}: {device.description}"
        for device in choice.devices
    ]
    are_plain = all(device.state == "free" and not device.function for device in choice.devices)
    if devices[1:] and are_plain and len({device.description for device in choice.devices}) == 1:
        counts = collections.Counter(name_of(device.provider) for device in choice.devices)
        names = [
            name if counts[name] == 1 else f"{counts[name]} on {name}"
            for name in sorted(counts, key=natural_order)
        ]
        devices = [f"{', '.join(names)}: each {choice.devices[0].description}"]
    return printable("; ".join([*devices, *choice.remarks])) or "the server asks for no accelerator"


def cause(code: str, last_filter: str | None) -> str:
    """Say why a server has no host. The code may be one that only a later release knows."""
    if not last_filter:
        return CAUSES.get(code, code)
    return f"{last_filter} removed the last hosts" + " partway through a batch" * (code == TOO_FEW)


def refusal(refused: Refusal) -> str:
    return printable(f"{refused.reason} (hosts: {refused.hosts})")
