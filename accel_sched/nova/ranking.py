"""One pass of scheduling: the policy's plan, kept in step with Nova's hosts."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

from accel_sched.model.providers import Candidate, amounts_in
from accel_sched.policy import reasons, scarcity
from accel_sched.policy.fit import Severity
from accel_sched.policy.plan import Plan
from accel_sched.policy.shortlist import Shortlist
from accel_sched.policy.verdict import Rank

# Nova's HostState, which it makes anew for each request.
Host = Any


class Ranking:
    def __init__(self, plan: Plan, refuses: bool) -> None:
        """``refuses``: the filter is on."""
        self.plan = plan
        self._refuses = refuses
        self.hosts: dict[str, Host] = {}
        # The hosts in the order in which Nova is trying them for the current server.
        self.queue: list[Host] = []
        # Server, host name and the reason, for each claim.
        self.placed: list[tuple[str, str, str]] = []
        self.refused: collections.Counter[str] = collections.Counter()
        # By host, with the list that it stands for: other filters replace or shorten that list.
        self._shortlists: dict[str, tuple[Shortlist, list[Candidate]]] = {}
        self._touched: set[str] = set()
        self._commonness: dict[str, float] | None = None

    def begin_round(self, hosts: list[Host]) -> None:
        """Drop the candidates that earlier servers have spent."""
        if not self.hosts:
            self.hosts = {host.uuid: host for host in hosts}
            for host in hosts:
                if "PCPU" in self.plan.fleet.summaries[host.uuid]["resources"]:
                    _drop_unpinned(host)
        for uuid in self._touched:
            self.drop_spent(self.hosts[uuid])
        self._touched.clear()

    def end_round(self, hosts: list[Host]) -> None:
        """Put each host's best candidate first, where Nova takes it from."""
        self.queue = hosts
        if self.plan.intent.groups:
            for host in hosts:
                self.sort(host)

    def sort(self, host: Host) -> None:
        host.allocation_candidates[:] = self._shortlist(host).in_order()

    def best(self, host: Host) -> Rank | None:
        return self._shortlist(host).best()

    def safe(self, hosts: Iterable[Host]) -> list[Host]:
        """Drop unsafe candidates if the filter is on, and return the hosts that have any left."""
        kept = []
        for host in hosts:
            shortlist = self._shortlist(host)
            if self._refuses and (dropped := shortlist.drop_unsafe()):
                host.allocation_candidates[:] = shortlist.in_order()
                obstacles = {obstacle for verdict in dropped for obstacle in verdict.obstacles}
                self.refused.update(o.reason for o in obstacles if o.severity is Severity.UNSAFE)
            if host.allocation_candidates:
                kept.append(host)
        return kept

    def commonness(self) -> dict[str, float]:
        if self._commonness is None:
            plan = self.plan
            self._commonness = scarcity.commonness(plan.fleet, self.hosts, plan.intent.classes)
        return self._commonness

    def drop_spent(self, host: Host) -> None:
        has_room_for = self.plan.fleet.has_room_for
        host.allocation_candidates = list(filter(has_room_for, host.allocation_candidates))

    def take(self, server: str, host: Host, candidate: Candidate) -> None:
        self.placed.append((server, host.host, reasons.describe(self.plan, candidate)))
        self.plan.take(candidate)
        roots = {self.plan.fleet.root(provider) for provider in candidate["allocations"]}
        # A provider outside the host's tree, such as shared storage, serves other hosts too.
        self._touched.update(roots if roots == {host.uuid} else self.hosts)

    def _shortlist(self, host: Host) -> Shortlist:
        known, candidates = self._shortlists.get(host.uuid), host.allocation_candidates
        if known is None or known[1] is not candidates or known[0].size != len(candidates):
            known = self._shortlists[host.uuid] = Shortlist(self.plan, candidates), candidates
        return known[0]


def _drop_unpinned(host: Host) -> None:
    """For pinned CPUs Nova lists VCPU candidates after the PCPU ones, and relies on the order."""
    pinned = [
        candidate
        for candidate in host.allocation_candidates
        if any(name == "PCPU" for _, name, _ in amounts_in(candidate))
    ]
    if pinned:
        host.allocation_candidates = pinned
