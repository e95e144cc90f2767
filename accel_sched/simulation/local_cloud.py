"""The sandbox and the simulated time, set up so that a replay gives the same result each time."""

import contextlib
import heapq
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import fixtures
import tqdm

from accel_sched import sandbox

_Request = TypeVar("_Request")


class Scheduler(NamedTuple):
    name: str
    nova_conf: str
    placement_conf: str = ""


class Timeline:
    def __init__(self) -> None:
        self.now = -math.inf
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._due, (time, next(self._order), action))

    def advance(self, time: float, after_each_moment: Callable[[], None] = lambda: None) -> None:
        """Do all that is due by then. The moment of ``time`` itself is not over yet."""
        while True:
            while self._due and self._due[0][0] <= self.now:
                heapq.heappop(self._due)[2]()
            if self.now == time:
                return
            after_each_moment()
            self.now = min(self._due[0][0], time) if self._due else time


@contextlib.contextmanager
def start() -> Iterator[sandbox.Sandbox]:
    # Placement lists candidates in the order of a set, and stock Nova takes the first.
    with fixtures.EnvironmentVariable("PYTHONHASHSEED", "0"), sandbox.Sandbox() as cloud:
        yield cloud


def begin_run(
    cloud: sandbox.Sandbox, scheduler: Scheduler, hosts: Iterable[sandbox.Provider]
) -> None:
    cloud.reset(*hosts)
    cloud.restart(scheduler.nova_conf, scheduler.placement_conf)
    random.seed(0)  # The plugin breaks ties by chance.


def with_progress(requests: Sequence[_Request], label: str) -> Iterable[_Request]:
    return tqdm.tqdm(requests, desc=label, unit="boot", leave=False, disable=None)
