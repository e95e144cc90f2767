"""The repairs that cannot disturb a server. Each looks again at what it is about to change."""

from __future__ import annotations

from accel_sched.clients.compute import Compute
from accel_sched.clients.cyborg import BOUND, Deployable
from accel_sched.fleet import marks
from accel_sched.fleet.marks import Mark
from accel_sched.fleet.providers import Provider
from accel_sched.inventory import drain, writes
from accel_sched.keeper import failures, holds, snapshot
from accel_sched.keeper.loader import Loader, set_traits
from accel_sched.keeper.snapshot import Site
from accel_sched.request.bitstreams import Library
from accel_sched.tools.findings import Finding


class Repairs:
    def __init__(self, site: Site, library: Library, nova: Compute) -> None:
        self._site = site
        self._nova = nova
        self._loader = Loader(site, library)
        self._seen = snapshot.take(site, library)
        self._by_name = {provider.name: provider for provider in self._seen.providers.values()}
        # Read after the providers, so a record is no older than the traits beside it.
        self._deployables = site.cyborg.deployables()

    def repair(self, finding: Finding) -> bool:
        """False if it is left for the operator."""
        provider = self._by_name.get(finding.subject)
        if provider is None:
            return False
        if finding.code == "abandoned-hold":
            return self._end_load(finding.value)
        if finding.code == "orphan-request":
            return self._delete_request(provider, finding.value)
        if finding.code in ("unmarked", "wrong-mark"):
            return writes.retrying(lambda _: self._mark(provider), f"provider {provider.uuid}")
        if finding.code == "lost-drain":
            drain.restore(self._site.placement, provider)
            return True
        return False

    def _end_load(self, consumer: str) -> bool:
        for hold in self._seen.holds:
            if hold.consumer == consumer:
                if not hold.is_over(self._seen.time):
                    return False
                self._loader.end(hold)
        return True

    def _delete_request(self, provider: Provider, uuid: str) -> bool:
        request = self._site.cyborg.request(uuid)
        if request is None:
            return True
        instance = str(request.instance)
        if request.state != BOUND or instance in self._site.placement.consumers_of(provider.uuid):
            return False
        if not holds.is_hold(instance) and self._nova.has_server(instance):
            return False
        self._site.cyborg.delete_request(request)
        if holds.is_hold(instance):
            self._site.cyborg.delete_profile(holds.profile_name(instance))
        return True

    def _mark(self, seen: Provider) -> bool:
        """A mark changes only while no server is on the region; the generation enforces it."""
        provider = self._site.placement.read(seen, usages=True)
        if provider is None or any(provider.used.values()):
            return False
        if provider.traits != seen.traits or failures.count_in(provider.traits):
            return False
        record = self._deployables.get(provider.uuid, Deployable()).image
        traits = marks.replacing(provider.traits, [Mark(image=record)] if record else [])
        set_traits(self._site.placement, provider, traits)
        return True
