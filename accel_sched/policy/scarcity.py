"""Keeping servers away from rare accelerators that they do not use."""

import collections
import math
from collections.abc import Collection, Mapping, Sequence

from accel_sched.model.providers import Fleet


def commonness(fleet: Fleet, hosts: Collection[str], asked: Collection[str]) -> dict[str, float]:
    """For each host with spare accelerators: nearer 0 the rarer they are. Any other has 1.

    Each class of free accelerator counts with the share of hosts that have one.
    """
    unasked = fleet.accelerator_classes.difference(asked)
    if not unasked:
        return {}
    spares: dict[str, set[str]] = {}
    for host in fleet.accelerators.keys() & hosts:
        names = spares[host] = set()
        for uuid, name in fleet.accelerators[host]:
            if name in unasked and name not in names and fleet.free(uuid, name):
                names.add(name)
    owners = collections.Counter(name for names in spares.values() for name in names)
    return {
        host: math.prod(owners[name] / len(hosts) for name in sorted(names))
        for host, names in spares.items()
    }


def weights(by_host: Mapping[str, float], hosts: Sequence[str]) -> list[float]:
    """The commonest weighs 0, so a host's own multiplier scales only what it loses."""
    found = [by_host.get(host, 1.0) for host in hosts]
    most = max(found, default=0.0)
    return [one - most for one in found]
