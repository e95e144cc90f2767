"""What became of each server under each scheduler, with the rows and sentences that say so."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from accel_sched.simulation.gpus import workload
from accel_sched.simulation.gpus.workload import Host, Server

COLUMNS: dict[str, Callable[[Run], object]] = {
    "Scheduler": lambda run: run.scheduler,
    "Placed": lambda run: run.placed,
    "Refused": lambda run: len(run.refused),
    "Refused GPUs": lambda run: run.refused_gpus,
    "Refused GPU Percent": lambda run: round(100 * run.refused_share, 1),
}


class Landing(NamedTuple):
    server: Server
    # An index into the fleet; None if the scheduler found no host.
    host: int | None = None


@dataclasses.dataclass(frozen=True)
class Run:
    scheduler: str
    hosts: Sequence[Host]
    landings: list[Landing]

    @property
    def refused(self) -> list[Server]:
        return [landing.server for landing in self.landings if landing.host is None]

    @property
    def placed(self) -> int:
        return len(self.landings) - len(self.refused)

    @property
    def asked_gpus(self) -> int:
        return sum(landing.server.gpus for landing in self.landings)

    @property
    def refused_gpus(self) -> int:
        return sum(server.gpus for server in self.refused)

    @property
    def refused_share(self) -> float:
        """This is a share of the GPUs that were asked for."""
        return self.refused_gpus / (self.asked_gpus or 1)


class Comparison(NamedTuple):
    stock: Run
    tuned: Run
    plugin: Run


def notes(runs: Comparison) -> Iterator[str]:
    stock, tuned, plugin = runs
    yield (
        f"Of {plugin.asked_gpus} GPUs asked for, accel-sched refused {plugin.refused_gpus}, "
        f"tuned Nova {tuned.refused_gpus} and stock Nova {stock.refused_gpus}."
    )
    if count := workload.too_large(plugin.hosts, plugin.refused):
        yield f"{count} of {len(plugin.landings)} servers are too large for every host."
