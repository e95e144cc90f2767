"""Deciding without Nova: what our filter and weighers alone would do. It claims nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import os_traits

from accel_sched.engine import decision, describing
from accel_sched.engine.decision import Choice, Decision
from accel_sched.engine.hosts import Host, PlainHost
from accel_sched.engine.ranking import Ranking
from accel_sched.model.providers import Candidate, Reply, by_host


def offer(ranking: Ranking, reply: Reply, name_of: Callable[[str], str] = str) -> None:
    """Give the ranking the hosts of a reply. Ties will go by name."""

    def devices(candidate: Candidate) -> list[str]:
        return [name_of(u) for _, uuids in sorted(candidate["mappings"].items()) for u in uuids]

    candidates = by_host(reply)
    for uuid in sorted(candidates, key=name_of):
        if os_traits.MISC_SHARES_VIA_AGGREGATE not in reply.summaries[uuid]["traits"]:
            by_name = sorted(candidates[uuid], key=devices)
            ranking.offer(PlainHost(uuid, name_of(uuid), []), by_name)


def best_first(
    ranking: Ranking,
    hosts: Sequence[Host],
    other_weights: Callable[[Host], float] = lambda _: 0.0,
    favoured: Sequence[bool] | None = None,
) -> list[tuple[Host, float]]:
    """The hosts with their weights, in the order in which Nova would try them."""
    ours = ranking.total_weights(hosts, favoured)
    weighed = [(host, weight + other_weights(host)) for host, weight in zip(hosts, ours)]
    return sorted(weighed, key=lambda pair: -pair[1])


def decide(ranking: Ranking, servers: int) -> Iterator[Decision]:
    """One for each server, up to the first that has no host. Every candidate is a runner-up."""
    problems = ranking.plan.problems()
    malformed = bool(problems and ranking.plan.groups)
    for number in range(1, servers + 1):
        ranked = {host: ranking.in_order(host) for host in ranking.hosts.values()}
        safe = [
            host
            for host, listed in ranked.items()
            if listed and not (malformed or ranking.plan.verdict(listed[0].candidate).unsafe)
        ]
        weights = dict(best_first(ranking, safe))
        choices: list[Choice] = [
            describing.choice(ranking, host, one.candidate, weights.get(host))
            for host in {**weights, **ranked}
            for one in ranked[host]
        ]
        if not safe:
            cause = decision.UNSAFE if choices else decision.TOO_FEW
            cause = decision.MALFORMED if malformed else cause
            yield describing.decision(ranking, str(number), None, choices, problems, cause)
            return
        yield describing.decision(ranking, str(number), choices[0], choices[1:], problems)
        winner = next(iter(weights))
        ranking.take(winner, ranked[winner][0].candidate)
