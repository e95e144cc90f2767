"""Describing an option. It says only what is known: nothing "overwrites" unless something loads."""

from __future__ import annotations

import collections

from accel_sched.fleet.amounts import format_mebibytes
from accel_sched.fleet.classes import HOST_CLASSES
from accel_sched.request.fit import Fit, Severity
from accel_sched.request.groups import describe_group
from accel_sched.rules import loss
from accel_sched.rules.base import Option, Share
from accel_sched.rules.smallest_memory import fitting_memory
from accel_sched.schedule.decision import COMPUTE_FILTER, FILTERED, Choice, DeviceChoice
from accel_sched.schedule.state import RequestState

# The worst comes first.
_STATES = ("overwrite", "blank", "warm", "free")


def describe(state: RequestState, option: Option, weight: float | None) -> Choice:
    """Every rule has its say, so a new rule explains itself with no further code."""
    said = [(one.severity, one.reason) for r in state.rules if (one := r.refuses(state, option))]
    scores = (rule.score(state, option) for rule in state.rules)
    remarks = [*said, *((score.severity, score.reason) for score in scores if score.reason)]
    devices = tuple(_device(state, option, share) for share in option.shares)
    if severities := [severity for severity, _ in remarks if severity]:
        verdict = max(severities).name.lower()
    else:
        verdict = min((device.state for device in devices), key=_STATES.index, default="free")
    return Choice(
        state.facts(option.host.uuid).name,
        verdict,
        devices,
        tuple(_remark(severity, reason) for severity, reason in remarks),
        None if weight is None else round(weight, 2) + 0.0,  # The sum turns -0.0 into 0.0.
    )


def describe_removed_hosts(state: RequestState) -> list[Choice]:
    """Nova has kept these hosts out, so what we make of their devices does not matter."""
    why = dict.fromkeys(state.rejected_hosts, "the scheduler has no such host in its enabled cells")
    for name, hosts in state.removed_by.items():
        meaning = ", which is down or disabled" if name == COMPUTE_FILTER else ""
        why.update(dict.fromkeys(hosts, f"Nova's {name} removes the host{meaning}"))
    in_order = sorted(why, key=state.tie_break)
    return [Choice(state.facts(host).name, FILTERED, remarks=(why[host],)) for host in in_order]


def describe_request(state: RequestState, is_refused: bool) -> tuple[str, ...]:
    """Return a line for each set of identical groups. A PCI alias makes a group for each device."""
    asks = {}
    # Until a reply shows otherwise, a custom class is taken for an accelerator.
    for group in state.groups if state.offers else state.request.groups:
        function = f" with {group.function.label}" if group.function else ""
        asks[group.suffix] = group.amounts, function, bool(group.tracked)
    # A companion, such as a NIC, may be what no host has.
    for other in state.request.all_groups if is_refused else ():
        if amounts := tuple(one for one in other.resources.items() if one[0] not in HOST_CLASSES):
            asks.setdefault(other.suffix, (amounts, "", bool(other.tracked)))
    alike = collections.defaultdict(list)
    for suffix, ask in asks.items():
        alike[ask, state.pci_request(suffix) is not None].append(suffix)
    lines = []
    for ((amounts, function, is_tracked), is_alias), suffixes in alike.items():
        if is_alias:
            subject, times = "PCI alias:", len(suffixes)
        elif suffixes[1:]:
            subject, times = f"groups {', '.join(s or 'unsuffixed' for s in suffixes)}: each", 1
        else:
            subject, times = f"{describe_group(suffixes[0])}:", 1
        joint = " or " if is_tracked else " and "
        asked = joint.join(f"{times * amount} {name}" for name, amount in amounts)
        lines.append(f"{subject} {asked}{function}")
    return tuple(lines)


def _remark(severity: Severity | None, reason: str) -> str:
    return f"{severity.name.lower()}: {reason}" if severity else reason


def _device(state: RequestState, option: Option, share: Share) -> DeviceChoice:
    group, device, _, fit = share
    if group.tracked:
        description = f"a free {device.resource_class}, which nova-compute will pick"
        return DeviceChoice(group.suffix, option.host.uuid, "free", description)
    memory = f", with {format_mebibytes(size)}" if (size := fitting_memory(share)) else ""
    if not fit:
        return DeviceChoice(group.suffix, device.provider, "free", f"a free device{memory}")
    lost = loss.overwritten(state, fit)
    if fit.outdated:
        condition = "overwrite" if fit.loads else "free"
    elif fit.warm:
        condition = "warm"
    elif not lost:
        condition = "blank"
    else:
        condition = "overwrite" if fit.loads else "free"
    return DeviceChoice(
        group.suffix,
        device.provider,
        condition,
        _region(state, fit, lost) + memory,
        group.function.label if group.function else None,
        _name(state, lost) if fit.loads and lost and lost != loss.UNKNOWN else None,
        fit.cyborg_programs,
    )


def _region(state: RequestState, fit: Fit, lost: str | None) -> str:
    function = fit.group.function
    if function and fit.outdated:
        verb = "replaces" if fit.loads else "holds"
        return f"{verb} an image of {function.label} that is not the one to have"
    if function and fit.warm:
        if fit.region.is_loading:
            return f"warm, {function.label} is being loaded"
        if fit.by_function_id:
            return f"holds {function.label}, but Cyborg will program it anyway"
        if fit.unconfirmed:
            return f"warm, holds {function.label}, perhaps from another image"
        return f"warm, holds {function.label}"
    cold = _cold_region(state, fit, lost)
    if not function:
        return cold
    if not function.functions:
        return f"{cold}, for {function.label}, whose function the catalog does not know"
    return f"{cold}, for {function.label}" if fit.loads else f"{cold}, without {function.label}"


def _cold_region(state: RequestState, fit: Fit, lost: str | None) -> str:
    if lost is None:
        return "blank"
    if lost == loss.UNKNOWN:
        return "its last load is not confirmed"
    copies = state.derived(loss.idle_copies)[lost]
    return (
        f"{'overwrites' if fit.loads else 'occupies a copy of'} {_name(state, lost)}"
        f" ({copies} idle {'copy' if copies == 1 else 'copies'},"
        f" {state.demand(lost):.0%} of recent demand)"
    )


def _name(state: RequestState, function_id: str) -> str:
    return state.request.library.names.get(function_id, function_id)
