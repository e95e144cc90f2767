"""Whether topology_keys, the aggregates and the weighers together keep a batch in one rack."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator, Sequence

import nova.conf

from accel_sched import conf
from accel_sched.commands.check.racks import unknown_keys
from accel_sched.commands.doctor import loading, ranking
from accel_sched.commands.shared.aggregates import Aggregates
from accel_sched.commands.shared.findings import ERROR, OK, WARNING, Finding
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.engine.facts import OPTIONS, for_host
from accel_sched.engine.fleet import Fleet
from accel_sched.errors import BadInput
from accel_sched.hostlist import natural_order
from accel_sched.model.locations import Topology
from accel_sched.nova.weighers import PackingWeigher
from accel_sched.text import nearest

CONF = nova.conf.CONF

_PACKING = OPTIONS[-1]
# A finding names this many hosts, racks or flavors.
_EXAMPLES = 3


def in_flavors(flavors: Sequence[Flavor]) -> Iterator[Finding]:
    vocabulary = conf.vocabulary(CONF.accel_sched)
    naming = collections.defaultdict(list)
    for flavor in flavors:
        for key in unknown_keys(flavor.specs, vocabulary):
            naming[key].append(flavor.name)
    for key, names in sorted(naming.items()):
        cause = f"topology_keys lacks {key}, so flavors with others:together:{key} are refused"
        yield Finding(ERROR, f"{cause}: {_some(names)}.", "Add it, or correct the flavors.")


def in_aggregates(
    aggregates: Aggregates, fleet: Fleet, hosts: Sequence[ranking.Hosts]
) -> Iterator[Finding]:
    keys = CONF.accel_sched.topology_keys
    topology = aggregates.topology(keys)
    by_length = collections.Counter(map(len, topology.sizes))
    counts = [by_length[len(keys) - level] for level in range(len(keys))]
    found = [_unset(key, aggregates) for key, count in zip(keys, counts) if not count]
    if topology:
        found += _left_out(topology, aggregates, fleet)
        found += [*_ambiguous(topology), *_not_nested(topology), *_unweighed(hosts)]
        each = ", ".join(f"{key} {count}" for key, count in zip(keys, counts))
        yield Finding(OK, f"Domains in aggregates: {each}.")
    yield from found


def _unset(key: str, aggregates: Aggregates) -> Finding:
    """Metadata is matched exactly, although a flavor may name the key in any case."""
    in_use = {name for aggregate in aggregates.listed for name in aggregate.metadata}
    others = {name.lower(): name for name in in_use - set(CONF.accel_sched.topology_keys)}
    fix = f"Put the hosts in aggregates with the property {key}=NAME."
    for close in nearest(key.lower(), others, 1):
        fix = f"Aggregates have {others[close]!r}; spell it the same in both places."
    return Finding(WARNING, f"No aggregate gives a host the key {key!r} of topology_keys.", fix)


def _left_out(topology: Topology, aggregates: Aggregates, fleet: Fleet) -> Iterator[Finding]:
    """Placement does not show the PCI tracker's devices, so there any host may have some."""
    with_devices = [host.uuid for host in fleet.hosts.values() if host.accelerators]
    names = {aggregates.hosts.get(node, node) for node in with_devices or fleet.hosts}
    for key in topology.keys:
        placed = {host for host, own in topology.values if own == key}
        if not (placed and (missing := names - placed)):
            continue
        if with_devices:
            cause = f"Accelerator hosts with no {key}: {_some(missing)}."
            loss = f"A batch goes there last, and not at all if its {key} is required."
            yield Finding(WARNING, f"{cause} {loss}", f"Add each to the aggregate of its {key}.")
        else:
            cause = f"Hosts with no {key}: {_some(missing)}."
            yield Finding(OK, cause, "That matters only if they have accelerators.")


def _ambiguous(topology: Topology) -> Iterator[Finding]:
    for key in topology.keys:
        if hosts := [
            f"{host} ({' and '.join(map(repr, sorted(values)))})"
            for (host, own), values in topology.values.items()
            if own == key and len(values) > 1
        ]:
            cause = f"Hosts with several values of {key}, where the first counts: {_some(hosts)}."
            yield Finding(WARNING, cause, "Take each out of the other aggregates.")


def _not_nested(topology: Topology) -> Iterator[Finding]:
    for level, (key, wider) in enumerate(zip(topology.keys, topology.keys[1:])):
        parents = collections.defaultdict(set)
        for domain in topology.sizes:
            if len(domain) == len(topology.keys) - level:
                parents[domain[0]].add(domain[1])
        if split := [repr(value) for value, found in parents.items() if len(found) > 1]:
            yield Finding(
                WARNING,
                f"Values of {key} whose hosts are not all in one {wider}: {_some(split)}. Each "
                f"part counts as a {key} of its own.",
                f"Unless that is meant, correct the aggregates, or put {wider} first in "
                "topology_keys if it is the narrower.",
            )


def _unweighed(hosts: Sequence[ranking.Hosts]) -> Iterator[Finding]:
    loss = "so only a required others:together key keeps a batch together."
    try:
        is_loaded = PackingWeigher in loading.weigher_classes()
    except BadInput:  # The weighers check has said why.
        return
    if not is_loaded:
        fix = "Put accel_sched.all_weighers in weight_classes."
        yield Finding(WARNING, f"PackingWeigher is not loaded, {loss}", fix)
        return
    for some in hosts:
        metadata = (aggregate.metadata for aggregate in some.aggregates)
        if not for_host(_PACKING, CONF.accel_sched[_PACKING], metadata)[0]:
            cause = f"{ranking.describe_multiplier(_PACKING, 0, some)}, {loss}"
            yield Finding(WARNING, cause, "Unset it, or make it negative to spread within racks.")
            return


def _some(names: Collection[str]) -> str:
    shown = ", ".join(sorted(names, key=natural_order)[:_EXAMPLES])
    return f"{shown} and {len(names) - _EXAMPLES} more" if len(names) > _EXAMPLES else shown
