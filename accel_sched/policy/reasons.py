"""A fit in words. They say only what is known: nothing "overwrites" unless something will load."""

from __future__ import annotations

from accel_sched.model.amounts import format_mebibytes
from accel_sched.model.regions import Region
from accel_sched.model.request import Loading
from accel_sched.policy.fit import Fit
from accel_sched.policy.loss import UNKNOWN
from accel_sched.policy.plan import Plan


def describe(plan: Plan, provider: str, fit: Fit) -> str:
    """The provider's state, without its obstacles."""
    words = _region_state(plan, fit, fit.region) if fit.region else "a free device"
    if fit.memory in (plan.fleet.memory_sizes(provider) if fit.memory else ()):
        words += f", with {format_mebibytes(fit.memory)}"
    return words


def function_name(plan: Plan, function_id: str) -> str:
    return plan.request.library.names.get(function_id, function_id)


def _region_state(plan: Plan, fit: Fit, region: Region) -> str:
    function = fit.group.function
    if function and fit.warm:
        if region.contradictory:
            return f"warm, {function.label} is being loaded"
        if function.loading is Loading.BY_FUNCTION_ID:
            return f"holds {function.label}, but Cyborg will program it anyway"
        if fit.unconfirmed:
            return f"warm, holds {function.label}, perhaps from another image"
        return f"warm, holds {function.label}"
    state = _cold_state(plan, fit)
    if not function:
        return state
    if not function.functions:
        return f"{state}, for {function.label}, whose function the catalog does not know"
    return f"{state}, for {function.label}" if fit.loads else f"{state}, without {function.label}"


def _cold_state(plan: Plan, fit: Fit) -> str:
    lost = plan.overwritten(fit)
    if lost is None:
        return "blank"
    if lost == UNKNOWN:
        return "its last load is not confirmed"
    copies = plan.copies.counts[lost]
    return (
        f"{'overwrites' if fit.loads else 'occupies a copy of'} {function_name(plan, lost)}"
        f" ({copies} idle {'copy' if copies == 1 else 'copies'},"
        f" {plan.copies.demand(lost):.0%} of recent demand)"
    )
