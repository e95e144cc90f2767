"""Our part in one scheduling request."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import nova.conf
from oslo_log import log

from accel_sched.model.providers import Candidate, Fleet, Summaries
from accel_sched.model.request import AcceleratorRequest
from accel_sched.model.resolution import UNKNOWN_NAME
from accel_sched.model.text import printable
from accel_sched.nova import request_spec, warm_first
from accel_sched.nova.claims import Claim
from accel_sched.nova.plugin import Extension
from accel_sched.nova.ranking import Host, Ranking
from accel_sched.policy.plan import Plan

CONF = nova.conf.CONF
LOG = log.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

# Nova makes a RequestSpec for each call and passes it to every filter, weigher and claim.
# This is not one of its fields, so it is never stored or sent.
_ATTRIBUTE = "_accel_sched_request"


class Request:
    def __init__(self, spec: Any, extensions: list[Extension]) -> None:
        self.spec = spec
        self.plugin = extensions[0].plugin
        self.refuses = any(extension.refuses for extension in extensions)
        self._prefers_warm = any(extension.prefers_warm for extension in extensions)
        self._deadline = time.monotonic() + self.plugin.options.catalog_wait
        self.failed = False
        self.ranking: Ranking | None = None
        self.malformed = False
        self.ranks_hosts = False
        # Ordinary placement queries that a warm reply has stood in for so far.
        self.postponed: list[Callable[[], warm_first.Reply | None]] = []
        setattr(spec, _ATTRIBUTE, self)

    @staticmethod
    def of(spec: Any) -> Request | None:
        request: Request | None = getattr(spec, _ATTRIBUTE, None)
        return request

    def detach(self) -> None:
        vars(self.spec).pop(_ATTRIBUTE, None)

    def guarded(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Run one of our steps. After a fault, this and every later one gives None."""
        if self.failed:
            return None
        try:
            return step(*args, **kwargs)
        except Exception:
            self.failed = True
            LOG.exception("accel-sched failed, and leaves the rest of this request to Nova.")
            return None

    @functools.cached_property
    def intent(self) -> AcceleratorRequest:
        specs, groups = request_spec.extra_specs(self.spec), request_spec.groups(self.spec)
        return self.plugin.catalog.resolve(specs, groups)

    def ask_for_warm(self, client: Any, context: Any, resources: Any) -> warm_first.Reply | None:
        if self.plugin.options.function_weight_multiplier <= 0:  # Warmth is not wanted.
            return None
        stored = self.plugin.stored_traits
        return warm_first.ask(client, context, resources, self.intent, stored, self._deadline)

    def warm_hosts_suffice(self) -> bool:
        return bool(self.ranking and warm_first.suffices(self.ranking, self.spec.num_instances))

    def begin(self, summaries: Summaries) -> None:
        plan = Plan(self.intent, Fleet(summaries, self.plugin.vocabulary), self.plugin.demand.share)
        problems = plan.problems(lambda lost: self.plugin.some_region_holds(lost, self._deadline))
        if self.ranking is None:  # Not again after widening a warm reply.
            for problem in problems + self.intent.overruled:
                LOG.warning("Flavor %r: %s", self._flavor_name(), printable(str(problem)))
        if request_spec.is_move(self.spec):
            # A worker that started after the image was deleted has never known its name.
            problems = [problem for problem in problems if problem.code != UNKNOWN_NAME]
        self.malformed = bool(problems)
        # The tenant's word comes first.
        self.ranks_hosts = not request_spec.has_soft_policy(self.spec)
        self.ranking = Ranking(plan, self.refuses)

    def begin_round(self, hosts: list[Host]) -> None:
        if self.ranking:
            self.ranking.begin_round(hosts)

    def admitted(self, hosts: list[Host]) -> list[Host]:
        """The filter's answer. A request without accelerators is never refused."""
        if not (self.ranking and self.refuses and self.intent.groups):
            return hosts
        return [] if self.malformed else self.ranking.safe(hosts)

    def end_round(self, hosts: list[Host]) -> list[Host]:
        if request_spec.names_its_host(self.spec):
            # Nova skips its filters for a forced host, but nobody forced the region.
            hosts = self.admitted(hosts)
        if self.ranking:
            self.ranking.end_round(hosts)
        return hosts

    def claim(self, alloc_req: Candidate) -> Claim | None:
        crosses_cells = request_spec.may_cross_cells(self.spec)
        hosts_by_rank = self._prefers_warm and self.ranks_hosts and not crosses_cells
        return Claim(self.ranking, alloc_req, hosts_by_rank) if self.ranking else None

    def succeeded(self, by_provider: dict[str, list[Candidate]]) -> None:
        if not (self.ranking and self.intent.groups):
            return
        functions = [want.function.functions for want in self.intent.groups if want.function]
        for server, host, reason in self.ranking.placed:
            LOG.info("Server %s goes to %s: %s", server, printable(host), reason)
            for function_id in {function.id for some in functions for function in some}:
                self.plugin.demand.record(function_id)
        self._warn_of_cut_off(self.ranking, by_provider)

    def found_no_host(self, by_provider: dict[str, list[Candidate]]) -> None:
        if self.ranking and self.ranking.refused:
            causes = [f"{why} (hosts: {n})" for why, n in self.ranking.refused.most_common(5)]
            LOG.info("AcceleratorFilter refused devices: %s", printable("; ".join(causes)))
            self._warn_of_cut_off(self.ranking, by_provider)

    def _warn_of_cut_off(self, ranking: Ranking, by_provider: dict[str, list[Candidate]]) -> None:
        limit = CONF.scheduler.max_placement_results
        if (
            not (self.plugin.options.warm_first or ranking.plan.saw_warm)
            and any(want.function and want.function.functions for want in self.intent.groups)
            and sum(len(by_provider.get(uuid, ())) for uuid in ranking.hosts) == limit
            and self.plugin.is_time_to_warn("cut-off")
        ):
            LOG.warning(
                "Placement's reply stopped at [scheduler] max_placement_results (%d) and held no "
                "warm region. Set [accel_sched] warm_first = true to find those past the limit.",
                limit,
            )

    def _flavor_name(self) -> str | None:
        return self.spec.flavor.name if "name" in self.spec.flavor else None
