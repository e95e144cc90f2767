"""Placing imaginary servers, one at a time, until the scheduler would refuse one.

Each host is filled by itself, and hosts that are alike are filled once. But where a rule or a
server group may refuse a host for the state of the others, the servers go through the whole fleet.
A pool only counts, so its hosts are still filled one by one, in the order of their rank.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable
from typing import NamedTuple

from accel_sched.commands.shared.trial import Trial
from accel_sched.engine.blockers import Verdict
from accel_sched.model.candidates import amounts_in
from accel_sched.model.hosts import Host
from accel_sched.model.options import Option
from accel_sched.model.rule import FleetRule, PoolRule

# Only a flavor that asks for next to nothing gets this far.
MAX_ON_A_HOST = 1000


class Filled(NamedTuple):
    """One host, once all the servers that fit have been placed."""

    # Each server has what it takes outside the host's own tree, such as shared storage.
    servers: list[dict[tuple[str, str], int]]
    # This says what stops the next server.
    verdict: Verdict


def fill(trial: Trial) -> dict[str, Filled]:
    """Return the outcome on each host that placement offers. The trial is used up."""
    trial.cycle.screening.rank()
    rules, group = trial.cycle.ranking.rules, trial.cycle.request.server_group
    others = (rule for rule in rules if not isinstance(rule, PoolRule))
    if group.exists or any(isinstance(rule, FleetRule) and rule.may_refuse for rule in others):
        return _fill_fleet(trial)
    return _within_shared_storage(trial, _fill_each_host(trial))


def _fill_fleet(trial: Trial) -> dict[str, Filled]:
    servers = collections.defaultdict(list)
    while option := _next_option(trial):
        servers[option.host.uuid].append(_shared(trial, option))
        _boot(trial, option)
        if len(servers[option.host.uuid]) == MAX_ON_A_HOST:
            trial.cycle.screening.rejected.add(option.host.uuid)
    return {host: _outcome(trial, host, servers[host]) for host in trial.cycle.offers.by_host}


def _fill_each_host(trial: Trial) -> dict[str, Filled]:
    cycle, fleet, filled = trial.cycle, trial.cycle.fleet, {}
    by_likeness: dict[Hashable, Filled] = {}
    hosts = sorted(cycle.offers.by_host)
    if cycle.fleet.pools:
        hosts.sort(key=lambda host: cycle.ranking.standing(host).costs or ())
    for host in hosts:
        cycle.offers.focus_on(host)
        cycle.screening.next_server()
        key = _likeness(trial, host)
        # Every host meets the site's filters for its first server, since they may go by anything.
        trial.request.filters_by_hardware = key not in by_likeness
        if not (first := _next_option(trial)):
            filled[host] = _outcome(trial, host, [])
        elif key not in by_likeness:
            by_likeness[key] = own = _fill_host(trial, first)
            # Shared storage is given back, and counted at the end for all hosts together.
            for (provider, name), amount in (
                item for taken in own.servers for item in taken.items()
            ):
                fleet.set_used(provider, {name: fleet.used(provider, name) - amount})
            filled[host] = own
        else:
            filled[host] = _within_pools(trial, first.host, by_likeness[key])
    fleet.read()
    return filled


def _likeness(trial: Trial, host: str) -> Hashable:
    """Return a value that is equal for hosts that would take the same servers."""
    cycle = trial.cycle
    if host in cycle.screening.rejected:  # Nova may not know it at all.
        return host
    bases = (base for offer in cycle.offers.by_host[host] for base in offer.bases)
    providers = {provider for base in bases for provider in base["allocations"]}
    shared = frozenset(provider for provider in providers if cycle.fleet.root(provider) != host)
    return cycle.ranking.kinds.likeness(host) or host, trial.request.likeness(host), shared


def _fill_host(trial: Trial, first: Option) -> Filled:
    servers: list[dict[tuple[str, str], int]] = []
    option: Option | None = first
    while option and len(servers) < MAX_ON_A_HOST:
        servers.append(_shared(trial, option))
        _boot(trial, option)
        option = _next_option(trial)
    return _outcome(trial, first.host.uuid, servers)


def _within_pools(trial: Trial, host: Host, like: Filled) -> Filled:
    """Count as many servers as a host like this one took, for as long as its pools allow them."""
    if books := trial.cycle.bookkeeper:
        for count in range(len(like.servers)):
            if refusal := books.refusal_of_next(host):
                return Filled(like.servers[:count], Verdict(count, refusal=refusal))
            books.take(host)
    return like


def _next_option(trial: Trial) -> Option | None:
    return next(iter(trial.cycle.place().ranking), None)


def _boot(trial: Trial, option: Option) -> None:
    trial.take(option)
    if not trial.cycle.request.server_group.exists:  # A group's servers keep to one rack.
        trial.cycle.ranking.end_batch()


def _outcome(trial: Trial, host: str, servers: list[dict[tuple[str, str], int]]) -> Filled:
    return Filled(servers, Verdict.on(trial.cycle, host, len(servers)))


def _shared(trial: Trial, option: Option) -> dict[tuple[str, str], int]:
    return {
        (provider, name): amount
        for provider, name, amount in amounts_in(option.candidate)
        if trial.cycle.fleet.root(provider) != option.host.uuid
    }


def _within_shared_storage(trial: Trial, filled: dict[str, Filled]) -> dict[str, Filled]:
    taken: collections.Counter[tuple[str, str]] = collections.Counter()
    free = trial.cycle.fleet.free
    for host, found in filled.items():
        for count, amounts in enumerate(found.servers):
            if any(taken[key] + amount > free(*key) for key, amount in amounts.items()):
                filled[host] = Filled(found.servers[:count], Verdict(count, is_spent=True))
                break
            taken.update(amounts)
    return filled
