"""What we wrap in Nova's scheduler.

Nova shows filters and weighers neither placement's reply nor the outcome of a claim. So our cycle
asks placement in Nova's place, and then runs within Nova's sort. A scheduler that has loaded none
of our classes passes straight through.

We rely on five things that no signature shows. tests/nova/test_seam.py has a test for each.

* Nova loads the hosts that the reply's summaries name, and no others.
* Nova asks its cells through ``scatter_gather_cells``, in the request's own thread.
* Nova claims the first candidate of the first sorted host, and binds the devices that it names.
* Nova does not clamp the weights of a weigher that has its own ``weigh_objects``.
* Claiming the same candidate twice for a server gives it no more than claiming it once.
"""

from __future__ import annotations

import functools
from typing import Any

from nova import context as nova_context
from nova import exception
from nova.scheduler import host_manager, manager, utils
from nova.scheduler.client import report
from oslo_messaging import ExpectedException

from accel_sched.model.candidates import Reply
from accel_sched.model.query import CandidateQuery
from accel_sched.nova import guard, rebuild, request, request_spec, rows
from accel_sched.nova.cells import Question
from accel_sched.nova.guard import Call
from accel_sched.nova.hooks import Hook
from accel_sched.nova.hosts import Filtered, watching
from accel_sched.nova.request import Attempt, ScheduledRequest, SteeredRequest
from accel_sched.nova.shadow import WatchedRequest
from accel_sched.text import printable


def _pre_start_hook(call: Call) -> Any:
    """Read the catalog in each worker, after the fork and before its first request."""
    for runtime in set(request.loaded(call.arguments["self"]).values()):
        runtime.catalog.warm_up()
    return call.proceed()


def _select_destinations(call: Call, attempt: Attempt | None = None) -> Any:
    """Begin and end the request."""
    scheduler, context, spec, servers = map(call.arguments.get, _SELECT)
    attempt = attempt or Attempt()
    ours = _begin(scheduler, context, spec, servers, attempt)
    if not ours:
        _refuse_wrong_rebuild(call)
        return call.proceed()
    group_hosts = request_spec.group_hosts(spec)
    running = guard.Running(ours, attempt.cells)
    token = guard.running.set(running)
    try:
        selections = call.proceed()
    except ExpectedException as refusal:  # This wraps NoValidHost.
        # Our fault, our choice of host or a racer's passing claim may have left Nova too few.
        if isinstance(ours, SteeredRequest):
            attempt = _next_attempt(ours) if running.request else None
            if (attempt or not running.request) and _make_ready_to_start_again(call, group_hosts):
                return _select_destinations(call, attempt) if attempt else call.proceed()
        if running.request:
            ours.finish(succeeded=False)
            if ours.message_for_tenant and type(refusal.exc_info[1]) is exception.NoValidHost:
                _refuse(call, ours.message_for_tenant)
        raise
    except Exception:
        if running.request:
            ours.finish(succeeded=False)
        raise
    finally:
        guard.running.reset(token)
    if running.request:
        ours.finish(succeeded=True)
    return selections


def _begin(
    scheduler: Any, context: Any, spec: Any, servers: Any, attempt: Attempt
) -> ScheduledRequest | None:
    """Return None where Nova will claim nothing: for a rebuild, or if no server is named."""
    roles = request.loaded(scheduler)
    if not (spec and servers and roles) or utils.request_is_rebuild(spec):
        return None
    kind = WatchedRequest if next(iter(roles.values())).options.shadow else SteeredRequest
    return kind(scheduler, context, spec, list(servers), attempt)


@guard.guarded(lambda ours: None)
def _next_attempt(ours: SteeredRequest) -> Attempt | None:
    return ours.next_attempt()


def _refuse_wrong_rebuild(call: Call) -> None:
    spec, roles = call.arguments.get("spec_obj"), request.loaded(call.arguments["self"])
    if not (spec and roles and utils.request_is_rebuild(spec)):
        return
    if function := rebuild.missing_function(next(iter(roles.values())), spec):
        _refuse(call, f"The new image needs {printable(function)}, which the server's FPGA lacks.")


def _refuse(call: Call, reason: str) -> None:
    """The conductor puts the reason into the server's fault."""
    try:
        raise exception.NoValidHost(reason=reason)
    except exception.NoValidHost:
        call.fail(ExpectedException())  # It wraps the exception that is being handled.


