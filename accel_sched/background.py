"""Work that no request waits for to its end. Under eventlet these threads are green."""

from __future__ import annotations

import concurrent.futures
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from accel_sched.errors import ServiceError

T = TypeVar("T")


def start(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    """Unlike an executor's, this thread does not keep the process from exiting."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def finishes(outcome: concurrent.futures.Future[T], seconds: float) -> bool:
    return bool(concurrent.futures.wait([outcome], max(seconds, 0)).done)


def call_within(seconds: float, work: Callable[[], T]) -> T:
    outcome = start(work)
    if not finishes(outcome, seconds):
        raise ServiceError(f"no answer in {seconds:g} seconds")
    return outcome.result()


def repeat(method: Callable[[], None], interval: float) -> None:
    """Call a method at intervals for as long as its object lives."""
    reference = weakref.WeakMethod(method)

    def run() -> None:
        while True:
            time.sleep(interval)
            living = reference()
            if living is None:
                return
            living()
            del living

    threading.Thread(target=run, daemon=True).start()
