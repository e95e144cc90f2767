"""What became of each server under one scheduler."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from accel_sched.simulation.gpus.workload import Host, Server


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
        """Of the GPUs that were asked for."""
        return self.refused_gpus / (self.asked_gpus or 1)


class Comparison(NamedTuple):
    stock: Run
    tuned: Run
    plugin: Run
