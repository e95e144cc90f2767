"""Keys that the scheduler cannot enforce, because nova-compute picks the devices of an alias."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from accel_sched.commands.check.missing_profile import ReadFlavor
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.request.accelerators import MemoryRequest
from accel_sched.request.fit import Obstacle, Severity
from accel_sched.request.keys import Keyword, RequestedKey, Together
from accel_sched.rules.enforceable import unenforceable

_FIX = (
    "remove the key; or, so that the scheduler picks the devices, set [pci] report_in_placement "
    "and then [filter_scheduler] pci_in_placement"
)


def findings(flavor: ReadFlavor) -> Iterator[Finding]:
    for key, obstacles in _by_key(flavor):
        for obstacle in obstacles:
            refuses = obstacle.severity is Severity.UNSAFE
            loss = "every host is refused" if refuses else "the key does nothing"
            cause = f"{obstacle.reason}, so {loss}"
            level = ERROR if refuses else WARNING
            yield Finding(level, cause, _FIX, obstacle.code, key.key, key.value)


def _by_key(flavor: ReadFlavor) -> Iterator[tuple[RequestedKey | Together, Iterator[Obstacle]]]:
    """The scheduler's rule does not say which key it means, so it is given one at a time."""
    groups, devices = flavor.request.groups, sum(bool(group.tracked) for group in flavor.groups)
    bare = [dataclasses.replace(group, function=None, memory=()) for group in groups]
    for together in flavor.request.together:
        yield together, unenforceable(bare, [together], devices)
    for group, without_keys in zip(groups, bare):
        for key in flavor.function_keys(group.suffix)[:1] if group.function else ():
            with_key = dataclasses.replace(without_keys, function=group.function)
            yield key, unenforceable([with_key], (), devices)
        for key in flavor.requested_keys:
            if key.keyword is Keyword.DEVICE_MEMORY and key.suffix in ("", group.suffix):
                memory = MemoryRequest(int(str(key.subject)), key.required, key.from_profile)
                with_key = dataclasses.replace(without_keys, memory=(memory,))
                yield key, unenforceable([with_key], (), devices)
