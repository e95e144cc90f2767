"""The weighers. Higher weights win."""

import abc
import math
from collections.abc import Sequence
from typing import Any

from nova.scheduler import weights as nova_weights
from oslo_log import log

from accel_sched.nova.plugin import Extension
from accel_sched.nova.ranking import Host, Ranking
from accel_sched.nova.request import Request
from accel_sched.policy import scarcity
from accel_sched.policy.weights import weights

LOG = log.getLogger(__name__)


class _Weigher(Extension, nova_weights.BaseHostWeigher):
    # With these Nova takes our weights as they are. It would otherwise stretch the
    # smallest difference between two hosts to the whole multiplier.
    minval = 0.0
    maxval = 1.0

    option: str

    def __init__(self) -> None:
        super().__init__()
        self._default: float = self.plugin.options[self.option]

    @abc.abstractmethod
    def _weigh(self, ranking: Ranking, hosts: list[Host]) -> list[float]: ...

    def weigh_objects(self, weighed_obj_list: Sequence[Any], weight_properties: Any) -> list[float]:
        hosts = [weighed.obj for weighed in weighed_obj_list]
        request = Request.of(weight_properties)
        found = None
        if request and request.ranking and request.ranks_hosts:
            found = request.guarded(self._weigh, request.ranking, hosts)
        return found or [0.0] * len(hosts)

    def _weigh_object(self, obj: Host, weight_properties: Any) -> float:
        """Our weights are relative, so a host by itself has none."""
        return 0.0

    def weight_multiplier(self, host_state: Host) -> float:
        """As Nova's own: the least that the host's aggregates give, or else the option."""
        texts = [
            a.metadata[self.option] for a in host_state.aggregates if self.option in a.metadata
        ]
        if not texts:
            return self._default
        unusable = [text for text in texts if not _is_finite_number(text)]
        if not unusable:
            return min(map(float, texts))
        if self.plugin.is_time_to_warn((self.option, unusable[0])):
            LOG.warning(
                "Aggregate metadata %s=%r of host %r is not a finite number; using %s.",
                self.option,
                unusable[0],
                host_state.host,
                self._default,
            )
        return self._default


class FunctionWeigher(_Weigher):
    """Prefer a host with a warm region, and then the one where overwriting loses least."""

    option = "function_weight_multiplier"

    def __init__(self) -> None:
        super().__init__()
        self.prefers_warm = self._default > 0

    def _weigh(self, ranking: Ranking, hosts: list[Host]) -> list[float]:
        if not ranking.plan.intent.groups:
            return []
        ranks = [ranking.best(host) for host in hosts]
        by_rank = weights(filter(None, ranks))
        least = min(by_rank.values(), default=0.0)
        return [by_rank[rank] if rank else least for rank in ranks]


class ScarcityWeigher(_Weigher):
    """Prefer a host without rare, free accelerators that the server does not ask for."""

    option = "scarcity_weight_multiplier"

    def _weigh(self, ranking: Ranking, hosts: list[Host]) -> list[float]:
        return scarcity.weights(ranking.commonness(), [host.uuid for host in hosts])


def _is_finite_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except (TypeError, ValueError):
        return False
