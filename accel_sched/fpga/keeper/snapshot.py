"""One look at Cyborg's regions, and at the loads in progress on them."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import os_traits

from accel_sched.clients.compute import Compute
from accel_sched.clients.cyborg import Cyborg, CyborgRequest, Deployable
from accel_sched.drains import drain
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.catalog.glance import Glance
from accel_sched.fpga.fleet import read_fleet, regions_in
from accel_sched.fpga.keeper import holds, readback
from accel_sched.fpga.keeper.holds import Hold
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.records import Records
from accel_sched.fpga.regions import Region, with_record
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model import ownership
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.providers import Provider


class Site(NamedTuple):
    placement: RegionPlacement
    cyborg: Cyborg
    glance: Glance
    nova: Compute
    vocabulary: Vocabulary


@dataclasses.dataclass(frozen=True)
class Snapshot:
    # From before anything was read, in seconds since the epoch.
    time: float
    # All of placement's, by uuid.
    providers: dict[str, Provider]
    # These are Cyborg's regions alone, as their traits show them.
    shown: dict[str, Region]
    # These are the same regions judged by Cyborg's records, as the scheduler would judge them.
    regions: dict[str, Region]
    deployables: dict[str, Deployable]
    requests: list[CyborgRequest]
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
    """Cyborg sets a load's trait, then its record, then ends its bind, so read them in reverse."""
    now = time.time()
    count = site.placement.count_consumers(holds.OWNER)
    requests, deployables = site.cyborg.requests(), site.cyborg.deployables()
    providers = {provider.uuid: provider for provider in site.placement.survey(site.vocabulary)}
    summaries = {uuid: provider.summary() for uuid, provider in providers.items()}
    fleet = read_fleet(summaries, site.vocabulary, library.function_of)
    shown = {
        uuid: region
        for uuid, region in regions_in(fleet.hosts.values()).items()
        if CYBORG_FPGA in providers[uuid].inventories and ownership.is_cyborgs(providers[uuid])
    }
    busy = (uuid for uuid, region in shown.items() if region.busy)
    found = [
        readback.watch(hold, shown[hold.region], deployables.get(hold.region), site.vocabulary, now)
        for hold in _find_holds(site.placement, busy, requests, count)
    ]
    steady = len(found) == count == site.placement.count_consumers(holds.OWNER)
    steady &= all(hold.state for hold in found)

    records, held = Records(site.placement, site.cyborg, site.vocabulary), {h.region for h in found}
    judged = dict(shown)
    for uuid, region in shown.items():
        if uuid in held:  # It is taken for what it will be once the load has worked.
            judged[uuid] = region._replace(fault=None)
        elif uuid in deployables:
            record = records.of(uuid, region, deployables[uuid], requests)
            judged[uuid] = with_record(region, record, library.function_of)
    return Snapshot(now, providers, shown, judged, deployables, requests, found, steady)


def _find_holds(
    placement: RegionPlacement, busy: Iterable[str], requests: Sequence[CyborgRequest], count: int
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
