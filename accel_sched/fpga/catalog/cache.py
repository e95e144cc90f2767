"""A service's answers, kept in memory so that a request seldom waits for the service."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import math
import os
import random
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Generic, TypeVar

import cachetools
from oslo_log import log

from accel_sched import background
from accel_sched.errors import NoSuchService, ServiceError
from accel_sched.text import printable

LOG = log.getLogger(__name__)

# Seconds between two warnings that a service is slow.
WARNING_INTERVAL = 600

V = TypeVar("V")

# Seconds for which a lookup that found nothing is not repeated.
MISS_MEMORY = 10.0
# Seconds before the first retry in an outage. The pause doubles, up to the refresh interval.
RETRY_PAUSE = 5.0
# Seconds. Our clients give up sooner, but they cannot end a name lookup or a call of Nova's.
MAX_LOOKUP_TIME = 120.0
MAX_ENTRIES = 1024
# This keeps a hanging service from collecting threads.
MAX_LOOKUPS = 32


class Health:
    """Logs an outage once, and its end."""

    def __init__(self, service: str, is_patient: bool = False) -> None:
        """Unless it ``is_patient``, a caller does not wait for a service that is failing."""
        self._is_patient = is_patient
        self._service = service
        self._lock = threading.Lock()
        self._warned_slow_at = -math.inf
        self.failing_since: float | None = None
        # A request has stopped waiting for it, and it has not answered since.
        self._is_slow = False

    @property
    def failing(self) -> bool:
        return self.failing_since is not None

    @property
    def is_worth_waiting_for(self) -> bool:
        return self._is_patient or not self.failing

    @property
    def is_ailing(self) -> bool:
        return not self._is_patient and (self.failing or self._is_slow)

    def report(self, error: Exception | None) -> None:
        with self._lock:
            self._is_slow = False
            if self.failing == (error is not None):
                return
            self.failing_since = None if error is None else time.monotonic()
        if error is None:
            LOG.info("%s answers again.", self._service)
            return
        cause = error if isinstance(error, ServiceError) else f"unexpected reply ({error!r})"
        LOG.warning(
            "Cannot read %s: %s. Using what is already known, and allowing what is not.",
            self._service,
            printable(str(cause)),
        )

    def report_slow(self) -> None:
        with self._lock:
            self._is_slow = True
            if time.monotonic() - self._warned_slow_at < WARNING_INTERVAL:
                return
            self._warned_slow_at = time.monotonic()
        LOG.warning(
            "Stopped waiting for %s, so a request may miss a warm region. "
            "If this recurs, raise [accel_sched] catalog_wait.",
            self._service,
        )


@dataclasses.dataclass(eq=False)
class _Lookup:
    key: str
    started: float
    # Whether the service answered.
    outcome: concurrent.futures.Future[bool]

    @property
    def answered(self) -> bool:
        return self.outcome.done() and self.outcome.result()


class Cache(Generic[V]):
    """``fetch`` returns None for what does not exist, and raises when it cannot tell.

    With ``fetch_all``, a refresh is that one call, and brings in new keys too.
    A deadline is the ``time.monotonic`` value at which ``[accel_sched] catalog_wait`` runs out.
    """

    _refreshing: bool
    _lookups: list[_Lookup]

    def __init__(
        self,
        fetch: Callable[[str], V | None],
        health: Health,
        interval: float,
        fetch_all: Callable[[], Mapping[str, V | None]] | None = None,
    ) -> None:
        self._fetch = fetch
        self._fetch_all = fetch_all
        self._health = health
        self._interval = interval
        self._values: cachetools.LRUCache[str, V] = cachetools.LRUCache(MAX_ENTRIES)
        # When the call began that last told us of each key.
        self._read_at: cachetools.LRUCache[str, float] = cachetools.LRUCache(MAX_ENTRIES)
        self._refreshed_at = time.monotonic()
        self._forget_threads()

    def peek(self, key: str) -> V | None:
        self._adopt_after_fork()
        with self._lock:
            return self._values.get(key)

    def values(self) -> list[V]:
        with self._lock:
            return list(self._values.values())

    def get(self, key: str, deadline: float) -> V | None:
        if self.peek(key) is None:
            self.look_up(key, key, deadline)
        return self.peek(key)

    def get_fresh(self, key: str, deadline: float) -> V | None:
        """The answer to a call that begins now, or failing that, what is known."""
        if not self._health.is_worth_waiting_for:
            self.look_up(key, key, deadline=0)
            return self.peek(key)
        self._adopt_after_fork()
        with self._lock:
            lookup = self._asked[key] = self._start(key)
        self._wait_for(lookup, deadline)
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
                under_way = (begun for begun in self._running() if begun.key == key)
                lookup = self._asked[question] = next(under_way, None) or self._start(key)
        # A question that an outage has already cost us a wait is asked without waiting.
        if not earlier or self._health.is_worth_waiting_for:
            # Its age counts against the wait, so that a stuck lookup holds up few requests.
            self._wait_for(lookup, deadline - (time.monotonic() - lookup.started))
        return lookup.answered and not self._health.failing

    def load(self, key: str) -> bool:
        """Fetch ``key``, however long it takes. Returns whether the service answered."""
        return self._read(lambda: {key: self._fetch(key)})

    def refresh(self) -> None:
        with self._lock:
            keys = list(self._values)
        if fetch_all := self._fetch_all:
            self._read(lambda: {**dict.fromkeys(keys), **fetch_all()})
        else:
            # A failure ends the round, and one key that always fails must not starve the rest.
            random.SystemRandom().shuffle(keys)
            all(map(self.load, keys))
        self._refreshed_at = time.monotonic()

    def keep_refreshing(self) -> None:
        """The thread must not start in the constructor, because Nova forks after loading us."""
        self._adopt_after_fork()
        with self._lock:
            self._start_refreshing()

    def _wait_for(self, lookup: _Lookup, deadline: float) -> None:
        finished = background.finishes(lookup.outcome, deadline - time.monotonic())
        if not finished and not self._health.failing:
            self._health.report_slow()

    def _running(self) -> list[_Lookup]:
        self._lookups = [begun for begun in self._lookups if not begun.outcome.done()]
        return self._lookups

    def _start(self, key: str) -> _Lookup:
        """The caller holds the lock."""
        self._start_refreshing()
        if len(self._running()) >= MAX_LOOKUPS:
            refused = _Lookup(key, time.monotonic(), concurrent.futures.Future())
            refused.outcome.set_result(False)
            return refused
        lookup = _Lookup(key, time.monotonic(), background.start(lambda: self.load(key)))
        self._lookups.append(lookup)
        return lookup

    def _read(self, fetch: Callable[[], Mapping[str, V | None]]) -> bool:
        started = time.monotonic()
        try:
            answers = background.call_within(MAX_LOOKUP_TIME, fetch)
        except Exception as error:  # A reply of the wrong shape is an outage too.
            # A cloud may lack a service, but one that has answered before has gone missing.
            if self._values or not isinstance(error, NoSuchService):
                self._health.report(error)
                return False
            answers = {}
        with self._lock:
            for key, value in answers.items():
                # Calls overlap, and a slow one must not undo a later one.
                if started >= self._read_at.get(key, -math.inf):
                    self._store(key, value, started)
        self._health.report(None)
        return True

    def _store(self, key: str, value: V | None, read_at: float) -> None:
        self._read_at[key] = read_at
        if value is None:
            self._values.pop(key, None)
        else:
            self._values[key] = value

    def _start_refreshing(self) -> None:
        if not self._refreshing:
            background.repeat(self._refresh_if_due, min(self._interval, RETRY_PAUSE))
            self._refreshing = True

    def _refresh_if_due(self) -> None:
        pause = self._interval
        if (failing_since := self._health.failing_since) is not None:
            pause = min(pause, self._refreshed_at - failing_since)
        if time.monotonic() - self._refreshed_at >= pause:
            self.refresh()

    def _adopt_after_fork(self) -> None:
        if self._pid != os.getpid():
            self._forget_threads()
            if self._values:
                self._start_refreshing()

    def _forget_threads(self) -> None:
        self._lock = threading.Lock()
        self._lookups = []
        self._asked: cachetools.LRUCache[Hashable, _Lookup] = cachetools.LRUCache(MAX_ENTRIES)
        self._refreshing = False
        self._pid = os.getpid()
