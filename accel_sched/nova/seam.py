"""The only module that wraps Nova.

Nova shows filters and weighers neither placement's provider summaries nor the outcome of
a claim, so each wrapper here hands one of those to the request's ``Request``. A scheduler
that has loaded none of our classes passes straight through.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from nova import exception
from nova.scheduler import manager, utils
from nova.scheduler.client import report

from accel_sched.errors import UnsupportedNova
from accel_sched.model.providers import Candidate
from accel_sched.nova import request_spec, warm_first
from accel_sched.nova.plugin import extensions_of
from accel_sched.nova.request import Request

SUPPORTED_VERSIONS = range(31, 35)
SUPPORTED_RELEASES = "Nova 31 (2025.1) to 34 (2026.2)"

Original = Callable[..., Any]

# On Nova's ResourceRequest, which is all that its placement client is given.
_REQUEST = "_accel_sched_request"


def _schedule(
    original: Original,
    self: Any,
    context: Any,
    spec_obj: Any,
    instance_uuids: Any,
    alloc_reqs_by_rp_uuid: Any,
    provider_summaries: Any,
    allocation_request_version: Any = None,
    return_alternates: bool = False,
) -> Any:
    """Give the request placement's summaries, and see how it ends."""
    request = Request.of(spec_obj) or _new_request(spec_obj, self.host_manager)

    def run() -> Any:
        if request and provider_summaries is not None:  # A rebuild has none.
            request.guarded(request.begin, provider_summaries)
        reply = alloc_reqs_by_rp_uuid, provider_summaries, allocation_request_version
        return original(self, context, spec_obj, instance_uuids, *reply, return_alternates)

    if not request:
        return run()
    try:
        try:
            selections = run()
        except (warm_first.TooFewWarm, exception.NoValidHost):
            if not request.postponed:
                raise
            # Nova has released whatever it claimed, and server groups never postpone.
            ordinary, request.postponed = [ask() for ask in request.postponed], []
            # Not guarded: after a fault above all, Nova must get the reply that it asked for.
            alloc_reqs_by_rp_uuid, provider_summaries = warm_first.widen(
                alloc_reqs_by_rp_uuid, provider_summaries, ordinary
            )
            selections = run()
        request.guarded(request.succeeded, alloc_reqs_by_rp_uuid)
        return selections
    except exception.NoValidHost:
        request.guarded(request.found_no_host, alloc_reqs_by_rp_uuid)
        raise
    finally:
        request.detach()


def _get_sorted_hosts(
    original: Original, self: Any, spec_obj: Any, host_states: Any, index: int
) -> Any:
    """Order each host's candidates, even where Nova skips its filters or weighers."""
    request = Request.of(spec_obj)
    if not request:
        return original(self, spec_obj, host_states, index)
    hosts = list(host_states)
    request.guarded(request.begin_round, hosts)
    hosts = original(self, spec_obj, hosts, index)
    ordered = request.guarded(request.end_round, hosts)
    if request.postponed and index == 0 and not request.guarded(request.warm_hosts_suffice):
        raise warm_first.TooFewWarm
    return hosts if ordered is None else ordered


def _claim_resources(
    original: Original,
    ctx: Any,
    client: Any,
    spec_obj: Any,
    instance_uuid: str,
    alloc_req: Candidate,
    allocation_request_version: Any = None,
) -> Any:
    """Note what was claimed; after a lost race, try the host's other candidates."""

    def attempt(candidate: Candidate) -> Any:
        return original(ctx, client, spec_obj, instance_uuid, candidate, allocation_request_version)

    request = Request.of(spec_obj)
    claim = request.guarded(request.claim, alloc_req) if request else None
    if not (request and claim):
        return attempt(alloc_req)
    candidate: Candidate | None = alloc_req
    while candidate:
        claimed = attempt(candidate)
        if claimed:
            # Nova keeps this very dict, and gives its mappings to Cyborg.
            alloc_req.update(candidate)
            request.guarded(claim.won, instance_uuid)
        if claimed is not False:  # None: placement is unreachable, and no race was lost.
            return claimed
        candidate = request.guarded(claim.next_after, candidate, client)
    return False


def _resources_from_request_spec(
    original: Original,
    ctxt: Any,
    spec_obj: Any,
    host_manager: Any,
    enable_pinning_translate: bool = True,
) -> Any:
    """For ``warm_first``: let the placement query find its request."""
    resources = original(ctxt, spec_obj, host_manager, enable_pinning_translate)
    extensions = extensions_of(host_manager)
    if extensions and extensions[0].plugin.options.warm_first:
        # Nova asks a second time, without the translation, for servers with pinned CPUs.
        earlier = None if enable_pinning_translate else Request.of(spec_obj)
        setattr(resources, _REQUEST, earlier or Request(spec_obj, extensions))
    return resources


def _get_allocation_candidates(original: Original, self: Any, context: Any, resources: Any) -> Any:
    """For ``warm_first``: ask for warm candidates, and put off the ordinary query."""
    ordinary = functools.partial(original, self, context, resources)
    request: Request | None = getattr(resources, _REQUEST, None)
    warm = request and request.guarded(request.ask_for_warm, self, context, resources)
    if not (request and warm):
        return ordinary()
    if not request.guarded(request_spec.is_free_to_go_anywhere, request.spec):
        reply = ordinary()
        return request.guarded(warm_first.merge, warm, reply) or reply
    request.postponed.append(ordinary)
    return warm


def _new_request(spec: Any, host_manager: Any) -> Request | None:
    extensions = extensions_of(host_manager)
    return Request(spec, extensions) if extensions else None


_CORE: list[tuple[Any, str, Original]] = [
    (manager.SchedulerManager, "_schedule", _schedule),
    (manager.SchedulerManager, "_get_sorted_hosts", _get_sorted_hosts),
    (utils, "claim_resources", _claim_resources),
]
_WARM_FIRST: list[tuple[Any, str, Original]] = [
    (utils, "resources_from_request_spec", _resources_from_request_spec),
    (report.SchedulerReportClient, "get_allocation_candidates", _get_allocation_candidates),
]


def check(with_warm_first: bool) -> None:
    """Raise UnsupportedNova unless every method takes what its wrapper does."""
    for owner, name, wrapper in _CORE + _WARM_FIRST * with_warm_first:
        expected = list(inspect.signature(wrapper).parameters)[1:]
        method = getattr(owner, name, None)
        found = list(inspect.signature(method).parameters) if callable(method) else None
        if found != expected:
            differs = "is missing" if found is None else f"takes ({', '.join(found)})"
            raise UnsupportedNova(
                f"accel-sched expects {owner.__name__}.{name}({', '.join(expected)}), but in "
                f"this Nova it {differs}. It supports {SUPPORTED_RELEASES}."
            )


def install(with_warm_first: bool) -> None:
    """Wrap all of the methods or none. Doing it twice changes nothing."""
    check(with_warm_first)
    for owner, name, wrapper in _CORE + _WARM_FIRST * with_warm_first:
        original = getattr(owner, name)
        if not hasattr(original, "wrapped_by_accel_sched"):
            setattr(owner, name, _wrap(original, wrapper))


def _wrap(original: Original, wrapper: Original) -> Original:
    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    vars(wrapped)["wrapped_by_accel_sched"] = True
    return wrapped
