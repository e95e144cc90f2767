"""A server's devices share as few NUMA nodes as they can, and the nodes of its own CPUs.

For a server whose CPUs float, this only picks devices within a host, and packing weighs the nodes
between hosts. Otherwise two GPUs would break a whole host rather than sit on two nodes, and more
large servers would be refused than under Nova's own PCI weigher.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.models import Model
from accel_sched.rules.base import NO_COST, PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class FewNodes(Rule):
    weigher = PACKING

    def applies(self, state: RequestState) -> bool:
        devices = sum(request.devices for request in state.pci_requests)
        return bool(state.groups) and devices + bool(state.shape.cells) > 1

    def score(self, state: RequestState, option: Option) -> Score:
        devices = [*(share.device for share in option.shares), *option.companions]
        devices = [device for device in devices if device.node is not None]
        if not devices:
            return NO_COST
        nodes = {device.node for device in devices}
        reason = f"across {len(nodes)} NUMA nodes" if len(nodes) > 1 else "on one NUMA node"
        if seats := {node.id for node in option.build.seating}:
            if nodes - seats:
                reason = "some of its devices are on another NUMA node than its CPUs"
            return Score(len(nodes) - 1 + len(nodes - seats), reason)
        if state.asks_tracker:  # The host has no other devices to offer.
            return Score(0, reason)
        return Score(len(nodes) - max(_fewest_nodes(state, option.host, devices)), reason)


def _fewest_nodes(state: RequestState, host: Host, devices: Sequence[Device]) -> Iterator[int]:
    """Yield, for each model, how few of the host's nodes have that many free."""

    def model_of(device: Device) -> Model:
        return state.packer.models.of(device.resource_class, device.traits, host.traits)

    free: dict[Model, collections.Counter[int | None]] = collections.defaultdict(
        collections.Counter
    )
    for device in host.devices:
        free[model_of(device)][device.node] += device.free
    for model, wanted in collections.Counter(map(model_of, devices)).items():
        totals = itertools.accumulate(sorted(free[model].values(), reverse=True))
        yield 1 + sum(total < wanted for total in totals)
