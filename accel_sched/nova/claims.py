"""Losing a race for a region, and trying the next best one."""

from __future__ import annotations

from typing import Any

from keystoneauth1 import exceptions

from accel_sched.model.providers import Candidate
from accel_sched.nova.ranking import Host, Ranking


class Claim:
    """Nova's claim for one server on one host, which Nova would try only once."""

    def __init__(self, ranking: Ranking, alloc_req: Candidate, hosts_by_rank: bool) -> None:
        """``hosts_by_rank``: a better candidate is reason enough to prefer another host."""
        self._ranking = ranking
        self._alloc_req = alloc_req
        self._hosts_by_rank = hosts_by_rank
        self._host: Host = next(
            host
            for uuid in alloc_req["allocations"]
            if (host := ranking.hosts.get(uuid)) and host.allocation_candidates[0] is alloc_req
        )

    def next_after(self, lost: Candidate, placement: Any) -> Candidate | None:
        """What to try now on this host. None sends Nova on to its next host."""
        if len(lost["allocations"]) == 1:  # Only the compute node, so there is nothing else.
            return None
        ranking, host = self._ranking, self._host
        # Candidates that differ only in which group takes which provider fail together.
        host.allocation_candidates = [
            c for c in host.allocation_candidates if c["allocations"] != lost["allocations"]
        ]
        if len(lost["allocations"]) > 2 and host.allocation_candidates:
            self._find_what_was_taken(lost, placement)
        ranking.sort(host)
        if not ranking.safe([host]) or self._give_way():
            return None
        candidate: Candidate = host.allocation_candidates[0]
        return candidate

    def won(self, server: str) -> None:
        ranking, host, alloc_req = self._ranking, self._host, self._alloc_req
        # The dict is now this server's selection, so a later server's claim gets a copy.
        host.allocation_candidates = [
            dict(c) if c is alloc_req else c for c in host.allocation_candidates
        ]
        ranking.queue[:] = dict.fromkeys(ranking.queue)
        ranking.take(server, host, alloc_req)

    def _find_what_was_taken(self, lost: Candidate, placement: Any) -> None:
        """A refusal does not say which of several devices is gone, and guesses are legion."""
        for uuid, allocation in lost["allocations"].items():
            try:
                usages = placement.get(f"/resource_providers/{uuid}/usages").json()["usages"]
            except (exceptions.ClientException, KeyError, ValueError):
                break  # Guess, then.
            for name in allocation["resources"].keys() & usages.keys():
                self._ranking.plan.note_usage(uuid, name, usages[name])
        self._ranking.drop_spent(self._host)

    def _give_way(self) -> bool:
        """If the next hosts have better candidates, queue this host again behind them."""
        ranking, queue = self._ranking, self._ranking.queue
        if not self._hosts_by_rank:
            return False
        ours = ranking.best(self._host)
        # Nova is iterating over the queue, and has reached this host's last place in it.
        place = following = len(queue) - queue[::-1].index(self._host)
        for index in range(following, len(queue)):
            theirs = ranking.best(queue[index])
            fails_more = queue[index].failed_builds > self._host.failed_builds
            if fails_more or (theirs and ours and theirs >= ours):
                break
            place = index + 1 if theirs else place
        if place > following:
            queue.insert(place, self._host)
        return place > following
