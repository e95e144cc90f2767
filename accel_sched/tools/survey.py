"""Every provider's capacity, use and traits, in as few requests as placement allows."""

from collections.abc import Callable, Sequence
from typing import Any

from accel_sched.clients.placement import Placement
from accel_sched.fleet.providers import Provider

FanOut = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]


def take(placement: Placement, fan_out: FanOut) -> list[Provider]:
    """Of an inventory only the capacity is exact, so do not write these back."""
    questions = [placement.providers, placement.host_summaries]
    listed, summaries = fan_out(lambda ask: ask(), questions, "list")
    summed_up = [p.with_summary(summaries[p.uuid]) for p in listed if p.uuid in summaries]
    rest = [provider for provider in listed if provider.uuid not in summaries]
    read = fan_out(lambda provider: placement.read(provider, usages=True), rest, "provider")
    return [*summed_up, *filter(None, read)]
