"""What speaks against a server's devices as a set."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from accel_sched.model import topology
from accel_sched.model.identifiers import overlap
from accel_sched.model.keys import LINK, Together
from accel_sched.model.providers import Fleet
from accel_sched.policy.fit import Fit
from accel_sched.policy.obstacles import Obstacle, Severity, unmet


def clashes(fits: Sequence[tuple[str, Fit]]) -> Iterator[Obstacle]:
    """Two functions, or two images, on one region."""
    for (provider, one), (other_provider, other) in itertools.combinations(fits, 2):
        first, second = one.group.function, other.group.function
        if provider != other_provider or not (first and second and one.region) or one.region.flat:
            continue
        if first.image and second.image:
            differ = first.image != second.image
        else:
            known = bool(first.functions and second.functions) and not (one.warm and other.warm)
            differ = known and not overlap(first.functions, second.functions)
        if differ:
            severity = Severity.UNSAFE if first.required and second.required else Severity.RISKY
            reason = f"{first.label} and {second.label} would share one region"
            yield Obstacle(severity, "two-functions", reason)


def link_groups(fleet: Fleet, providers: Collection[str]) -> int:
    """How many link groups these devices span. A device may be in several."""
    if frozenset.intersection(*(topology.links_of(fleet, uuid) for uuid in providers)):
        return 1
    return len({topology.link_group_of(fleet, uuid) for uuid in providers})


def splits(
    requests: Iterable[Together], fleet: Fleet, providers: Collection[str], units: int
) -> Iterator[Obstacle]:
    """``units``: how many accelerators the server takes from these providers."""
    # The flat model does not show where a host's devices are.
    unknown = units > 1 and any(fleet.root(uuid) == uuid for uuid in providers)
    for asked in requests:
        if asked.unit == LINK:
            parts, name = link_groups(fleet, providers), "link group"
        else:
            parts, name = len({topology.card_of(fleet, uuid) for uuid in providers}), "card"
        if parts > 1 or unknown:
            yield unmet(asked.required, "not-together", f"the devices do not share one {name}")
