"""Starting each server as soon as its own loads are through.

Nova binds and starts a batch's servers one after another. If each waited there for the agent's
report, the next load would miss that report. So Nova goes on binding, and each wait has a thread.
That also keeps a host's evacuation from taking every thread that serves the conductor's RPC.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator

from oslo_log import log

from accel_sched import background

LOG = log.getLogger(__name__)

# At most this many of a worker's threads stay with a request whose servers are all bound.
MAX_STAYING = 16

# This waits for a server's loads, and returns the accelerator requests to hand to nova-compute.
Wait = Callable[[], list[str]]


class LateStarts:
    """The servers of one request that must wait."""

    def __init__(self) -> None:
        # These are bound, and Nova has yet to ask for their start. The keys are their uuids.
        self.waits: dict[str, Wait] = {}
        self.begun: list[concurrent.futures.Future[None]] = []

    def start_later(self, server: str, start: Callable[[list[str]], object]) -> None:
        wait = self.waits.pop(server)

        def run() -> None:
            try:
                start(wait())
            except Exception:
                LOG.exception("Server %s could not be sent to nova-compute.", server)

        self.begun.append(background.start(run))


current: contextvars.ContextVar[LateStarts | None] = contextvars.ContextVar("starts", default=None)
_staying = threading.BoundedSemaphore(MAX_STAYING)


@contextlib.contextmanager
def request() -> Iterator[None]:
    """Enclose Nova's work on one boot, reschedule, evacuation or unshelve.

    A conductor that is told to stop waits only for its requests. So this one lasts until its
    servers have started, if a thread can be spared.
    """
    starts = LateStarts()
    token = current.set(starts)
    try:
        yield
    finally:
        current.reset(token)
        if starts.begun and _staying.acquire(blocking=False):
            try:
                concurrent.futures.wait(starts.begun)
            finally:
                _staying.release()
