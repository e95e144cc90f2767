"""Placing imaginary servers on each host, one at a time, until the scheduler would refuse one.

Every host goes through Nova's filters for its first server. Hosts that are alike from there on
are filled once.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable
from typing import NamedTuple

from accel_sched.commands.shared.trial import Trial
from accel_sched.fleet.candidates import amounts_in
from accel_sched.rules.base import Option
from accel_sched.schedule import choice, likeness
from accel_sched.schedule.decision import Decision

# Only a flavor that asks for next to nothing gets this far.
MAX_ON_A_HOST = 1000


class Filled(NamedTuple):
    # Each server that fits has what it takes outside the host's own tree, such as shared storage.
    servers: list[dict[tuple[str, str], int]]
    # This refuses the next server. It is None where counting stopped.
    refusal: Decision | None
    lacks_shared_storage: bool = False


def fill(trial: Trial) -> dict[str, Filled]:
    """Return the outcome on each host that placement offers. The trial is used up."""
    state = trial.state
    offers, summaries = state.offers, dict(state.fleet.summaries)
    by_likeness: dict[Hashable, Filled] = {}
    filled = {}
    state.has_changed = True  # So the room on a host's disk is part of its likeness.
    for host in sorted(offers):
        # With one host on offer, the rules that compare hosts have next to nothing to do.
        state.offers = {host: offers[host]}
        state.forget([host])
        if first := _next_option(trial, host):
            key = (
                likeness.of_host(state, host),
                trial.request.likeness(host),
                *_shared(trial, first),
            )
            if key not in by_likeness:
                by_likeness[key] = _fill_host(trial, host, first)
            filled[host] = by_likeness[key]
        else:
            filled[host] = Filled([], _refusal(trial))
        state.forget([host])
        # Shared storage is given back, and counted at the end for all hosts together.
        shared = {provider for server in filled[host].servers for provider, _ in server}
        state.fleet.summaries.update({provider: summaries[provider] for provider in shared})
    return _within_shared_storage(trial, filled)


def _fill_host(trial: Trial, host: str, first: Option) -> Filled:
    servers = []
    option: Option | None = first
    while option:
        servers.append(_shared(trial, option))
        if len(servers) == MAX_ON_A_HOST:
            return Filled(servers, None)
        trial.take(option)
        trial.state.placed.clear()  # Each is a boot of its own, and not one of a batch.
        option = _next_option(trial, host)
    return Filled(servers, _refusal(trial))


def _next_option(trial: Trial, host: str) -> Option | None:
    trial.screen()
    best = trial.state.passed.get(host)
    return best.option if best else None


def _refusal(trial: Trial) -> Decision:
    state = trial.state
    state.nova_order = {}
    made = choice.choose(state)
    for removed in state.removed_by.values():
        removed.clear()
    return made


def _shared(trial: Trial, option: Option) -> dict[tuple[str, str], int]:
    return {
        (provider, name): amount
        for provider, name, amount in amounts_in(option.candidate)
        if trial.state.fleet.root(provider) != option.host.uuid
    }


def _within_shared_storage(trial: Trial, filled: dict[str, Filled]) -> dict[str, Filled]:
    taken: collections.Counter[tuple[str, str]] = collections.Counter()
    free = trial.state.fleet.free
    for host, found in filled.items():
        for count, amounts in enumerate(found.servers):
            if any(taken[key] + amount > free(*key) for key, amount in amounts.items()):
                filled[host] = found._replace(
                    servers=found.servers[:count], lacks_shared_storage=True
                )
                break
            taken.update(amounts)
    return filled
