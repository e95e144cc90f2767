"""From the ranking's judgements to the parts of a Decision."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from accel_sched.engine.decision import Choice, Decision, DeviceChoice, Refusal
from accel_sched.engine.hosts import Host
from accel_sched.engine.ranking import Ranking
from accel_sched.model.groups import describe_group
from accel_sched.model.keys import Problem
from accel_sched.model.providers import Candidate
from accel_sched.model.request import GroupRequest
from accel_sched.policy import reasons, together
from accel_sched.policy.fit import Fit
from accel_sched.policy.loss import UNKNOWN
from accel_sched.policy.plan import Plan

RUNNERS_UP = 3
MAX_REFUSALS = 5

# Worst first.
_STATES = ("overwrite", "blank", "warm", "free")


def decision(
    ranking: Ranking,
    server: str,
    chosen: Choice | None,
    runners_up: Sequence[Choice] = (),
    problems: Iterable[Problem] = (),
    cause: str | None = None,
) -> Decision:
    commonest = sorted(ranking.refused.items(), key=lambda item: -len(item[1]))[:MAX_REFUSALS]
    return Decision(
        server,
        chosen,
        cause,
        tuple(runners_up),
        tuple(Refusal(why.code, why.reason, len(hosts)) for why, hosts in commonest),
        tuple(map(_asked, ranking.plan.groups)),
        tuple(map(str, problems)),
    )


def choice(ranking: Ranking, host: Host, candidate: Candidate, weight: float | None) -> Choice:
    """Call it before the candidate is taken."""
    plan = ranking.plan
    devices = tuple(_device(plan, provider, fit) for provider, fit in plan.fits(candidate))
    obstacles = dict.fromkeys(plan.verdict(candidate).obstacles)
    remarks = [f"{obstacle.severity.name.lower()}: {obstacle.reason}" for obstacle in obstacles]
    remarks += _packing_remarks(ranking, host, candidate)
    if ranking.multipliers(host).scarcity and ranking.commonness().get(host.uuid, 1) < 1:
        remarks.append("the host has scarce accelerators that the server would not use")
    if obstacles:
        verdict = max(obstacle.severity for obstacle in obstacles).name.lower()
    else:
        verdict = min((device.state for device in devices), key=_STATES.index, default="free")
    return Choice(host.host, verdict, devices, tuple(remarks), weight and round(weight, 2))


def _device(plan: Plan, provider: str, fit: Fit) -> DeviceChoice:
    lost, function = plan.overwritten(fit), fit.group.function
    if fit.warm:
        state = "warm"
    elif fit.region and not lost:
        state = "blank"
    else:
        state = "overwrite" if fit.loads else "free"
    replaced = lost if fit.loads and lost != UNKNOWN else None
    return DeviceChoice(
        fit.group.suffix,
        provider,
        state,
        reasons.describe(plan, provider, fit),
        function.label if function else None,
        reasons.function_name(plan, replaced) if replaced else None,
        fit.cyborg_programs,
    )


def _packing_remarks(ranking: Ranking, host: Host, candidate: Candidate) -> list[str]:
    """For GPUs these are the reason. For a region, its state says enough."""
    plan = ranking.plan
    fits = plan.fits(candidate)
    if not fits:
        strands = ranking.multipliers(host).packing > 0 and ranking.cost(host, candidate)[1] > 0
        return ["it would strand accelerators there"] if strands else []
    if any(fit.region for _, fit in fits):
        return []
    fleet, providers = plan.fleet, {provider for provider, _ in fits}
    asked = [amount for group in plan.groups for amount in group.amounts]
    devices = [found for found in fleet.accelerators.get(host.uuid, ()) if found[1] in dict(asked)]
    left = sum(fleet.free(*device) for device in devices) - sum(amount for _, amount in asked)
    remarks = [f"leaves {left} of {sum(fleet.capacity(*device) for device in devices)} free"]
    if len(providers) > 1 and (spanned := together.link_groups(fleet, providers)) < len(providers):
        remarks.append("in one link group" if spanned == 1 else f"across {spanned} link groups")
    return remarks


def _asked(group: GroupRequest) -> str:
    amounts = " and ".join(f"{amount} {name}" for name, amount in group.amounts)
    function = f" with {group.function.label}" if group.function else ""
    return f"{describe_group(group.suffix)}: {amounts}{function}"
