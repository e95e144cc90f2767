"""Ranking hosts as they will be once the servers of other requests have arrived."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from accel_sched.errors import ServiceError
from accel_sched.schedule.services import Reading, Services
from accel_sched.schedule.state import RequestState

UNREAD = (
    "Other servers' claims could not be read: {}. Claims stand unverified, as in stock Nova, so "
    "servers that are scheduled together may collide on their host."
)


class Overlap:
    """What one request has read of other requests' claims, and has put into its state."""

    def __init__(self, state: RequestState, services: Services, recalls: bool) -> None:
        """With ``recalls``, the ranking may go by claims that the worker read a moment ago."""
        self.readings: dict[str, Reading] = {}
        self.has_failed = False
        self._state = state
        self._racers = services.racers
        self._nova = services.nova
        self._recalls = recalls
        self._warn = services.warner(UNREAD)
        self._looked_at: set[str] = set()

    @property
    def counts_hardware(self) -> bool:
        """Say whether the server needs PCI devices or NUMA nodes that placement does not count."""
        state = self._state
        is_tracked = any(request.is_tracked for request in state.pci_requests)
        return bool(state.groups and (is_tracked or state.size.cells))

    def look_ahead(self) -> None:
        """Take in who is heading for the newly loaded hosts."""
        state = self._state
        if len(self._looked_at) == len(state.loaded):
            return
        hosts = sorted(state.loaded.keys() - self._looked_at)
        self._looked_at.update(hosts)
        changed = self._racers.show_expected(hosts)
        if self.counts_hardware and self._racers.may_choose and not self.has_failed:
            with self.unless_unreadable():
                found = self._racers.read_ahead(hosts, state.fleet.summaries, self._recalls)
                for host, reading in found:
                    self.readings[host] = reading
                    reading.show()
                    changed += [host] * reading.differs
        if changed:
            state.note_facts(self._nova.load(changed))
            state.forget(changed)
            state.nova_order = {}

    def read(self, host: str) -> bool:
        """Bring a host up to date, and return whether it has changed."""
        state, fleet = self._state, self._state.fleet
        reading = self.readings[host] = self._racers.read(host, self.counts_hardware)
        reading.show()
        summary = fleet.summaries[host]
        resources = {
            name: {**resource, "used": reading.used.get(name, 0)}
            for name, resource in summary["resources"].items()
        }
        if resources == summary["resources"] and not reading.differs:
            return False
        tree = {provider: fleet.summaries[provider] for provider in fleet.tree(host)}
        fleet.update({**tree, host: {**summary, "resources": resources}})
        state.has_changed = True
        state.note_facts(self._nova.load([host]))
        return True

    @contextlib.contextmanager
    def unless_unreadable(self) -> Iterator[None]:
        """After one failure the request reads nothing more, so that it waits only once."""
        try:
            yield
        except ServiceError as error:
            self.has_failed = True
            self._warn(str(error))