def _make_ready_to_start_again(call: Call, group_hosts: list[str] | None) -> bool:
    scheduler, context, spec, servers = (call.arguments[name] for name in _SELECT)
    if group_hosts is not None:
        spec.instance_group.hosts = group_hosts
    # Nova has tried to release a partial batch, but says nothing if it could not connect.
    release = scheduler.placement_client.delete_allocation_for_instance
    return len(servers) == 1 or all(release(context, s, force=True) is not None for s in servers)


def _get_allocation_candidates(call: Call) -> Any:
    """Ask placement our own questions."""
    ours = guard.current_request()
    if not ours:
        return call.proceed()

    version = ours.version

    def ask_nova() -> Reply | None:
        nonlocal version
        candidates, summaries, its_version = call.proceed() or (None, None, None)
        version = its_version or version
        return None if candidates is None else Reply(candidates, summaries or {})

    query = CandidateQuery.parse(call.arguments["resources"].to_querystring())
    reply = ours.candidates(query, ask_nova)
    ours.version = version
    return (*reply, version) if reply else (None, None, None)


def _get_computes_for_cells(call: Call) -> Any:
    """Load these hosts from their own cells, and without the service of every other host."""
    running, hosts = guard.running.get(), call.arguments["compute_uuids"]
    if not (running and running.request) or hosts is None:
        return call.proceed()
    cells = running.cells.that_may_have(hosts, call.arguments["cells"])
    load = functools.partial(rows.computes_and_services, hosts=hosts)
    answers = running.cells.ask_for_hosts(call.arguments["context"], cells, load)
    computes = {cell: own for cell, (own, _) in answers.items()}
    running.cells.cell_of.update({node.uuid: cell for cell in computes for node in computes[cell]})
    return computes, {host: row for _, own in answers.values() for host, row in own.items()}


def _scatter_gather_cells(call: Call) -> Any:
    """A request may start again, so skip the cells that have already failed."""
    running = guard.running.get()
    if not running or isinstance(call.arguments["fn"], Question):
        return call.proceed()
    cells, question = call.arguments["cell_mappings"], call.arguments["fn"].__qualname__
    return running.cells.gather(cells, question, lambda some: call.proceed(cell_mappings=some))


def _get_sorted_hosts(call: Call) -> Any:
    """Run the cycle, even where Nova would skip its filters or weighers."""
    ours = guard.current_request()
    if not ours:
        return call.proceed()
    # Nova passes a generator, which it must be able to read again after a fault.
    call.arguments["host_states"] = list(call.arguments["host_states"])
    return ours.sort(call)


def _get_filtered_hosts(call: Call) -> Any:
    """Spare the filters the hosts that have just passed them, and note what each one removes."""
    hosts, ours = call.arguments["hosts"], guard.current_request()
    if isinstance(hosts, Filtered):
        return hosts
    if not ours:
        return call.proceed()
    return call.proceed(self=watching(call.arguments["self"], ours.removed_by))


def _claim_resources(call: Call) -> Any:
    ours = guard.current_request()
    return ours.claim(call) if ours else call.proceed()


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
_CLAIM = ("ctx", "client", "spec_obj", "instance_uuid", "alloc_req", "allocation_request_version")
HOOKS = (
    Hook(manager.SchedulerManager, "pre_start_hook", ("self",), _pre_start_hook),
    Hook(
        manager.SchedulerManager,
        "select_destinations",
        _SELECT,
        _select_destinations,
        repeatable=False,
        declared=_rpc_select,
    ),
    Hook(
        report.SchedulerReportClient,
        "get_allocation_candidates",
        ("resources",),
        _get_allocation_candidates,
    ),
    Hook(
        host_manager.HostManager,
        "_get_computes_for_cells",
        ("context", "cells", "compute_uuids"),
        _get_computes_for_cells,
    ),
    Hook(nova_context, "scatter_gather_cells", ("cell_mappings", "fn"), _scatter_gather_cells),
    Hook(manager.SchedulerManager, "_get_sorted_hosts", ("host_states",), _get_sorted_hosts),
    Hook(host_manager.HostManager, "get_filtered_hosts", ("self", "hosts"), _get_filtered_hosts),
    Hook(utils, "claim_resources", _CLAIM, _claim_resources),
)
