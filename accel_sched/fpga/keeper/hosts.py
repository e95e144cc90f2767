"""Which compute hosts are dead. Placement goes on offering their regions, so Nova is asked."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Container

from accel_sched.clients.compute import Compute
from accel_sched.errors import ServiceError

# This is in seconds. Nova itself takes a minute to notice that a host is down.
READ_INTERVAL = 20


class DeadHosts:
    def __init__(self, nova: Compute, log: logging.Logger) -> None:
        self._nova = nova
        self._log = log
        self._nodes: Container[str] = frozenset()
        self._read_at = -math.inf
        self._is_unreadable = False

    def nodes(self, fresh: bool = False) -> Container[str]:
        """Return the uuids of their root providers, as they were last known."""
        if fresh or time.monotonic() - self._read_at >= READ_INTERVAL:
            self._read()
            self._read_at = time.monotonic()
        return self._nodes

    def _read(self) -> None:
        try:
            self._nodes = self._nova.dead_nodes()
        except ServiceError as error:
            if not self._is_unreadable:
                self._log.warning("going on with the dead hosts as last known: %s", error)
            self._is_unreadable = True
        else:
            if self._is_unreadable:
                self._log.info("Nova says again which hosts are dead")
            self._is_unreadable = False
