"""Reading what Cyborg knows of a region: its record, its agent's report and its binds."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable

import cachetools

from accel_sched.clients.cyborg import BOUND, Cyborg, CyborgRequest, Deployable
from accel_sched.clients.placement import PlacementClient
from accel_sched.fpga.identifiers import Ident, overlap
from accel_sched.fpga.regions import Record, Region
from accel_sched.fpga.vocabulary import Vocabulary

# Both are in seconds. By default Cyborg's agent reads its devices once a minute.
AGENT_REPORTS_WITHIN = 300
# Cyborg gives up on a load after a minute, and its agent goes on. This is taken as the longest.
LOAD_ENDS_WITHIN = 600

MAX_NAMES = 4096
NOT_READ_BACK = (
    f"the agent did not read the function from the card within {AGENT_REPORTS_WITHIN // 60} "
    "minutes; see the log of the host's cyborg-agent"
)


class Records:
    """Reads the records of regions. Threads may share one."""

    def __init__(self, placement: PlacementClient, cyborg: Cyborg, vocabulary: Vocabulary) -> None:
        self._placement = placement
        self._cyborg = cyborg
        self._vocabulary = vocabulary
        # Cyborg derives a provider's uuid from its name, so the name of its provider is fixed.
        self._names: cachetools.LRUCache[str, str] = cachetools.LRUCache(MAX_NAMES)
        self._lock = threading.Lock()

    def read(self, provider: str, region: Region) -> Record | None:
        """Return None for a region that is not Cyborg's."""
        with self._lock:
            known = self._names.get(provider)
        name, changed = (known, None) if known else self._placement.last_change(provider)
        with self._lock:
            self._names[provider] = name
        deployable = self._cyborg.deployable(name)
        requests: list[CyborgRequest] = []
        if deployable and region.busy and region.marks != Record(deployable.image).marks:
            # This list is slow. A bind ends after its record is set, so read the record again.
            requests = self._cyborg.requests()
            deployable = self._cyborg.deployable(name)
        return deployable and self.of(provider, region, deployable, requests, changed)

    def of(
        self,
        provider: str,
        region: Region,
        deployable: Deployable,
        requests: Iterable[CyborgRequest],
        changed: float | None = None,
    ) -> Record:
        """Make a record from lists that the caller has read, the requests first.

        ``changed`` is the time of the provider's last change, if the caller has read that too.
        """
        has_looked = has_reported(deployable, time.time())
        read = _functions_read(deployable, self._vocabulary) if has_looked else None
        record = Record(deployable.image, read)
        if region.marks == record.marks:
            return record
        if not region.busy:
            if not region.marks:
                return record
            if changed is None:
                _, changed = self._placement.last_change(provider)
            return record._replace(is_recent=time.time() - changed < LOAD_ENDS_WITHIN)
        bound = [
            bind.instance for bind in requests if (bind.provider, bind.state) == (provider, BOUND)
        ]
        # A failed unshelve leaves a bound request that has no slot.
        consumers = self._placement.consumers_of(provider) if bound else frozenset()
        return record._replace(bound=sum(instance in consumers for instance in bound))


def has_reported(deployable: Deployable, now: float) -> bool:
    """Say whether the agent must have read the card since its last load. A report has no time.

    ``now`` is from before the record was read.
    """
    return now - deployable.updated > AGENT_REPORTS_WITHIN


def reads_back(region: Region, deployable: Deployable, vocabulary: Vocabulary) -> bool:
    """Say whether the agent has read from the card the function that the region was given.

    A driver that reads no card has to be believed. The catalog may lack the marked image.
    """
    read = _functions_read(deployable, vocabulary)
    return read is None or overlap(region.marked or region.published, read)


def _functions_read(deployable: Deployable, vocabulary: Vocabulary) -> frozenset[Ident] | None:
    """Return the functions in the agent's last report, or None if its driver reads no card."""
    functions = vocabulary.functions_in(deployable.traits)
    return functions if functions or vocabulary.region_types_in(deployable.traits) else None
