"""A region in words. It says only what is known: nothing "overwrites" unless something loads."""

from __future__ import annotations

from accel_sched.fpga.fit import Fit
from accel_sched.fpga.request import RegionRequest
from accel_sched.fpga.rules import UNKNOWN, Copies
from accel_sched.model.decision import DeviceChoice
from accel_sched.model.hosts import format_mebibytes
from accel_sched.model.options import Share


def describe(share: Share, request: RegionRequest, copies: Copies) -> DeviceChoice:
    fit: Fit = share.fit
    lost, function = copies.overwritten(fit), fit.group.function
    name = request.library.names.get(lost, lost) if lost and lost != UNKNOWN else None
    if fit.warm:
        condition = "warm"
    elif lost or fit.outdated:
        condition = "overwrite" if fit.loads else "free"
    else:
        condition = "blank"
    if name and lost:
        idle = copies.idle[lost]
        cold = (
            f"{'overwrites' if fit.loads else 'occupies a copy of'} {name}"
            f" ({idle} idle {'copy' if idle == 1 else 'copies'},"
            f" {copies.demand(lost):.0%} of recent demand)"
        )
    else:
        cold = "its last load is not confirmed" if lost else "blank"
    memory = f", with {format_mebibytes(size)}" if (size := share.fitting_memory) else ""
    return DeviceChoice(
        share.group.suffix,
        share.device.provider,
        condition,
        _contents(fit, cold) + memory,
        function.label if function else None,
        name if fit.loads else None,
        fit.cyborg_programs,
    )


def _contents(fit: Fit, cold: str) -> str:
    """``cold`` describes the region if it lacks the function."""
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
    if not function:
        return cold
    if not function.functions:
        return f"{cold}, for {function.label}, whose function the catalog does not know"
    return f"{cold}, for {function.label}" if fit.loads else f"{cold}, without {function.label}"
