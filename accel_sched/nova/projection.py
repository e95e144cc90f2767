"""A host's PCI devices and NUMA nodes as they will be once further servers are built there.

Nova's own code seats each server and takes its devices, as nova-compute will.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nova import exception
from nova.virt import hardware

from accel_sched.engine.ports import Room

_WHOLE_CARD = "type-PF"


class Arrival(NamedTuple):
    """A server that is on its way to a host, with what it has yet to take there."""

    server: str
    # These are Nova's InstanceNUMATopology, or None, and its InstancePCIRequests.
    topology: Any
    pci_requests: Sequence[Any]
    # With PCI in placement, the server holds this many devices of each provider.
    providers: Mapping[str, int] | None = None
    # Its scheduler has answered, so it will not give its claim back.
    is_decided: bool = False


class Hardware(NamedTuple):
    """Nova's NUMATopology, PciDeviceStats and NUMATopologyLimits of one host."""

    topology: Any
    pci_stats: Any
    limits: Any = None

    @property
    def usage(self) -> object:
        """This is equal for two readings of a host that have the same free."""
        nodes = self.topology.cells if self.topology else ()
        pools = self.pci_stats.pools if self.pci_stats else ()
        return (
            [(node.memory_usage, node.cpu_usage, len(node.pinned_cpus)) for node in nodes],
            [(pool.get("address"), pool["count"]) for pool in pools if pool["count"]],
        )

    def with_server(self, arrival: Arrival) -> Hardware | None:
        """Return what is left once the server is built, or None if its build would fail."""
        pools = [dict(pool) for pool in self.pci_stats.pools]
        usable = copy.copy(self.pci_stats)
        usable.pools = [{**pool, "count": _usable(pool, arrival)} for pool in pools]
        offered, before = list(usable.pools), [pool["count"] for pool in usable.pools]
        requests, seated = list(arrival.pci_requests), None
        if arrival.topology and self.topology:
            seated = hardware.numa_fit_instance_to_host(
                self.topology,
                arrival.topology.obj_clone(),
                provider_mapping=None,
                limits=self.limits,
                pci_requests=requests,
                pci_stats=usable,
            )
            if not seated:
                return None
        try:
            usable.apply_requests(requests, None, seated.cells if seated else None)
        except exception.PciDeviceRequestFailed:
            return None
        # Nova drops a pool that it empties, and leaves the count in it as it was.
        kept = set(map(id, usable.pools))
        for pool, share, count in zip(pools, offered, before):
            if taken := count - (share["count"] if id(share) in kept else 0):
                pool["count"] -= taken
                _withdraw_relatives(pool, pools)
        usable.pools = pools
        topology = hardware.numa_usage_from_instance_numa(self.topology, seated)
        return Hardware(topology, usable, self.limits)


class Projection:
    """A host as nova-compute last reported it, and the servers that are on their way there."""

    def __init__(self, reported: Hardware, arrivals: Sequence[Arrival]) -> None:
        self._reported = reported
        # A server that would fail even on its own takes nothing from the others.
        self._arrivals = [arrival for arrival in arrivals if reported.with_server(arrival)]
        self.hardware, self._is_overfull = _build_in_turn(reported, self._arrivals)

    @functools.cached_property
    def undecided(self) -> frozenset[str]:
        return frozenset(arrival.server for arrival in self._arrivals if not arrival.is_decided)

    def room_for(self, server: Arrival) -> Room:
        # While too many servers claim the host, it is unknown which will stay and what they leave.
        if (self._is_overfull and self.undecided) or not self.hardware.with_server(server):
            return Room.NONE
        _, displaces = _build_in_turn(self._reported, [server, *self._arrivals])
        return Room.IF_BUILT_LAST if displaces else Room.SURE


def _build_in_turn(host: Hardware, arrivals: Sequence[Arrival]) -> tuple[Hardware, bool]:
    """Return what is left, and whether any build would fail."""
    any_fails = False
    for arrival in arrivals:
        left = host.with_server(arrival)
        host, any_fails = left or host, any_fails or not left
    return host, any_fails


def _withdraw_relatives(used: Mapping[str, Any], pools: Sequence[dict[str, Any]]) -> None:
    """A card goes to a server whole or as virtual functions, whose pool has the card's address."""
    for pool in pools:
        is_same_card = used.get("address") and pool.get("address") == used["address"]
        if is_same_card and (pool["dev_type"] == _WHOLE_CARD) != (used["dev_type"] == _WHOLE_CARD):
            pool["count"] = 0


def _usable(pool: Mapping[str, Any], arrival: Arrival) -> int:
    """Placement has no pools of SR-IOV ports, so any server may take from those."""
    free: int = pool["count"]
    if arrival.providers is None or not pool.get("rp_uuid"):
        return free
    return min(free, arrival.providers.get(pool["rp_uuid"], 0))
