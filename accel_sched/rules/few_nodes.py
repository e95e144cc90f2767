"""A server's devices share as few NUMA nodes as they can, and the nodes of its own CPUs."""

from __future__ import annotations

from typing import TYPE_CHECKING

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
        nodes = {device.node for device in devices if device.node is not None}
        seats = {node.id for node in option.build.seating}
        if seats and nodes - seats:
            reason = "some of its devices are on another NUMA node than its CPUs"
            return Score(len(nodes) - 1 + len(nodes - seats), reason)
        if len(nodes) > 1:
            return Score(len(nodes) - 1, f"across {len(nodes)} NUMA nodes")
        return Score(0, "on one NUMA node") if nodes else NO_COST
