"""Keeping servers away from rare accelerators that they do not use."""

import collections
import math
from collections.abc import Collection, Mapping, Sequence

from accel_sched.model.providers import Fleet


def commonness(fleet: Fleet, hosts: Collection[str], asked: Collection[str]) -> dict[str, float]:
    """By host: 1 if it has nothing that others lack, and nearer 0 the rarer its spares.

    Each class of free accelerator counts with the share of hosts that have one.
    """
    classes = {name for summary in fleet.summaries.values() for name in summary["resources"]}
    unasked = set(filter(fleet.vocabulary.is_accelerator, classes)).difference(asked)
    if not unasked:
        return dict.fromkeys(hosts, 1.0)
    spares: dict[str, set[str]] = {host: set() for host in hosts}
    for summary in fleet.summaries.values():
        for name, resource in summary["resources"].items():
            if name in unasked and resource["used"] < resource["capacity"]:
                spares.get(summary["root_provider_uuid"], set()).add(name)
    owners = collections.Counter(name for names in spares.values() for name in names)
    return {
        host: math.prod(owners[name] / len(hosts) for name in sorted(names))
        for host, names in spares.items()
    }


def weights(by_host: Mapping[str, float], hosts: Sequence[str]) -> list[float]:
    """The commonest weighs 0, so a host's own multiplier scales only what it loses."""
    most = max((by_host[host] for host in hosts), default=0.0)
    return [by_host[host] - most for host in hosts]
