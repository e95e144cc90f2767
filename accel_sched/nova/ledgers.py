"""Who holds an allocation on a compute node, as placement last told this worker."""

from __future__ import annotations

import collections
import threading
from collections.abc import Mapping

import cachetools
import os_resource_classes as orc

# A ledger has each consumer of one compute node, with its amounts by resource class.
Ledger = Mapping[str, Mapping[str, int]]

MAX_HOSTS = 1024
# Seconds for which a ledger may spare a call. A host is always read afresh around its claim.
LIFETIME = 300


def totals(ledger: Ledger) -> collections.Counter[str]:
    return sum(map(collections.Counter, ledger.values()), collections.Counter())


class RecentLedgers:
    """The ledgers that a worker has read lately, so that a burst reads each host once per change.

    Its threads share it.
    """

    def __init__(self) -> None:
        self._ledgers: cachetools.TTLCache[str, Ledger] = cachetools.TTLCache(MAX_HOSTS, LIFETIME)
        self._lock = threading.Lock()

    def keep(self, host: str, ledger: Ledger) -> None:
        with self._lock:
            self._ledgers[host] = ledger

    def matching(self, host: str, used_ram: int) -> Ledger | None:
        """Return the host's ledger if it still adds up to the RAM that placement shows as used."""
        with self._lock:
            ledger = self._ledgers.get(host)
        return ledger if ledger and totals(ledger)[orc.MEMORY_MB] == used_ram else None
