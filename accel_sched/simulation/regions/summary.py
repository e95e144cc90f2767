"""A comparison on FPGA regions as rows and sentences."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from accel_sched.simulation import durations
from accel_sched.simulation.regions import workload
from accel_sched.simulation.regions.run import Comparison, Run


def columns(
    runs: Comparison, slots: int, seconds_each: float | None
) -> dict[str, Callable[[Run], object]]:
    found: dict[str, Callable[[Run], object]] = {
        "Scheduler": lambda run: run.scheduler,
        "Placed": lambda run: run.placed,
        "Reprogrammings": lambda run: run.reprogrammings,
        "Warm Percent": lambda run: round(100 * run.warm_share, 1),
    }
    if seconds := seconds_each:
        found["Seconds Saved"] = lambda run: round(runs.waits_avoided(run) * seconds, 3)
    if slots > 1:
        found["Disturbed"] = lambda run: run.disturbed
    if runs.kept:
        found["Waited"] = lambda run: run.waited
        found["Background Loads"] = lambda run: len(run.background_loads)
        found["Refused"] = lambda run: run.refused
    return found


def notes(runs: Comparison, slots: int, seconds_each: float | None) -> Iterator[str]:
    stock, plugin, kept = runs
    avoided = runs.waits_avoided(plugin)
    saved = f", which saves {durations.in_words(avoided * seconds_each)}" if seconds_each else ""
    yield f"accel-sched avoided {avoided} of {stock.reprogrammings} reprogrammings{saved}."
    if stock.disturbed:
        yield f"Stock Nova had another function loaded under {stock.disturbed} running servers."
    if kept:
        yield (
            f"With the keeper, {kept.waited} boots waited for programming instead of "
            f"{plugin.waited}, for {len(kept.background_loads)} background loads."
        )
    if plugin.refused:
        servers = [landing.server for landing in plugin.landings]
        # How many shared regions would do depends on which servers come to share them.
        advice = f"; all would fit with --regions {workload.peak(servers)}" if slots == 1 else ""
        yield f"{plugin.refused} of {len(servers)} servers found no free region{advice}."
