"""The start and the end of one request: from Nova's objects to the engine, and back to the log."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Collection
from typing import Any

import nova.conf
from nova.scheduler import utils
from oslo_log import log

from accel_sched.engine import wording
from accel_sched.engine.context import Context, Settings
from accel_sched.engine.decision import Decision
from accel_sched.engine.hosts import Host
from accel_sched.engine.ranking import Size
from accel_sched.engine.scheduling import Scheduling
from accel_sched.engine.shadow import Shadow
from accel_sched.engine.steering import Steering
from accel_sched.model.groups import DEVICE_PROFILE_KEY
from accel_sched.model.text import printable
from accel_sched.nova import request_spec
from accel_sched.nova.placement import RequestPlacement
from accel_sched.nova.runtime import Runtime
from accel_sched.policy import multipliers
from accel_sched.policy.multipliers import Multipliers

CONF = nova.conf.CONF
LOG = log.getLogger(__name__)

FILTER = "filter"


def loaded(manager: Any) -> dict[str, Runtime]:
    """The role of each of our classes that this scheduler has loaded, with their runtime."""
    hosts = manager.host_manager
    ours = (
        one for one in (*hosts.weighers, *hosts.enabled_filters) if hasattr(one, "accel_sched_role")
    )
    return {one.accel_sched_role: one.runtime for one in ours}


class ScheduledRequest:
    def __init__(self, manager: Any, nova_context: Any, spec: Any, servers: list[str]) -> None:
        self._roles = roles = loaded(manager)
        self._runtime = runtime = next(iter(roles.values()))
        self.only_watches: bool = runtime.options.shadow
        self._nova_context, self._spec, self._start = nova_context, spec, time.monotonic()
        self._placement = RequestPlacement(
            nova_context.global_id, runtime.stored_traits, runtime.sweeps
        )
        specs = request_spec.extra_specs(spec)
        context = Context(
            servers=servers,
            size=Size(spec.memory_mb, spec.vcpus),
            is_move=request_spec.is_move(spec),
            is_free_to_go_anywhere=request_spec.is_free_to_go_anywhere(spec),
            has_device_profile=bool(specs.get(DEVICE_PROFILE_KEY)),
            settings=self._settings(),
            vocabulary=runtime.catalog.vocabulary,
            history=runtime.history,
            placement=self._placement,
            traits=runtime.stored_traits,
            resolve=functools.partial(runtime.catalog.resolve, specs, request_spec.groups(spec)),
            multipliers=_multipliers(runtime, roles),
            favoured=functools.partial(request_spec.favoured_hosts, spec),
            load_hosts=functools.partial(_load_hosts, manager.host_manager, nova_context, spec),
            warn=runtime.warn,
        )
        self.scheduling: Scheduling = (Shadow if self.only_watches else Steering)(context)

    @classmethod
    def begin(cls, manager: Any, context: Any, spec: Any, servers: Any) -> ScheduledRequest | None:
        """None where Nova will claim nothing: for a rebuild, or a caller that names no servers."""
        if not (spec and servers and loaded(manager)) or utils.request_is_rebuild(spec):
            return None
        return cls(manager, context, spec, list(servers))

    def finish(self, succeeded: bool) -> None:
        decisions = self.scheduling.finish(succeeded)
        for problem in decisions[0].problems:
            LOG.warning("Flavor %r: %s", request_spec.flavor_name(self._spec), printable(problem))
        for made in decisions if succeeded else decisions[:1]:
            _log(made)
        seconds = time.monotonic() - self._start
        self._runtime.recorder.record(self._nova_context, self._spec, seconds, decisions)
        self._placement.sweep_if_due()

    def _settings(self) -> Settings:
        options = self._runtime.options
        return Settings(
            refuses=FILTER in self._roles,
            mark_regions=options.mark_regions,
            # With no multiplier above 0, warmth is not wanted.
            warm_first=options.warm_first and options.function_weight_multiplier > 0,
            fold_groups=options.fold_groups,
            hosts_needed=CONF.scheduler.max_attempts,
        )


def _multipliers(runtime: Runtime, roles: Collection[str]) -> Callable[[Any], Multipliers]:
    options = [
        o if role in roles else None for role, o in zip(Multipliers._fields, multipliers.OPTIONS)
    ]
    usual = Multipliers(*(runtime.default_multipliers[o] if o else 0.0 for o in options))

    def of_host(host: Any) -> Multipliers:
        if not host.aggregates:
            return usual
        return Multipliers(*(runtime.multiplier(o, host) if o else 0.0 for o in options))

    return functools.cache(of_host)


def _load_hosts(host_manager: Any, context: Any, spec: Any, uuids: Collection[str]) -> list[Host]:
    return list(host_manager.get_host_states_by_uuids(context.elevated(), list(uuids), spec))


def _log(made: Decision) -> None:
    if made.choice and made.choice.devices:
        host, reason = printable(made.choice.host), wording.reason(made.choice)
        LOG.info("Server %s goes to %s: %s", made.server, host, reason)
    elif not (made.choice or made.shadow) and made.refusals:
        LOG.info(
            "AcceleratorFilter refused devices: %s", "; ".join(map(wording.refusal, made.refusals))
        )
    if made.would_do_better:
        ours = made.would_choose
        instead = f"chosen {printable(ours.host)}: {wording.reason(ours)}" if ours else "refused it"
        LOG.info("Shadow mode: for server %s we would have %s", made.server, instead)
