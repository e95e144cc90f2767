"""Every provider's use and traits, in as few requests as placement allows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from accel_sched.clients import placement as trees
from accel_sched.clients.placement import Place, Provider
from accel_sched.clients.rest import Service
from accel_sched.model.groups import Group
from accel_sched.model.providers import Summaries
from accel_sched.tools.query import Query

FanOut = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]

# Its reply sums up the whole tree of every compute node that has any memory left.
_ANY_HOST = Query([Group("", {"MEMORY_MB": 1})])


class Survey(NamedTuple):
    places: list[Place]
    summaries: Summaries


def take(placement: Service, fan_out: FanOut) -> Survey:
    questions = [
        lambda: trees.list_places(placement),
        lambda: placement.get("/allocation_candidates", _ANY_HOST.params())["provider_summaries"],
    ]
    places, summaries = fan_out(lambda ask: ask(), questions, "list")
    rest = [place for place in places if place.uuid not in summaries]
    read = fan_out(lambda p: trees.read_provider(placement, p, usages=True), rest, "provider")
    summaries.update((provider.place.uuid, _summary(provider)) for provider in read if provider)
    # Providers come and go between requests; keep those that both have seen.
    places = [place for place in places if place.uuid in summaries]
    return Survey(places, {place.uuid: summaries[place.uuid] for place in places})


def _summary(provider: Provider) -> dict[str, Any]:
    return {
        "resources": {
            name: {"capacity": inventory.capacity, "used": provider.used.get(name, 0)}
            for name, inventory in provider.inventories.items()
        },
        "traits": sorted(provider.traits),
        "parent_provider_uuid": provider.place.parent,
        "root_provider_uuid": provider.place.root,
    }
