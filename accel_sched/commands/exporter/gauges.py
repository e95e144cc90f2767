"""The Prometheus gauges. They are made when the cloud is read, so a scrape waits for nothing."""

from __future__ import annotations

import collections
import functools
import http.server
import logging
import socket
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import prometheus_client
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric

from accel_sched import background
from accel_sched.commands.audit.evidence import CODES
from accel_sched.commands.capacity.counting import Counter
from accel_sched.commands.shared import projects
from accel_sched.commands.shared.census import Census, Copies
from accel_sched.commands.shared.findings import Finding
from accel_sched.commands.shared.projects import Share, Totals
from accel_sched.commands.shared.view import View
from accel_sched.errors import BadInput, Error
from accel_sched.fpga.bitstreams import Library
from accel_sched.model.fragmentation import Shape
from accel_sched.request.boot_options import BootOptions
from accel_sched.text import printable

T = TypeVar("T")

# Each gauge has its field of census.Devices, and its help text.
_OF_CLASSES = {
    "devices_capacity": ("capacity", "Accelerators of a class, in placement's units."),
    "devices_used": ("used", "Those that are allocated."),
    "devices_free": ("free", "Those that are not allocated, on hosts that are up and enabled."),
    "devices_stranded": ("stranded", "Those that are free, but of no use to any flavor."),
    "whole_hosts": (
        "whole_hosts",
        "Hosts with every device of the class free, and room for a flavor that takes all.",
    ),
    "whole_link_groups": (
        "whole_link_groups",
        "Link groups with every device of the class free. Of nested groups, the smallest count.",
    ),
}

_OF_PROJECTS = {
    "project_used": ("used", "Accelerators that a project holds in a pool, or outside all."),
    "project_limit": ("limit", "The most that it may hold there."),
    "project_guarantee": ("guarantee", "As many as it is promised there."),
}
_OF_POOLS = {
    "pool_free": ("free", "Free accelerators of a pool, on hosts that are up and enabled."),
    "pool_whole_hosts": ("whole_hosts", "Its hosts with every accelerator free."),
    "pool_guarantee_shortfall": ("shortfall", "Accelerators that it lacks for its guarantees."),
}

# Seconds that a client may stay silent.
_TIMEOUT = 10


class Source(Generic[T]):
    def __init__(self, name: str, read: Callable[[], T], log: logging.Logger) -> None:
        self.name = name
        # This is the last reading that worked.
        self.value: T | None = None
        # None until the first reading has ended.
        self.is_up: bool | None = None
        # In seconds since 1970.
        self.last_success = 0.0
        self._read = read
        self._log = log

    def refresh(self) -> None:
        """An outage is logged when it begins and when it ends."""
        try:
            self.value = self._read()
        except Exception as error:  # An exporter runs for months, whatever a service answers.
            if self.is_up is not False:
                is_a_bug = not isinstance(error, Error)
                self._log.warning("Cannot read the %s: %s", self.name, error, exc_info=is_a_bug)
            self.is_up = False
        else:
            if self.is_up is False:
                self._log.info("Reading the %s works again.", self.name)
            self.is_up, self.last_success = True, time.time()


class Collector:
    """While a service is down, its last reading stands, and the other gauges move on."""

    def __init__(
        self,
        view: Callable[[], View],
        audit: Callable[[], Sequence[Finding]] | None,
        counts_capacity: bool,
        log: logging.Logger,
    ) -> None:
        self._new_view = view
        self._log = log
        self._notes: dict[str, list[str]] = {}
        # The next four readings share a view, which is made when the first needs it.
        self._view = functools.cache(view)
        self._library = Source("catalog", lambda: self._view().catalog().library, log)
        self._shapes = Source("flavors", self._read_shapes, log)
        self._fleet = Source("fleet", self._read_fleet, log)
        self._projects = Source("projects", self._read_projects, log)
        self._capacity = Source("capacity", self._count, log) if counts_capacity else None
        self._audit = Source("audit", audit, log) if audit else None

    def refresh_fleet(self) -> None:
        for source in self._library, self._shapes, self._fleet, self._projects:
            source.refresh()
        self._view.cache_clear()

    def refresh_capacity(self) -> None:
        if self._capacity:
            self._capacity.refresh()

    def refresh_audit(self) -> None:
        if self._audit:
            self._audit.refresh()

    def collect(self) -> Iterator[Metric]:
        sources: list[Source[Any]] = [self._library, self._shapes, self._fleet, self._projects]
        yield from of_sources(list(filter(None, [*sources, self._capacity, self._audit])))
        yield from self._fleet.value or ()
        yield from self._projects.value or ()
        if self._capacity and self._capacity.value:
            yield self._capacity.value
        if self._audit and self._audit.value is not None:
            yield of_audit(self._audit.value)

    def _read_shapes(self) -> Collection[Shape]:
        view = self._view()
        return view.shapes(view.flavors(), view.catalog()).known

    def _read_fleet(self) -> list[Metric]:
        view, library = self._view(), self._library.value or Library()
        census, shapes = view.census(library), self._shapes.value or ()
        found: list[Metric] = [*of_regions(census, library), *of_devices(census, shapes)]
        self._log_changes("fleet", view.notes)
        return found

    def _read_projects(self) -> list[Metric]:
        """Unlike the fleet's reading, this needs Cyborg if any server has a device profile."""
        view = self._view()
        return list(of_pools(*projects.of_cloud(view))) if view.sees_tracker else []

    def _log_changes(self, source: str, notes: Iterable[str]) -> None:
        before, self._notes[source] = self._notes.get(source, []), list(notes)
        for note in (note for note in self._notes[source] if note not in before):
            self._log.warning("%s", printable(note))

    def _count(self) -> Gauge:
        view = self._new_view()
        listed = view.flavors()
        counter = Counter(view, listed, BootOptions(zone=view.default_zone))
        fits = {
            (flavor.name,): counter.count(flavor).fits
            for flavor in filter(counter.has_accelerators, listed)
        }
        self._log_changes("capacity", counter.notes)
        return _gauge(
            "flavor_fits", "How many more servers of a flavor would boot.", ["flavor"], fits
        )


