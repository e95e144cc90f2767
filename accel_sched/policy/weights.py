"""From ranks, which only compare, to weights, which Nova adds to its own."""

import itertools
import math
from collections.abc import Iterable

from accel_sched.policy.verdict import Rank

# In units of function_weight_multiplier. At its default of 100, against the 4 of Nova's
# RAM, CPU, disk and I/O weighers together, a loss smaller by a seventh decides.
WARM_STEP = 1.0
CLEAR_STEP = 0.5
LOSS_HALVING_STEP = 0.2


def weights(ranks: Iterable[Rank]) -> dict[Rank, float]:
    """Each rank weighs a step more than the next worse one.

    Steps add up, so a warmer host is ahead of every colder one by a whole step, and a
    trifling difference stays trifling even when it is the only one. The best of the
    coldest weighs 0, so that no multiplier of its own lifts a cold host over a warm one.
    """
    worst_first = sorted(set(ranks), reverse=True)
    steps = (_step(*pair) for pair in itertools.pairwise(worst_first))
    heights = dict(zip(worst_first, itertools.accumulate(steps, initial=0.0)))
    origin = max(heights, key=lambda rank: (rank.minus_warm, heights[rank]), default=None)
    return {rank: height - heights[origin] for rank, height in heights.items()} if origin else {}


def _step(worse: Rank, better: Rank) -> float:
    if (worse.unsafe, worse.risky, worse.minus_warm) != (
        better.unsafe,
        better.risky,
        better.minus_warm,
    ):
        return WARM_STEP
    if (worse.unmet, worse.memory) != (better.unmet, better.memory) or not better.loss:
        return CLEAR_STEP
    return LOSS_HALVING_STEP * math.log2(worse.loss / better.loss)
