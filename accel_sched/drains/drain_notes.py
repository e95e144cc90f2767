"""Notes of the name under which each provider was drained: its host's, its device's or its own.

Placement keeps only that a provider is reserved, and nova-compute replaces all traits of its PCI
providers. So a note is a trait that placement stores and no provider has, as a pin is. Later
releases have to go on reading them.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable

from accel_sched.clients.placement import PlacementClient
from accel_sched.model.providers import Provider

PREFIX = "CUSTOM_ACCEL_SCHED_DRAIN_"


class Level(enum.IntEnum):
    """How far down its tree a name is. Of a provider's notes, the narrowest counts."""

    HOST = 0
    DEVICE = 1
    REGION = 2


def level_of(provider: Provider) -> Level:
    if provider.parent is None:
        return Level.HOST
    return Level.DEVICE if provider.parent == provider.root else Level.REGION


def read(placement: PlacementClient, provider: Provider) -> set[Level]:
    stored = placement.traits_beginning(_stem(provider))
    return {level for level in Level if _stem(provider) + level.name in stored}


def write(placement: PlacementClient, provider: Provider, level: Level) -> None:
    placement.create_trait(_stem(provider) + level.name)


def erase(placement: PlacementClient, provider: Provider, levels: Iterable[Level]) -> None:
    for level in levels:
        placement.delete_trait(_stem(provider) + level.name)


def _stem(provider: Provider) -> str:
    return f"{PREFIX}{provider.uuid.upper().replace('-', '')}_WITH_"
