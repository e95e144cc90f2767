"""Verdicts in words, for the scheduler's log and for ``explain`` alike."""

from collections.abc import Callable

from accel_sched.model.amounts import format_mebibytes
from accel_sched.model.groups import describe_group
from accel_sched.model.providers import Candidate
from accel_sched.model.request import Loading
from accel_sched.model.text import printable
from accel_sched.policy.fit import Fit
from accel_sched.policy.plan import Plan


def describe(plan: Plan, candidate: Candidate, name_of: Callable[[str], str] = str) -> str:
    """Which provider each group gets, and why. Call it before ``plan.take``."""
    parts = [
        f"{describe_group(fit.want.suffix)} on {name_of(fit.provider)}: {describe_fit(plan, fit)}"
        for fit in plan.fits(candidate)
    ]
    parts += [f"{o.severity.name.lower()}: {o.reason}" for o in plan.verdict(candidate).obstacles]
    return printable("; ".join(parts))


def describe_fit(plan: Plan, fit: Fit) -> str:
    """The provider's state, without its obstacles."""
    words = _region_state(plan, fit) if fit.is_region else "a free device"
    if fit.memory in (plan.fleet.memory_sizes(fit.provider) if fit.memory else ()):
        words += f", with {format_mebibytes(fit.memory)}"
    return words


def _region_state(plan: Plan, fit: Fit) -> str:
    function = fit.want.function
    if function and fit.warm:
        again = function.loading is Loading.BY_FUNCTION_ID
        return f"warm, holds {function.label}" + (" (Cyborg will program it anyway)" * again)
    state = "blank"
    if lost := fit.overwrites:
        copies = plan.stock.idle_copies[lost]
        name = plan.intent.library.names.get(lost, lost)
        state = (
            f"{'overwrites' if function else 'occupies a copy of'} {name}"
            f" ({copies} idle {'copy' if copies == 1 else 'copies'},"
            f" {plan.stock.demand(lost):.0%} of recent demand)"
        )
    if not function:
        return state
    unknown = "" if function.functions else ", whose function the catalog does not know"
    return f"{state}, for {function.label}{unknown}"
