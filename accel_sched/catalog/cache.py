"""A service's answers, kept in memory so that a request seldom waits for the service."""

from __future__ import annotations

import dataclasses
import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import cachetools
from oslo_log import log

from accel_sched.clients.rest import NoSuchService
from accel_sched.errors import ServiceError
from accel_sched.model.text import printable

LOG = log.getLogger(__name__)
V = TypeVar("V")

# Seconds that one request may wait for lookups, all together.
PATIENCE = 2.0
# Seconds for which a lookup that found nothing is not repeated.
MISS_MEMORY = 10.0
MAX_ENTRIES = 1024
# So that a hanging service cannot collect threads.
MAX_LOOKUPS = 32


class Health:
    """Logs an outage once, and its end."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._lock = threading.Lock()
        self.failing = False

    def report(self, error: Exception | None) -> None:
        with self._lock:
            was_failing, self.failing = self.failing, error is not None
        if error and not was_failing:
            cause = error if isinstance(error, ServiceError) else f"unexpected reply ({error!r})"
            LOG.warning(
                "Cannot read %s: %s. Using what is already known, and allowing what is not.",
                self._service,
                printable(str(cause)),
            )
        elif was_failing and not error:
            LOG.info("%s answers again.", self._service)


@dataclasses.dataclass
class _Lookup:
    started: float = dataclasses.field(default_factory=time.monotonic)
    done: threading.Event = dataclasses.field(default_factory=threading.Event)
    answered: bool = False


class Cache(Generic[V]):
    """``fetch`` returns None for what does not exist, and raises when it cannot tell."""

    _refreshing: bool

    def __init__(self, fetch: Callable[[str], V | None], health: Health, interval: float) -> None:
        self._fetch = fetch
        self._health = health
        self._interval = interval
        self._values: cachetools.LRUCache[str, V] = cachetools.LRUCache(MAX_ENTRIES)
        self._forget_threads()

    def peek(self, key: str) -> V | None:
        self._adopt_after_fork()
        with self._lock:
            return self._values.get(key)

    def get(self, key: str, deadline: float) -> V | None:
        if self.peek(key) is None:
            self.look_up(key, key, deadline)
        return self.peek(key)

    def look_up(self, key: str, question: Hashable, deadline: float, again: bool = True) -> bool:
        """Fetch ``key`` afresh, unless that was just done to settle the same ``question``.

        Returns whether the service answered. With ``again`` false, an answer lasts
        until the background refresh replaces it.
        """
        self._adopt_after_fork()
        with self._lock:
            earlier = lookup = self._asked.get(question)
            if not lookup or (
                time.monotonic() - lookup.started > MISS_MEMORY and (again or not lookup.answered)
            ):
                lookup = self._asked[question] = self._start(key)
        # A question that an outage has already cost us a wait is asked without waiting.
        if not (earlier and self._health.failing):
            lookup.done.wait(min(deadline, lookup.started + PATIENCE) - time.monotonic())
        return lookup.answered and not self._health.failing

    def refresh(self) -> None:
        with self._lock:
            keys = list(self._values)
        # A failure ends the round, and one key that always fails must not starve the rest.
        random.shuffle(keys)
        for key in keys:
            if not self._load(key):
                return

    def _start(self, key: str) -> _Lookup:
        """Begin a lookup, or join the one under way. The caller holds the lock."""
        if key in self._running:
            return self._running[key]
        lookup = _Lookup()
        if len(self._running) >= MAX_LOOKUPS:
            lookup.done.set()
            return lookup
        threading.Thread(target=self._run, args=(key, lookup), daemon=True).start()
        self._running[key] = lookup
        self._keep_refreshing()
        return lookup

    def _run(self, key: str, lookup: _Lookup) -> None:
        lookup.answered = self._load(key)
        with self._lock:
            self._running.pop(key, None)
        lookup.done.set()

    def _load(self, key: str) -> bool:
        try:
            value = self._fetch(key)
        except Exception as error:  # A reply of the wrong shape is an outage too.
            # A cloud may lack a service, but one that has answered before has gone missing.
            if self._values or not isinstance(error, NoSuchService):
                self._health.report(error)
                return False
            value = None
        with self._lock:
            if value is None:
                self._values.pop(key, None)
            else:
                self._values[key] = value
        self._health.report(None)
        return True

    def _keep_refreshing(self) -> None:
        """On first use, because Nova forks its workers after loading us, without threads."""
        if not self._refreshing:
            arguments = weakref.WeakMethod(self.refresh), self._interval
            threading.Thread(target=_repeat, args=arguments, daemon=True).start()
            self._refreshing = True

    def _adopt_after_fork(self) -> None:
        if self._pid != os.getpid():
            self._forget_threads()
            if self._values:
                self._keep_refreshing()

    def _forget_threads(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[str, _Lookup] = {}
        self._asked: cachetools.LRUCache[Hashable, _Lookup] = cachetools.LRUCache(MAX_ENTRIES)
        self._refreshing = False
        self._pid = os.getpid()


def _repeat(reference: Callable[[], Callable[[], None] | None], interval: float) -> None:
    """Call a method at intervals for as long as its object lives."""
    while True:
        time.sleep(interval)
        method = reference()
        if method is None:
            return
        method()
        del method
