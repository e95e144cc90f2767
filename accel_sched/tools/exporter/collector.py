"""The gauges, made when the cloud is read, so that a scrape waits for nothing."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from prometheus_client.core import Metric

from accel_sched.fleet.fragmentation import Shape
from accel_sched.request.bitstreams import Library
from accel_sched.tools.census import Census
from accel_sched.tools.exporter import gauges
from accel_sched.tools.exporter.sources import Source
from accel_sched.tools.findings import Finding


class Readers(NamedTuple):
    library: Callable[[], Library]
    shapes: Callable[[], Collection[Shape]]
    census: Callable[[Library], Census]
    # None for no audits.
    audit: Callable[[], Sequence[Finding]] | None


class Collector:
    """While a service is down, its last reading stands, and the other gauges move on."""

    def __init__(self, readers: Readers, log: logging.Logger) -> None:
        self._census = readers.census
        self._library = Source("catalog", readers.library, log)
        self._shapes = Source("flavors", readers.shapes, log)
        self._fleet = Source("fleet", self._read_fleet, log)
        self._audit = Source("audit", readers.audit, log) if readers.audit else None

    def refresh_fleet(self) -> None:
        for source in self._library, self._shapes, self._fleet:
            source.refresh()

    def refresh_audit(self) -> None:
        if self._audit:
            self._audit.refresh()

    def collect(self) -> Iterator[Metric]:
        sources: list[Source[Any]] = [self._library, self._shapes, self._fleet]
        yield from gauges.of_sources([*sources, self._audit] if self._audit else sources)
        yield from self._fleet.value or ()
        if self._audit and self._audit.value is not None:
            yield gauges.of_audit(self._audit.value)

    def _read_fleet(self) -> list[Metric]:
        library = self._library.value or Library()
        census, shapes = self._census(library), self._shapes.value or ()
        return [*gauges.of_regions(census, library), *gauges.of_devices(census, shapes)]
