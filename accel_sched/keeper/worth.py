"""What an idle copy of a function is worth: the chance that a server will soon need it.

Servers come at random, and each that ends leaves a warm slot behind. So the nth free slot of a
function is needed only if its servers grow by n. Time is counted in a server's mean lifetime,
in which as many servers come as run on average, so no rate has to be measured.
"""

from __future__ import annotations

# In lifetimes: a need counts for less the later it comes, since the region can be loaded then.
HORIZON = 0.5


def of_slots(average: float, running: int, free: int, slots: int) -> float:
    """From 0 to 1, for ``slots`` more free slots. ``average`` is of the servers running."""
    chance, total, rise = 1.0, 0.0, 0.0
    for servers in range(running + free + slots):
        # Of going from this many servers to one more in time, perhaps by way of fewer.
        rise = average / (average + servers * (1 - rise) + 1 / HORIZON)
        if servers >= running:
            chance *= rise
        if servers >= running + free:
            total += chance
    return total / slots
