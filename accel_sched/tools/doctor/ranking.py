"""Whether the host that our weighers prefer would win."""

from collections.abc import Iterator

import nova.conf
from nova.scheduler import host_manager

from accel_sched.errors import BadInput
from accel_sched.nova.plugin import Extension
from accel_sched.nova.weighers import FunctionWeigher, ScarcityWeigher
from accel_sched.policy.weights import CLEAR_STEP, WARM_STEP
from accel_sched.tools.doctor import loading
from accel_sched.tools.findings import ERROR, OK, WARNING, Finding

CONF = nova.conf.CONF

# Ours give way to these on purpose.
_MEANT_TO_WIN = {
    "BuildFailureWeigher",
    "CrossCellWeigher",
    "ServerGroupSoftAffinityWeigher",
    "ServerGroupSoftAntiAffinityWeigher",
}


def multipliers() -> Iterator[Finding]:
    try:
        classes = loading.weigher_classes()
    except BadInput:  # The weighers check has said why.
        return
    rivals = {
        one.__name__: _worth(one)
        for one in classes
        if not issubclass(one, Extension) and one.__name__ not in _MEANT_TO_WIN
    }
    scarcity = CONF.accel_sched.scarcity_weight_multiplier if ScarcityWeigher in classes else 0
    is_too_low = 0 < scarcity <= sum(rivals.values())
    if FunctionWeigher in classes:
        # Leave room for scarcity to be raised as advised below.
        room = 2 * sum(rivals.values()) if is_too_low else 0
        yield _function_multiplier({**rivals, ScarcityWeigher.__name__: abs(scarcity)}, room)
    if is_too_low:
        yield Finding(
            WARNING,
            f"scarcity_weight_multiplier is {scarcity:g} and {_in_words(rivals)}, so plain servers "
            f"may fill accelerator hosts.",
            f"Set it to {2 * sum(rivals.values()):g}.",
        )


def host_subset() -> Iterator[Finding]:
    size = CONF.filter_scheduler.host_subset_size
    if size > 1:
        yield Finding(
            ERROR,
            f"host_subset_size is {size}, so Nova picks at random among the best {size} hosts, "
            "warm or not.",
            "Set [filter_scheduler] host_subset_size = 1",
        )
    else:
        yield Finding(OK, "host_subset_size is 1, so the best host wins.")


def _function_multiplier(rivals: dict[str, float], room: float) -> Finding:
    ours, theirs = CONF.accel_sched.function_weight_multiplier, sum(rivals.values())
    both = f"function_weight_multiplier is {ours:g} and {_in_words(rivals)}"
    fix = f"Set it above {(theirs + room) / CLEAR_STEP:g}."
    if ours * CLEAR_STEP > theirs:
        return Finding(OK, f"{both}.")
    if ours * WARM_STEP > theirs:
        return Finding(
            WARNING, f"{both}, so a blank region can lose to one that holds a function.", fix
        )
    return Finding(ERROR, f"{both}, so a warm host can lose to a cold one.", fix)


def _worth(weigher: type) -> float:
    """The most that it can set two hosts apart, since Nova scales its weights to 0..1."""
    outside_aggregates = host_manager.HostState("host", "node", None)
    try:
        return abs(float(weigher().weight_multiplier(outside_aggregates)))
    except Exception as failure:  # A site's own weigher can raise anything.
        raise BadInput(f"{weigher.__name__} gives no multiplier: {failure}") from None


def _in_words(rivals: dict[str, float]) -> str:
    most = max(rivals, key=rivals.__getitem__, default="")
    total = f"the other weighers are worth {sum(rivals.values()):g}"
    return f"{total} ({most}: {rivals[most]:g})" if rivals.get(most, 0) > 1 else total
