"""What a record says beyond its Decision, read from the cycle of a request that has ended."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence

from accel_sched.engine.cycle import Cycle
from accel_sched.model.decision import COMPUTE_FILTER, Decision
from accel_sched.model.hosts import Host
from accel_sched.model.locations import Topology, domain_at
from accel_sched.model.request import GroupRequest
from accel_sched.records.record import Accelerators, Place, Span, WholeHosts


def accelerators(cycle: Cycle) -> tuple[Accelerators, ...]:
    """Only a host shows whether a class that the site has named is a GPU, a NIC or a licence.

    A refused request may see no host, so it leaves such a class unconfirmed.
    """
    known = cycle.fleet.vocabulary.classes
    amounts = collections.defaultdict(list)
    confirmed = set()
    for group in cycle.request.accelerators.groups:
        function = group.function.label if group.function else None
        for classes, amount, is_shown in _amounts(cycle, group):
            is_region = not known.fpgas.isdisjoint(classes)
            amounts[classes, is_region, function if is_region else None].append(amount)
            if is_shown or any(map(known.is_known_accelerator, classes)):
                confirmed.add(classes)
    return tuple(
        Accelerators(classes, sum(some), len(some), is_region, function, classes in confirmed)
        for (classes, is_region, function), some in amounts.items()
    )


def _amounts(cycle: Cycle, asked: GroupRequest) -> Iterator[tuple[tuple[str, ...], int, bool]]:
    """Yield what may be accelerators, with the amount and whether a host showed that they are."""
    fleet, shown = cycle.fleet, cycle.ranking.context.group(asked.suffix)
    if asked.tracked:
        served = fleet.tracker.serving.get(asked.tracked, set())
        is_seen = bool(served & (fleet.accelerator_classes | fleet.companion_classes))
        # The hosts show only the models that are free, so an alias's own list is the fuller.
        classes = shown.classes if shown and len(asked.classes) == 1 else asked.classes
        if shown or not is_seen:
            yield tuple(sorted(classes)), 1, is_seen
        return
    for name, amount in asked.amounts:
        is_shown = shown is not None and name in shown.classes
        if is_shown or not (cycle.offers.by_host or name in fleet.companion_classes):
            yield (name,), amount, is_shown


def whole_hosts(cycle: Cycle, asked: Iterable[Accelerators]) -> tuple[WholeHosts, ...]:
    """Count among the hosts that placement offered, which may be fewer than the fleet has.

    There is no figure where the request saw too little to compare with others. A request for a
    region may ask only about warm ones, a move may name its host, and the cycle of a batch that
    failed still counts the servers that were placed first.
    """
    if cycle.request.is_move or 0 < len(cycle.ranking.placed) < len(cycle.request.servers):
        return ()
    classes = {name for kind in asked if not kind.is_region for name in kind.resource_classes}
    down = cycle.screening.removed_by.get(COMPUTE_FILTER, ())
    hosts = [host for host in cycle.fleet.hosts.values() if host.uuid not in down]
    return tuple(
        WholeHosts(name, sum(_is_whole(host, name) for host in hosts))
        for name in sorted(classes & cycle.fleet.accelerator_classes)
    )


def location(topology: Topology, made: Decision) -> tuple[Place, ...]:
    if not (topology and made.choice):
        return ()
    return tuple(map(Place, topology.keys, topology.locate(made.choice.host)))


def spans(topology: Topology, decisions: Sequence[Decision]) -> tuple[Span, ...]:
    """Each record of a batch has these, so a reader need not gather the batch's records."""
    locations = {topology.locate(made.choice.host) for made in decisions if made.choice}
    if not (topology and locations):
        return ()
    levels = (
        {domain_at(where, level) for where in locations} for level in range(len(topology.keys))
    )
    return tuple(
        Span(key, None if None in domains else len(domains))
        for key, domains in zip(topology.keys, levels)
    )


def _is_whole(host: Host, resource_class: str) -> bool:
    devices = [device for device in host.accelerators if device.resource_class == resource_class]
    return (
        bool(devices) and not host.has_unknown_total and all(device.is_whole for device in devices)
    )
