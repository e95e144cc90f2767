"""The only module that wraps Nova.

Nova shows filters and weighers neither placement's reply nor the outcome of a claim, so each hook
here hands one of those to the engine. A scheduler that has loaded none of our classes passes
straight through.

We rely on four things that no signature shows. tests/nova/test_seam.py has a test for each.

* Nova claims the first of a host's ``allocation_candidates``, and binds the devices that it names.
* As it claims, Nova iterates over the very list that ``_get_sorted_hosts`` returned.
* Nova does not clamp the weights of a weigher that has its own ``weigh_objects``.
* Claiming the same candidate twice for a server gives it no more than claiming it once.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from nova.scheduler import filters, manager, utils
from nova.scheduler.client import report
from oslo_messaging import ExpectedException

from accel_sched.clients.placement import MICROVERSION
from accel_sched.errors import UnsupportedNova
from accel_sched.model.providers import Reply
from accel_sched.model.query import CandidateQuery
from accel_sched.nova import guard, request, request_spec
from accel_sched.nova.guard import Call
from accel_sched.nova.request import ScheduledRequest

SUPPORTED_VERSIONS = range(27, 35)
SUPPORTED_RELEASES = "Nova 27 (2023.1) to 34 (2026.2)"


def _pre_start_hook(call: Call) -> Any:
    """In each worker, after the fork and before its first request."""
    for runtime in set(request.loaded(call.arguments["self"]).values()):
        runtime.catalog.warm_up()
    return call.proceed()


def _select_destinations(call: Call) -> Any:
    """Begin and end the request."""
    scheduler, context, spec, servers = map(call.arguments.get, _SELECT)
    ours = ScheduledRequest.begin(scheduler, context, spec, servers)
    if not ours:
        return call.proceed()
    group_hosts = request_spec.group_hosts(spec)
    state = guard.Request(ours.scheduling)
    token = guard.current.set(state)
    try:
        selections = call.proceed()
    except ExpectedException:  # NoValidHost
        if not state.failed:
            ours.finish(succeeded=False)
        elif not ours.only_watches and _make_ready_to_start_again(call, group_hosts):
            # Our fault may have left Nova with too few candidates.
            return call.proceed()
        raise
    finally:
        guard.current.reset(token)
    if not state.failed:
        ours.finish(succeeded=True)
    return selections


def _make_ready_to_start_again(call: Call, group_hosts: list[str] | None) -> bool:
    scheduler, context, spec, servers = (call.arguments[name] for name in _SELECT)
    if group_hosts is not None:
        spec.instance_group.hosts = group_hosts
    # Nova has tried to release a partial batch, but says nothing if it could not connect.
    release = scheduler.placement_client.delete_allocation_for_instance
    return len(servers) == 1 or all(release(context, s, force=True) is not None for s in servers)


def _get_allocation_candidates(call: Call) -> Any:
    """Read placement's reply, or ask a smaller question first."""
    scheduling = guard.scheduling()
    if not scheduling:
        return call.proceed()
    version = MICROVERSION

    def ask_nova() -> Reply | None:
        nonlocal version
        candidates, summaries, its_version = call.proceed() or (None, None, None)
        version = its_version or version
        return None if candidates is None else Reply(candidates, summaries or {})

    query = CandidateQuery.parse(call.arguments["resources"].to_querystring())
    reply = scheduling.candidates(query, ask_nova)
    return (*reply, version) if reply else (None, None, None)


def _get_sorted_hosts(call: Call) -> Any:
    """Put each host's best candidate first, even where Nova skips its filters or weighers."""
    scheduling = guard.scheduling()
    if not scheduling:
        return call.proceed()
    # Nova passes a generator, which it must be able to read again after a fault.
    hosts = call.arguments["host_states"] = list(call.arguments["host_states"])
    return scheduling.sort(
        hosts, call.arguments["index"], lambda some, n: call.proceed(host_states=some, index=n)
    )


def _claim_resources(call: Call) -> Any:
    """Mark the region, and after a failed claim learn why."""
    scheduling = guard.scheduling()
    if not scheduling:
        return call.proceed()
    server, candidate = call.arguments["instance_uuid"], call.arguments["alloc_req"]
    won = scheduling.claim(server, candidate, call.proceed)
    call.settle(won)  # A claim that we gave up as unsafe must not be made again.
    scheduling.follow_claim(server, candidate, won)
    return won


class _Hook(NamedTuple):
    owner: Any
    name: str
    # Those that the hook reads. Nova may have any others.
    parameters: tuple[str, ...]
    hook: Callable[[Call], Any]
    repeatable: bool = True
    # Stands in for a method whose decorator hides its signature.
    declared: Callable[..., Any] | None = None

    def signature(self) -> inspect.Signature | None:
        method = getattr(self.owner, self.name, None)
        return inspect.signature(self.declared or method) if callable(method) else None


def _rpc_select(
    self: Any,
    context: Any,
    *args: Any,
    spec_obj: Any = None,
    instance_uuids: Any = None,
    **more: Any,
) -> None:
    """Version 4 of the scheduler's RPC API, which passes these by name."""


_SELECT = ("self", "context", "spec_obj", "instance_uuids")
_HOOKS = (
    _Hook(manager.SchedulerManager, "pre_start_hook", ("self",), _pre_start_hook),
    _Hook(
        manager.SchedulerManager,
        "select_destinations",
        _SELECT,
        _select_destinations,
        repeatable=False,
        declared=_rpc_select,
    ),
    _Hook(
        report.SchedulerReportClient,
        "get_allocation_candidates",
        ("resources",),
        _get_allocation_candidates,
    ),
    _Hook(
        manager.SchedulerManager, "_get_sorted_hosts", ("host_states", "index"), _get_sorted_hosts
    ),
    _Hook(utils, "claim_resources", ("instance_uuid", "alloc_req"), _claim_resources),
)


def check() -> None:
    """Raise UnsupportedNova unless this Nova has all that the hooks need."""
    supported = f"It supports {SUPPORTED_RELEASES}."
    # Nova 26 has the same methods, but its hosts have no candidates.
    if not hasattr(filters, "CandidateFilterMixin"):
        raise UnsupportedNova(f"accel-sched needs hosts with allocation candidates. {supported}")
    for hook in _HOOKS:
        found = hook.signature()
        if not (found and found.parameters.keys() >= set(hook.parameters)):
            differs = f"takes ({', '.join(found.parameters)})" if found else "is missing"
            raise UnsupportedNova(
                f"accel-sched expects {hook.owner.__name__}.{hook.name} to take "
                f"{', '.join(hook.parameters)}, but in this Nova it {differs}. {supported}"
            )


def install() -> None:
    """Wrap all of the methods or none. Doing it twice changes nothing."""
    check()
    for hook in _HOOKS:
        method, signature = getattr(hook.owner, hook.name), hook.signature()
        if signature and not hasattr(method, "wrapped_by_accel_sched"):
            wrapped = guard.wrap(method, signature, hook.hook, hook.repeatable)
            vars(wrapped)["wrapped_by_accel_sched"] = True
            setattr(hook.owner, hook.name, wrapped)
