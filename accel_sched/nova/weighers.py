"""The weighers, through which Nova sees the rules. Higher weights win."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from nova.scheduler import weights as nova_weights

from accel_sched.model.rule import FUNCTION, PACKING, SCARCITY
from accel_sched.nova import guard
from accel_sched.nova.extension import Extension


class _Weigher(Extension, nova_weights.BaseHostWeigher):
    # With these Nova takes our weights as they are. It would otherwise stretch the
    # smallest difference between two hosts to the whole multiplier.
    minval = 0.0
    maxval = 1.0

    def __init__(self) -> None:
        super().__init__()
        self.option = f"{self.accel_sched_role}_weight_multiplier"

    @guard.guarded(lambda self, weighed_obj_list, weight_properties: [0.0] * len(weighed_obj_list))
    def weigh_objects(self, weighed_obj_list: Sequence[Any], weight_properties: Any) -> list[float]:
        weights: Mapping[str, float] = {}
        if request := guard.current_request():
            request.hosts.weighed = weighed_obj_list
            if request.ranks:
                weights = request.hosts.weights.get(self.accel_sched_role, {})
        return [weights.get(weighed.obj.uuid, 0.0) for weighed in weighed_obj_list]

    @guard.guarded(lambda self, host_state: 0.0)
    def weight_multiplier(self, host_state: Any) -> float:
        return self.runtime.multiplier(self.option, host_state.aggregates)

    def _weigh_object(self, obj: Any, weight_properties: Any) -> float:
        """Our weights are relative, so a host by itself has none."""
        return 0.0


class FunctionWeigher(_Weigher):
    """Prefer a host with a warm region, and then the one where overwriting loses least."""

    accel_sched_role = FUNCTION


class PackingWeigher(_Weigher):
    """Prefer the host where the server leaves most devices usable. Below 0, spread."""

    accel_sched_role = PACKING


class ScarcityWeigher(_Weigher):
    """Prefer a host without rare, free accelerators that the server does not ask for."""

    accel_sched_role = SCARCITY
