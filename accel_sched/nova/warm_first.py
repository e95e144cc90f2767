"""Asking placement only for the candidates that hold the function."""

from __future__ import annotations

import collections
import urllib.parse
from collections.abc import Iterable
from typing import Any

import nova.conf
from keystoneauth1 import exceptions

from accel_sched.catalog.stored_traits import ANY_TRAITS_VERSION, StoredTraits
from accel_sched.model.providers import Candidate, Fleet, Summaries
from accel_sched.model.request import AcceleratorRequest, Loading
from accel_sched.nova.ranking import Ranking
from accel_sched.policy.plan import Plan

CONF = nova.conf.CONF

# What Nova asks at, and so what its claims must say.
_NOVA_VERSION = "1.36"

# What Nova's placement client returns: candidates, summaries and the microversion.
Reply = tuple[list[Candidate], Summaries, str]


class TooFewWarm(Exception):
    """Scheduling must start again with the ordinary reply too. Nothing is claimed yet."""


def ask(
    client: Any,
    context: Any,
    resources: Any,
    intent: AcceleratorRequest,
    stored: StoredTraits,
    deadline: float,
) -> Reply | None:
    """The warm candidates, or None if there are none or there is nothing to ask."""
    warmth = [
        (f"required{want.suffix}", "in:" + ",".join(traits))
        for want in intent.groups
        if (function := want.function)
        and function.functions
        and function.loading is not Loading.PREPROGRAMMED
        and (traits := stored.spellings(function.functions, deadline))
    ]
    if not warmth:
        return None
    url = f"/allocation_candidates?{resources.to_querystring()}&{urllib.parse.urlencode(warmth)}"
    try:
        reply = client.get(url, version=ANY_TRAITS_VERSION, global_request_id=context.global_id)
        found = reply.json()
    except (exceptions.ClientException, ValueError):
        return None  # If placement is down, the ordinary query will say so.
    if reply.status_code == 400:  # Someone may have deleted a trait.
        stored.refresh()
    if not found.get("allocation_requests"):
        return None
    return found["allocation_requests"], found["provider_summaries"], _NOVA_VERSION


def merge(warm: Reply, ordinary: Reply | None) -> Reply:
    """A candidate in both replies is harmless twice: its copies are spent and lost together."""
    candidates, summaries, _ = ordinary or (None, None, None)
    return warm[0] + (candidates or []), {**warm[1], **(summaries or {})}, warm[2]


def widen(
    by_provider: dict[str, list[Candidate]],
    summaries: Summaries,
    ordinary: Iterable[Reply | None],
) -> tuple[dict[str, list[Candidate]], Summaries]:
    """Add the ordinary replies to the warm ones, which Nova has indexed by provider."""
    more: Reply = [], summaries, _NOVA_VERSION
    for reply in ordinary:
        more = merge(more, reply)
    widened = collections.defaultdict(list, {k: list(v) for k, v in by_provider.items()})
    for candidate in more[0]:
        for uuid in candidate["allocations"]:
            widened[uuid].append(candidate)
    return widened, more[1]


def suffices(ranking: Ranking, servers: int) -> bool:
    """Whether the filtered hosts give alternates, and room for the whole batch."""
    healthy = [
        host
        for host in ranking.queue
        if not host.failed_builds
        and (best := ranking.best(host))
        and not (best.unsafe or best.risky or best.unmet)
    ]
    if len(healthy) < CONF.scheduler.max_attempts:
        return False
    if servers == 1:
        return True
    plan = ranking.plan
    trial = Plan(plan.intent, Fleet(plan.fleet.summaries, plan.fleet.vocabulary), plan.stock.demand)
    for candidate in (c for host in healthy for c in host.allocation_candidates):
        while (
            servers and trial.fleet.has_room_for(candidate) and not trial.verdict(candidate).unsafe
        ):
            trial.take(candidate)
            servers -= 1
        if not servers:
            return True
    return False
