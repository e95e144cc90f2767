"""What became of each server under each scheduler, with the rows and sentences that say so."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from accel_sched.simulation.gpus import workload
from accel_sched.simulation.gpus.workload import GpuServer, Host


class Landing(NamedTuple):
    server: GpuServer
    # An index into the fleet; None if the scheduler found no host.
    host: int | None = None


@dataclasses.dataclass(frozen=True)
class Run:
    scheduler: str
    hosts: Sequence[Host]
    landings: list[Landing]

    @property
    def refused(self) -> list[GpuServer]:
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

    @property
    def has_racks(self) -> bool:
        return any(host.rack for host in self.hosts)

    @property
    def racks_spanned(self) -> list[int]:
        """For each placed batch of GPU servers, count its racks. A host in none counts as one."""
        racks: dict[int, set[object]] = collections.defaultdict(set)
        for server, number in self.landings:
            if server.batch and server.gpus and number is not None:
                host = self.hosts[number]
                racks[server.batch].add((host.rack, host.spine) if host.rack else number)
        return [len(found) for found in racks.values()]

    @property
    def in_one_rack(self) -> str:
        return f"{self.racks_spanned.count(1):,} of {len(self.racks_spanned):,}"


class Comparison(NamedTuple):
    stock: Run
    tuned: Run
    plugin: Run


def columns(runs: Comparison) -> dict[str, Callable[[Run], object]]:
    found: dict[str, Callable[[Run], object]] = {
        "Scheduler": lambda run: run.scheduler,
        "Placed": lambda run: run.placed,
        "Refused": lambda run: len(run.refused),
        "Refused GPUs": lambda run: run.refused_gpus,
        "Refused GPU Percent": lambda run: round(100 * run.refused_share, 1),
    }
    if runs.stock.has_racks:
        found["Batches Placed"] = lambda run: len(run.racks_spanned)
        found["In One Rack"] = lambda run: run.racks_spanned.count(1)
    return found


def notes(runs: Comparison) -> Iterator[str]:
    stock, tuned, plugin = runs
    yield (
        f"Of {plugin.asked_gpus} GPUs asked for, accel-sched refused {plugin.refused_gpus}, "
        f"tuned Nova {tuned.refused_gpus} and stock Nova {stock.refused_gpus}."
    )
    if plugin.has_racks and any(run.racks_spanned for run in runs):
        yield (
            f"Of the batches that it placed, accel-sched kept {plugin.in_one_rack} in one rack, "
            f"tuned Nova {tuned.in_one_rack} and stock Nova {stock.in_one_rack}."
        )
    elif plugin.has_racks:
        yield "The fleet has racks, but no batch of GPU servers was placed."
    if count := workload.too_large(plugin.hosts, plugin.refused):
        which = " with their model" if workload.models_in(plugin.hosts) else ""
        yield f"{count} of {len(plugin.landings)} servers are too large for every host{which}."
