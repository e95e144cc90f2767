"""A comparison on GPU hosts as rows and sentences."""

from collections.abc import Callable, Iterator

from accel_sched.simulation.gpus import workload
from accel_sched.simulation.gpus.run import Comparison, Run

COLUMNS: dict[str, Callable[[Run], object]] = {
    "Scheduler": lambda run: run.scheduler,
    "Placed": lambda run: run.placed,
    "Refused": lambda run: len(run.refused),
    "Refused GPUs": lambda run: run.refused_gpus,
    "Refused GPU Percent": lambda run: round(100 * run.refused_share, 1),
}


def notes(runs: Comparison) -> Iterator[str]:
    stock, tuned, plugin = runs
    yield (
        f"Of {plugin.asked_gpus} GPUs asked for, accel-sched refused {plugin.refused_gpus}, "
        f"tuned Nova {tuned.refused_gpus} and stock Nova {stock.refused_gpus}."
    )
    if count := workload.too_large(plugin.hosts, plugin.refused):
        yield f"{count} of {len(plugin.landings)} servers are too large for every host."
