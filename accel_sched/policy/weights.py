"""From ranks and costs, which only compare, to weights, which Nova adds to its own."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence

from accel_sched.policy.verdict import Rank

# In units of function_weight_multiplier. At its default of 100, against the 4 of Nova's
# RAM, CPU, disk and I/O weighers together, a loss smaller by a seventh decides.
WARM_STEP = 1.0
CLEAR_STEP = 0.5
LOSS_HALVING_STEP = 0.2
# In units of packing_weight_multiplier: the lead of the best host over the second.
PACKING_STEP = 0.5


def of_ranks(ranks: Iterable[Rank]) -> dict[Rank, float]:
    """Each rank weighs a step more than the next worse one.

    Steps add up, so a warmer host is ahead of every colder one by a whole step, and a
    trifling difference stays trifling even when it is the only one. The best of the
    coldest weighs 0, so that no multiplier of its own lifts a cold host over a warm one.
    """
    worst_first = sorted(set(ranks), reverse=True)
    steps = map(_step, worst_first, worst_first[1:])
    heights = dict(zip(worst_first, itertools.accumulate(steps, initial=0.0)))
    origin = max(heights, key=lambda rank: (rank.minus_warm, heights[rank]), default=None)
    return {rank: height - heights[origin] for rank, height in heights.items()} if origin else {}


def of_cost(cost: tuple[int, float], rivals: Sequence[tuple[int, float]]) -> float:
    """0 for the best, then -1/2, -3/4 and so on. ``rivals`` are distinct and sorted.

    Only the order counts, because Nova's weighers that spread would drown a small difference.
    """
    return (1 - PACKING_STEP) ** bisect.bisect_left(rivals, cost) - 1


def among(favoured: Sequence[bool], weights: Sequence[float]) -> list[float]:
    """Rank only the hosts that the tenant's soft policy favours, and put none behind the rest."""
    least = min(itertools.compress(weights, favoured), default=0.0)
    return [weight - least if counts else 0.0 for weight, counts in zip(weights, favoured)]


def _step(worse: Rank, better: Rank) -> float:
    if (worse.danger, worse.minus_warm) != (better.danger, better.minus_warm):
        return WARM_STEP
    if worse._replace(loss=better.loss) != better or not better.loss:
        return CLEAR_STEP
    return LOSS_HALVING_STEP * math.log2(worse.loss / better.loss)
