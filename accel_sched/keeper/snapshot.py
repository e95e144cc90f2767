"""One look at Cyborg's regions, and at the loads in progress on them."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import os_traits

from accel_sched.clients.cyborg import Cyborg, CyborgRequest, Deployable
from accel_sched.clients.glance import Glance
from accel_sched.clients.placement import PlacementClient
from accel_sched.fleet import ownership
from accel_sched.fleet.classes import CYBORG_FPGA
from accel_sched.fleet.fleet import Fleet
from accel_sched.fleet.identifiers import Ident, overlap
from accel_sched.fleet.providers import Provider
from accel_sched.fleet.regions import Region
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.inventory import drain
from accel_sched.keeper import holds
from accel_sched.keeper.holds import Hold
from accel_sched.request.bitstreams import Library

# Seconds. By default Cyborg's agent reads its devices once a minute.
AGENT_REPORTS_WITHIN = 300


class Site(NamedTuple):
    placement: PlacementClient
    cyborg: Cyborg
    glance: Glance
    vocabulary: Vocabulary


@dataclasses.dataclass(frozen=True)
class Snapshot:
    # From before anything was read, in seconds since the epoch.
    time: float
    # All of placement's, by uuid.
    providers: dict[str, Provider]
    # Cyborg's alone, with their marks read.
    regions: dict[str, Region]
    holds: list[Hold]
    # No load is just beginning or ending, so each held region's mark is its coming image.
    steady: bool

    def name(self, uuid: str) -> str:
        return self.providers[uuid].name

    def host(self, uuid: str) -> Provider:
        return self.providers[self.providers[uuid].root]

    def in_service(self, uuid: str) -> bool:
        disabled = os_traits.COMPUTE_STATUS_DISABLED in self.host(uuid).traits
        drained = not self.regions[uuid].slots or drain.DRAINED in self.providers[uuid].traits
        return not (disabled or drained)


def take(site: Site, library: Library) -> Snapshot:
    """Cyborg is asked only while something is held, as its lists are slow."""
    now = time.time()
    count = site.placement.count_consumers(holds.OWNER)
    requests = site.cyborg.requests() if count else []
    providers = {provider.uuid: provider for provider in site.placement.survey()}
    summaries = {uuid: provider.summary() for uuid, provider in providers.items()}
    fleet = Fleet(summaries, site.vocabulary, library.function_of)
    regions = {
        uuid: region
        for uuid, region in fleet.regions().items()
        if CYBORG_FPGA in providers[uuid].inventories and ownership.is_cyborgs(providers[uuid])
    }
    busy = (uuid for uuid, region in regions.items() if region.busy)
    found = _find_holds(site.placement, busy, requests, count)
    steady = len(found) == count == site.placement.count_consumers(holds.OWNER)
    return Snapshot(now, providers, regions, found, steady and all(hold.state for hold in found))


def agent_disagrees(deployable: Deployable, function: Ident, vocabulary: Vocabulary) -> bool:
    """The device has another function than Cyborg's record, as when its driver failed quietly."""
    read = vocabulary.functions_in(deployable.traits)
    has_looked = time.time() - deployable.updated > AGENT_REPORTS_WITHIN
    return has_looked and bool(read) and not overlap(read, [function])


def _find_holds(
    placement: PlacementClient, busy: Iterable[str], requests: Sequence[CyborgRequest], count: int
) -> list[Hold]:
    """Placement can count a project's consumers, but lists them only by provider."""
    by_profile = {request.profile: request for request in requests}
    likely = {request.provider for request in requests if holds.is_hold(request.instance or "")}
    found: list[Hold] = []
    for uuid in sorted(busy, key=lambda uuid: uuid not in likely):
        if len(found) >= count:
            break
        for consumer in filter(holds.is_hold, placement.consumers_of(uuid)):
            found.append(Hold(consumer, uuid, by_profile.get(holds.profile_name(consumer))))
    return found
