"""What a site's aggregates say of each host. The scheduler and the commands both read it here."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from accel_sched.model.hosts import HostFacts, Multipliers, Report
from accel_sched.model.locations import Topology
from accel_sched.model.pools import BadKey, Pool, read_pool

# These name the options, and the aggregate metadata, in the order of the Multipliers.
OPTIONS = tuple(f"{weigher}_weight_multiplier" for weigher in Multipliers._fields)

# This is Nova's Aggregate, or anything else that has its ``hosts`` and its ``metadata``.
Aggregate = Any


class HostDirectory:
    """Makes the facts of hosts. Those that are in the same aggregates share the work."""

    def __init__(
        self,
        aggregates: Iterable[Aggregate],
        topology_keys: Sequence[str],
        multipliers_in: Callable[[Sequence[Aggregate]], Multipliers],
        on_bad_key: Callable[[BadKey], None] = lambda key: None,
    ) -> None:
        self._on_bad_key = on_bad_key
        self._pools: dict[int, Pool | None] = {}
        self._aggregates = list(aggregates)
        self._multipliers_in = multipliers_in
        self._numbers: dict[str, list[int]] = collections.defaultdict(list)
        for number, aggregate in enumerate(self._aggregates):
            for host in aggregate.hosts or ():
                self._numbers[host].append(number)
        listed = self._aggregates if topology_keys else ()
        self.topology = Topology(topology_keys, ((a.metadata, a.hosts or ()) for a in listed))
        self._shared: dict[tuple[int, ...], HostFacts] = {}

    def aggregates_of(self, host: str) -> list[Aggregate]:
        return [self._aggregates[number] for number in self._numbers.get(host, ())]

    def facts(self, host: str, cell: str | None, report: Report) -> HostFacts:
        """``host`` is the name under which aggregates list it."""
        numbers = tuple(self._numbers.get(host, ()))
        if not (shared := self._shared.get(numbers)):
            aggregates = self.aggregates_of(host)
            shared = self._shared[numbers] = HostFacts(
                multipliers=self._multipliers_in(aggregates),
                metadata=_metadata_of(aggregates),
                location=self.topology.locate(host),
                pools=tuple(filter(None, map(self._pool, numbers))),
            )
        return HostFacts(report, shared.multipliers, host, cell, *shared[4:])

    def pools(self) -> list[Pool]:
        return list(filter(None, map(self._pool, range(len(self._aggregates)))))

    def _pool(self, number: int) -> Pool | None:
        if number not in self._pools:
            self._pools[number], bad_keys = read_pool(self._aggregates[number])
            for key in bad_keys:
                self._on_bad_key(key)
        return self._pools[number]


def _metadata_of(aggregates: Iterable[Aggregate]) -> dict[str, frozenset[str]]:
    """Like Nova's filters, take each value for a list that commas divide."""
    metadata: dict[str, frozenset[str]] = {}
    for aggregate in aggregates:
        for key, text in aggregate.metadata.items():
            values = map(str.strip, (text or "").split(","))
            metadata[key] = metadata.get(key, frozenset()).union(values)
    return metadata


def multipliers_of(loaded: Container[str], value_of: Callable[[str], float]) -> Multipliers:
    """Return each weigher's multiplier by its option. One that is not loaded has none."""
    options = zip(Multipliers._fields, OPTIONS)
    return Multipliers(*(value_of(option) * (weigher in loaded) for weigher, option in options))


def for_host(
    option: str, default: float, aggregates: Iterable[Mapping[str, str]]
) -> tuple[float, str | None]:
    """Like Nova, return the least value in the host's aggregates, or else the default.

    The default also applies if one of them is no finite number, which is then returned too.
    """
    texts = [metadata[option] for metadata in aggregates if option in metadata]
    for text in texts:
        if not is_finite_number(text):
            return default, str(text)
    return min(map(float, texts), default=default), None


def is_finite_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except (TypeError, ValueError):
        return False