def of_regions(census: Census, library: Library) -> Iterator[Gauge]:
    states = {(state,): count for state, count in census.regions_by_state().items()}
    yield _gauge("regions", "FPGA regions in each state.", ["state"], states)
    # An alert on a function's last copy needs the series to stay when that copy goes.
    copies = {function: Copies(function, 0, 0, 0, 0, 0) for function in library.names}
    copies.update((held.function, held) for held in census.copies() if held.function)
    named = {(key, library.names.get(key, key)): held for key, held in copies.items()}
    yield _gauge(
        "function_copies",
        "Regions that hold a function, idle or busy.",
        ["function", "name", "state"],
        {(*key, state): getattr(named[key], state) for key in named for state in ("idle", "busy")},
    )
    yield _gauge(
        "function_free_slots",
        "Free slots on the regions that hold a function.",
        ["function", "name"],
        {key: held.free_slots for key, held in named.items()},
    )


def of_devices(census: Census, shapes: Collection[Shape]) -> Iterator[Gauge]:
    classes = census.devices(shapes)
    for name, (field, meaning) in _OF_CLASSES.items():
        values = {(stock.resource_class,): getattr(stock, field) for stock in classes}
        yield _gauge(name, meaning, ["resource_class"], values)


def of_pools(shares: Sequence[Share], totals: Sequence[Totals]) -> Iterator[Gauge]:
    for name, (field, meaning) in _OF_PROJECTS.items():
        by_project = {(share.pool, share.project): getattr(share, field) for share in shares}
        yield _gauge(name, meaning, ["pool", "project"], by_project)
    for name, (field, meaning) in _OF_POOLS.items():
        yield _gauge(name, meaning, ["pool"], {(own.pool,): getattr(own, field) for own in totals})


def of_audit(findings: Iterable[Finding]) -> Gauge:
    found = collections.Counter(finding.code for finding in findings)
    values = {(code, level): found[code] for code, level in CODES.items()}
    return _gauge("audit_findings", "What accel-sched audit finds.", ["code", "level"], values)


def of_sources(sources: Sequence[Source[Any]]) -> Iterator[Gauge]:
    up = {(source.name,): source.is_up for source in sources}
    yield _gauge("source_up", "Whether the last reading worked.", ["source"], up)
    yield _gauge(
        "source_last_success_timestamp_seconds",
        "When the reading that the gauges show ended; 0 before the first.",
        ["source"],
        {(source.name,): source.last_success for source in sources},
    )


def _gauge(
    name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, float | None]
) -> Gauge:
    """``values``: by a tuple of the labels' values. One that is unknown is left out."""
    gauge = Gauge(f"accel_sched_{name}", meaning, labels=labels)
    for key, value in values.items():
        if value is not None:
            gauge.add_metric([printable(label) for label in key], float(value))
    return gauge


def listen(
    address: str, port: int, collector: prometheus_client.registry.Collector
) -> http.server.HTTPServer:
    ours = prometheus_client.CollectorRegistry()
    ours.register(collector)

    class Handler(prometheus_client.MetricsHandler):
        registry, timeout = ours, _TIMEOUT

    class Listener(http.server.ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

    try:
        return Listener((address, port), Handler)
    except OSError as error:
        cause = f"cannot listen on {address}, port {port}: {error.strerror}"
        raise BadInput(printable(cause)) from None


def keep_calling(refresh: Callable[[], None], interval: float) -> None:
    """In the background, from now on. A slow service gets the whole interval as a rest."""

    def run() -> None:
        while True:
            refresh()
            time.sleep(interval)

    background.start(run)
