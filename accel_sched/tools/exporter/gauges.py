"""The metrics' names, labels and meanings."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from prometheus_client.core import GaugeMetricFamily as Gauge

from accel_sched.fleet.fragmentation import Shape
from accel_sched.request.bitstreams import Library
from accel_sched.text import printable
from accel_sched.tools.audit.checks import CODES
from accel_sched.tools.census import Census, Copies
from accel_sched.tools.exporter.sources import Source
from accel_sched.tools.findings import Finding

# Each with its field of census.Devices.
_OF_CLASSES = {
    "devices_capacity": ("capacity", "Accelerators of a class, in placement's units."),
    "devices_used": ("used", "Those that are allocated."),
    "devices_free": ("free", "Those that are neither allocated nor on a disabled host."),
    "devices_stranded": ("stranded", "Those that are free, but of no use to any flavor."),
    "whole_hosts": ("whole_hosts", "Hosts with every device of the class free."),
    "whole_link_groups": ("whole_link_groups", "Link groups with every device of the class free."),
}


def of_regions(census: Census, library: Library) -> Iterator[Gauge]:
    states = {(state,): count for state, count in census.regions_by_state().items()}
    yield _gauge("regions", "FPGA regions in each state.", ["state"], states)
    # An alert on a function's last copy needs the series to stay when that copy goes.
    copies = {function: Copies(function, 0, 0, 0, 0, 0) for function in library.names}
    copies.update((one.function, one) for one in census.copies() if one.function)
    named = {(key, library.names.get(key, key)): one for key, one in copies.items()}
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
        {key: one.free_slots for key, one in named.items()},
    )


def of_devices(census: Census, shapes: Collection[Shape]) -> Iterator[Gauge]:
    classes = census.devices(shapes)
    for name, (field, meaning) in _OF_CLASSES.items():
        values = {(one.resource_class,): getattr(one, field) for one in classes}
        yield _gauge(name, meaning, ["resource_class"], values)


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
