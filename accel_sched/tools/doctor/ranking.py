"""Whether the host that our weighers prefer would win."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import nova.conf
from nova.scheduler import host_manager

from accel_sched.clients.compute import Aggregate
from accel_sched.errors import BadInput
from accel_sched.nova.extension import Extension
from accel_sched.nova.weighers import FunctionWeigher, ScarcityWeigher
from accel_sched.policy.multipliers import for_host
from accel_sched.policy.weights import CLEAR_STEP, WARM_STEP
from accel_sched.tools.doctor import loading
from accel_sched.tools.doctor.aggregates import Hosts
from accel_sched.tools.findings import ERROR, OK, WARNING, Finding

CONF = nova.conf.CONF

_FUNCTION, _SCARCITY = "function_weight_multiplier", "scarcity_weight_multiplier"
# Ours give way to these on purpose.
_MEANT_TO_WIN = {
    "BuildFailureWeigher",
    "CrossCellWeigher",
    "ServerGroupSoftAffinityWeigher",
    "ServerGroupSoftAntiAffinityWeigher",
}


class _Multipliers(NamedTuple):
    """Those of the hosts that are in the same aggregates."""

    hosts: Hosts
    function: float
    scarcity: float
    # The most that each other weigher can set two hosts apart, by its name.
    rivals: dict[str, float]

    @property
    def worth(self) -> float:
        return sum(self.rivals.values())


def multipliers(fleet: Sequence[Hosts]) -> Iterator[Finding]:
    try:
        classes = loading.weigher_classes()
    except BadInput:  # The weighers check has said why.
        return
    everywhere = [_multipliers(hosts, classes) for hosts in fleet]
    too_low = [found for found in everywhere if 0 < found.scarcity <= found.worth]
    worst = max(too_low, key=lambda found: found.worth, default=None)
    if FunctionWeigher in classes:
        # Only hosts with regions compete for a server that asks for a function.
        competing = [found for found in everywhere if found.hosts.have_regions] or everywhere
        # Leave room for scarcity to be raised as advised below.
        yield _function_multiplier(competing, 2 * worst.worth if worst else 0)
    if worst:
        yield Finding(
            WARNING,
            f"{_ours(_SCARCITY, worst.scarcity, worst.hosts)} and {_theirs(worst)}, so plain "
            "servers may fill accelerator hosts.",
            f"Set it to {2 * worst.worth:g}.",
        )


def host_subset() -> Iterator[Finding]:
    size = CONF.filter_scheduler.host_subset_size
    if size > 1:
        yield Finding(
            ERROR,
            f"host_subset_size is {size}, so Nova picks at random among the best {size} hosts, "
            "warm or not.",
            "Set [filter_scheduler] host_subset_size = 1",
        )
    else:
        yield Finding(OK, "host_subset_size is 1, so the best host wins.")


def _function_multiplier(competing: Sequence[_Multipliers], room: float) -> Finding:
    """The warm host may be where ours is least, and the cold one where the others are most."""
    weakest = min(competing, key=lambda found: found.function)
    with_scarcity = (
        found._replace(rivals={**found.rivals, ScarcityWeigher.__name__: abs(found.scarcity)})
        for found in competing
    )
    strongest = max(with_scarcity, key=lambda found: found.worth)
    ours, theirs = weakest.function, strongest.worth
    both = f"{_ours(_FUNCTION, ours, weakest.hosts)} and {_theirs(strongest)}"
    fix = f"Set it above {(theirs + room) / CLEAR_STEP:g}."
    if ours * CLEAR_STEP > theirs:
        return Finding(OK, f"{both}.")
    if ours * WARM_STEP > theirs:
        cause = f"{both}, so a blank region can lose to one that holds a function."
        return Finding(WARNING, cause, fix)
    return Finding(ERROR, f"{both}, so a warm host can lose to a cold one.", fix)


def _multipliers(hosts: Hosts, classes: Sequence[type]) -> _Multipliers:
    state = host_manager.HostState("host", "node", None)
    state.aggregates = list(hosts.aggregates)
    rivals = {
        one.__name__: _worth(one, state)
        for one in classes
        if not issubclass(one, Extension) and one.__name__ not in _MEANT_TO_WIN
    }
    scarcity = _own_multiplier(_SCARCITY, hosts.aggregates) if ScarcityWeigher in classes else 0
    return _Multipliers(hosts, _own_multiplier(_FUNCTION, hosts.aggregates), scarcity, rivals)


def _own_multiplier(option: str, aggregates: Sequence[Aggregate]) -> float:
    return for_host(option, CONF.accel_sched[option], (one.metadata for one in aggregates))[0]


def _worth(weigher: type, host_state: Any) -> float:
    """The most that it can set two hosts apart, since Nova scales its weights to 0..1."""
    try:
        worth = abs(float(weigher().weight_multiplier(host_state)))
    except Exception as failure:  # A site's own weigher can raise anything.
        raise BadInput(f"{weigher.__name__} gives no multiplier: {failure}") from None
    if not math.isfinite(worth):
        where = _in_aggregates([aggregate.name for aggregate in host_state.aggregates])
        raise BadInput(
            f"{weigher.__name__}'s multiplier is {worth}{where}, which wrecks the order."
        )
    return worth


def _ours(option: str, value: float, hosts: Hosts) -> str:
    names = [found.name for found in hosts.aggregates if option in found.metadata]
    return f"{option} is {value:g}{_in_aggregates(names)}"


def _theirs(found: _Multipliers) -> str:
    rivals = found.rivals
    most = max(rivals, key=rivals.__getitem__, default="")
    names = [one.name for one in found.hosts.aggregates if one.multipliers.keys() - {_FUNCTION}]
    total = f"the other weighers are worth {found.worth:g}{_in_aggregates(names)}"
    return f"{total} ({most}: {rivals[most]:g})" if rivals.get(most, 0) > 1 else total


def _in_aggregates(names: Sequence[str]) -> str:
    return f" in aggregate {' and '.join(names)}" if names else ""
