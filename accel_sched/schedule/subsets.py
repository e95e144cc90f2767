"""Nova's ``host_subset_size``, which spreads racers by picking at random among the best hosts.

Installers raise it by default. Left alone it would undo the rules, so here it picks only among the
hosts that they rank equally.
"""

from __future__ import annotations

from accel_sched.schedule import weights
from accel_sched.schedule.state import RequestState

# These are hosts in the order in which Nova would try them, with their weights if any weigher ran.
Order = dict[str, "float | None"]


def among_equals(state: RequestState, order: Order, subset_size: int) -> Order:
    """``order`` is by weight, but for the host that Nova has picked and put first."""
    if subset_size <= 1 or len(order) <= 1:
        return order
    by_weight = sorted(order, key=lambda host: -(order[host] or 0))
    ours = weights.totals(state, {host: state.passed[host].costs for host in order})
    equals = [host for host in by_weight[:subset_size] if ours[host] == ours[by_weight[0]]]
    picked = next(iter(order))
    if picked not in equals:
        picked = min(equals, key=state.tie_break)
    return {host: order[host] for host in (picked, *by_weight)}
