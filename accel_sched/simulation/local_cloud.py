"""The sandbox, set up so that a replay gives the same result each time."""

import contextlib
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import fixtures
import tqdm

from accel_sched import sandbox

_Server = TypeVar("_Server")


class Scheduler(NamedTuple):
    name: str
    nova_conf: str
    placement_conf: str = ""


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


def with_progress(servers: Sequence[_Server], label: str) -> Iterable[_Server]:
    return tqdm.tqdm(servers, desc=label, unit="server", leave=False, disable=None)
