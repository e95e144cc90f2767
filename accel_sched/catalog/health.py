"""What the log says about a service that fails or is slow."""

from __future__ import annotations

import math
import threading
import time

from oslo_log import log

from accel_sched.errors import ServiceError
from accel_sched.text import printable

LOG = log.getLogger(__name__)

# Seconds between two warnings that a service is slow.
WARNING_INTERVAL = 600


class Health:
    """Logs an outage once, and its end."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._lock = threading.Lock()
        self._warned_slow_at = -math.inf
        self.failing_since: float | None = None

    @property
    def failing(self) -> bool:
        return self.failing_since is not None

    def report(self, error: Exception | None) -> None:
        with self._lock:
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
            if time.monotonic() - self._warned_slow_at < WARNING_INTERVAL:
                return
            self._warned_slow_at = time.monotonic()
        LOG.warning(
            "Stopped waiting for %s, so a request may miss a warm region. "
            "If this recurs, raise [accel_sched] catalog_wait.",
            self._service,
        )
