"""Whether the host that our weighers prefer would win."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import nova.conf

from accel_sched.clients.compute import Aggregate
from accel_sched.commands.doctor import loading
from accel_sched.commands.shared.findings import ERROR, OK, WARNING, Finding
from accel_sched.engine.facts import OPTIONS, for_host, is_finite_number
from accel_sched.engine.fleet import Fleet
from accel_sched.errors import BadInput
from accel_sched.fpga.rules import BLANK_LEAD
from accel_sched.model.rule import Tier
from accel_sched.nova import competition
from accel_sched.nova.extension import Extension
from accel_sched.nova.weighers import FunctionWeigher, PackingWeigher, ScarcityWeigher

CONF = nova.conf.CONF

_FUNCTION, _SCARCITY, _PACKING = OPTIONS


class Hosts(NamedTuple):
    """Hosts that are in the same aggregates with multipliers."""

    aggregates: Sequence[Aggregate] = ()
    have_regions: bool = True


def group_hosts(
    by_node: Mapping[str, Sequence[Aggregate]], fleet: Fleet, uses_tracker: bool
) -> list[Hosts]:
    """If only Nova's PCI tracker has accelerators, any host may be one of theirs."""
    groups = {}
    are_hidden = uses_tracker and not fleet.accelerator_classes
    for host in fleet.hosts.values():
        aggregates = by_node.get(host.uuid, ())
        names = tuple(aggregate.name for aggregate in aggregates)
        for is_region in [False] if are_hidden else [bool(d.region) for d in host.accelerators]:
            groups[names, is_region] = Hosts(aggregates, is_region)
    return [groups[key] for key in sorted(groups)]


def plain_hosts(by_node: Mapping[str, Sequence[Aggregate]], fleet: Fleet) -> list[Hosts]:
    """Group the hosts without accelerators from which a negative multiplier drives servers away."""
    groups = {}
    for host in fleet.hosts.values():
        aggregates = by_node.get(host.uuid, ())
        texts = (text for aggregate in aggregates for text in aggregate.multipliers.values())
        if not host.accelerators and any(is_finite_number(t) and float(t) < 0 for t in texts):
            groups[tuple(aggregate.name for aggregate in aggregates)] = Hosts(aggregates, False)
    return list(groups.values())


def aggregate_values(fleet: Sequence[Hosts]) -> Iterator[Finding]:
    aggregates = {found.name: found for hosts in fleet for found in hosts.aggregates}
    yield Finding(OK, f"Aggregates that set multipliers on accelerator hosts: {len(aggregates)}.")
    for name, aggregate in sorted(aggregates.items()):
        for key, text in sorted(aggregate.multipliers.items()):
            if not is_finite_number(text):
                cause = f"Aggregate {name} has {key}={text!r}, which is not a finite number."
                yield Finding(WARNING, cause, "Correct it, or unset it.")


class _Multipliers(NamedTuple):
    """The multipliers of the hosts that are in the same aggregates."""

    hosts: Hosts
    function: float
    scarcity: float
    packing: float
    # The most that each other weigher can set any two of the competing hosts apart, by its name.
    rivals: dict[str, float]
    # These aggregates give those hosts multipliers of their own.
    rivals_in: Sequence[str]

    @property
    def worth(self) -> float:
        return sum(self.rivals.values())


def multipliers(fleet: Sequence[Hosts], plain: Sequence[Hosts]) -> Iterator[Finding]:
    try:
        classes = loading.weigher_classes()
    except BadInput:  # The weighers check has said why.
        return
    weighers = [_made(weigher) for weigher in classes if not issubclass(weigher, Extension)]
    everywhere = _multipliers(fleet, weighers, classes)
    beside_plain = _multipliers(fleet, weighers, classes, plain)
    scarce = (f for f in beside_plain if 0 < f.scarcity * Tier.SCARCITY.lead <= f.worth)
    weak_scarcity = min(scarce, key=lambda found: found.scarcity, default=None)
    packed = (f for f in everywhere if 0 < abs(f.packing) * Tier.PACKING.lead <= f.worth)
    weak_packing = min(packed, key=lambda found: abs(found.packing), default=None)
    scarcity = math.ceil(2 * weak_scarcity.worth / Tier.SCARCITY.lead) if weak_scarcity else 0
    packing = 2 * weak_packing.worth / Tier.PACKING.lead if weak_packing else 0
    # Only hosts with regions compete for a server that asks for a function.
    competing = _multipliers([hosts for hosts in fleet if hosts.have_regions], weighers, classes)
    if competing and FunctionWeigher in classes:
        # Leave room for the other two to be raised as advised below.
        yield _function_multiplier(competing, scarcity + packing)
    if weak_scarcity:
        yield Finding(
            WARNING,
            f"{_both(_SCARCITY, weak_scarcity.scarcity, weak_scarcity)}. The best host leads by "
            f"only {weak_scarcity.scarcity * Tier.SCARCITY.lead:g}, so plain servers may fill "
            "accelerator hosts.",
            f"Set it to {scarcity:g}.",
        )
    if weak_packing:
        yield Finding(
            WARNING,
            f"{_both(_PACKING, weak_packing.packing, weak_packing)}. The best host leads by only "
            f"{abs(weak_packing.packing) * Tier.PACKING.lead:g}, so they may overrule it.",
            f"Set it to {math.copysign(packing, weak_packing.packing):g}.",
        )
    elif PackingWeigher in classes:
        least = min(everywhere, key=lambda found: abs(found.packing))
        yield Finding(OK, f"{_both(_PACKING, least.packing, least)}.")
    elif FunctionWeigher in classes and not competing:
        cause = "PackingWeigher is not loaded, so servers are spread over the accelerator hosts."
        yield Finding(WARNING, cause, "Put accel_sched.all_weighers in weight_classes.")


