"""Repairing what audit has found, where that cannot disturb a server."""

from __future__ import annotations

from accel_sched.clients.cyborg import BOUND, Deployable
from accel_sched.clients.placement import retrying
from accel_sched.commands.audit.regions import may_mark
from accel_sched.commands.shared.findings import Finding
from accel_sched.drains import drain
from accel_sched.fpga import marks
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.keeper import holds, snapshot
from accel_sched.fpga.keeper.loader import Loader
from accel_sched.fpga.keeper.snapshot import Site
from accel_sched.fpga.regions import Record
from accel_sched.model.providers import Provider


class Repairs:
    def __init__(self, site: Site, library: Library) -> None:
        self._site = site
        self._loader = Loader(site, library)
        self._seen = snapshot.take(site, library)
        self._by_name = {provider.name: provider for provider in self._seen.providers.values()}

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
            return retrying(lambda _: self._mark(provider), f"provider {provider.uuid}")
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
        if not holds.is_hold(instance) and self._may_need_it(instance):
            return False
        self._site.cyborg.delete_request(request)
        if holds.is_hold(instance):
            self._site.cyborg.delete_profile(holds.profile_name(instance))
        return True

    def _may_need_it(self, instance: str) -> bool:
        """A failed unshelve leaves its request behind, and the next unshelve makes a new one."""
        server = self._site.nova.server(instance)
        return server is not None and (server.status != "SHELVED_OFFLOADED" or bool(server.task))

    def _mark(self, seen: Provider) -> bool:
        """A mark changes only while no server is on the region; the generation enforces it."""
        provider = self._site.placement.read(seen, usages=True)
        if provider is None or any(provider.used.values()):
            return False
        if provider.traits != seen.traits or not may_mark(self._seen, seen.uuid):
            return False
        record = self._seen.deployables.get(provider.uuid, Deployable()).image
        traits = marks.replacing(provider.traits, Record(record).marks)
        self._site.placement.change_traits(seen.uuid, provider.generation, provider.traits, traits)
        return True