def host_subset() -> Iterator[Finding]:
    size = CONF.filter_scheduler.host_subset_size
    picked = "one of the hosts that the rules rank equally" if size > 1 else "the best host"
    yield Finding(OK, f"host_subset_size is {size}, so {picked} wins.")


def _function_multiplier(competing: Sequence[_Multipliers], room: float) -> Finding:
    """The warm host may be where ours is least, and the cold one where the others are most."""
    weakest = min(competing, key=lambda found: found.function)
    # A negative scarcity multiplier works against the rules before it.
    with_scarcity = (
        found._replace(rivals={**found.rivals, ScarcityWeigher.__name__: max(-found.scarcity, 0)})
        for found in competing
    )
    strongest = max(with_scarcity, key=lambda found: found.worth)
    ours, theirs = weakest.function, strongest.worth
    both = f"{describe_multiplier(_FUNCTION, ours, weakest.hosts)} and {_theirs(strongest)}"
    # Packing and scarcity take nothing from the best host, but up to all of it from the others.
    later = max(abs(found.packing) + max(found.scarcity, 0) for found in competing)
    fix = f"Set it above {max(theirs / Tier.LOSS.lead, (theirs + later + room) / BLANK_LEAD):g}."
    if ours * Tier.READINESS.lead <= theirs:
        return Finding(ERROR, f"{both}, so a warm host can lose to a cold one.", fix)
    if ours * BLANK_LEAD <= theirs:
        cause = f"{both}, so a blank region can lose to one that holds a function."
    elif ours * Tier.LOSS.lead <= theirs:
        cause = f"{both}, so a function in demand can be overwritten before one that is not."
    elif ours * BLANK_LEAD <= theirs + later:
        cause = (
            f"{both}. With {later:g} for packing and scarcity, a colder host can come before a "
            "warmer one among a server's alternates."
        )
    else:
        return Finding(OK, f"{both}.")
    return Finding(WARNING, cause, fix)


def _multipliers(
    fleet: Sequence[Hosts],
    weighers: Sequence[Any],
    classes: Sequence[type],
    beside: Sequence[Hosts] = (),
) -> list[_Multipliers]:
    """Hosts of different aggregates compete, so sum the other weighers as the engine does.

    The hosts ``beside`` the fleet compete too, and get no entry of their own.
    """
    if not fleet:
        return []
    competing = [*fleet, *beside]
    rivals = competition.ranges(weighers, [competition.host_in(h.aggregates) for h in competing])
    for weigher in weighers:
        if rivals.get(type(weigher).__name__) == math.inf:
            raise BadInput(_why_unbounded(weigher, competing))
    aggregates = (aggregate for hosts in competing for aggregate in hosts.aggregates)
    names = sorted({each.name for each in aggregates if each.multipliers.keys() - {_FUNCTION}})
    return [
        _Multipliers(
            hosts,
            _own_multiplier(_FUNCTION, hosts.aggregates),
            _own_multiplier(_SCARCITY, hosts.aggregates) * (ScarcityWeigher in classes),
            _own_multiplier(_PACKING, hosts.aggregates) * (PackingWeigher in classes),
            rivals,
            names,
        )
        for hosts in fleet
    ]


def _own_multiplier(option: str, aggregates: Sequence[Aggregate]) -> float:
    return for_host(option, CONF.accel_sched[option], (own.metadata for own in aggregates))[0]


def _made(weigher: type) -> Any:
    try:
        return weigher()
    except Exception as failure:  # A site's own weigher can raise anything.
        raise BadInput(f"{weigher.__name__} gives no multiplier: {failure}") from None


def _why_unbounded(weigher: Any, fleet: Sequence[Hosts]) -> str:
    name = type(weigher).__name__
    for hosts in fleet:
        try:
            worth = abs(float(weigher.weight_multiplier(competition.host_in(hosts.aggregates))))
        except Exception as failure:  # A site's own weigher can raise anything.
            return f"{name} gives no multiplier: {failure}"
        if not math.isfinite(worth):
            where = _in_aggregates([aggregate.name for aggregate in hosts.aggregates])
            return f"{name}'s multiplier is {worth}{where}, which wrecks the order."
    return f"{name} sets its own scale, so nothing limits how far it can overrule our weighers."


def _both(option: str, value: float, found: _Multipliers) -> str:
    return f"{describe_multiplier(option, value, found.hosts)} and {_theirs(found)}"


def describe_multiplier(option: str, value: float, hosts: Hosts) -> str:
    names = [found.name for found in hosts.aggregates if option in found.metadata]
    return f"{option} is {value:g}{_in_aggregates(names)}"


def _theirs(found: _Multipliers) -> str:
    rivals = found.rivals
    most = max(rivals, key=rivals.__getitem__, default="")
    total = f"the other weighers are worth {found.worth:g}{_in_aggregates(found.rivals_in)}"
    return f"{total} ({most}: {rivals[most]:g})" if rivals.get(most, 0) > 1 else total


def _in_aggregates(names: Sequence[str]) -> str:
    return f" in aggregate {' and '.join(names)}" if names else ""
