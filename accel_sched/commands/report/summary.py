"""Adding up records, in memory that does not grow with their number."""

from __future__ import annotations

import collections
import datetime
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from accel_sched.records import counts
from accel_sched.records.record import Record
from accel_sched.schedule.decision import Choice, Decision

# Whose choice: the plugin's, or in shadow mode Nova's and the one that the plugin would have made.
STEERED, NOVA, WOULD = "steered", "shadow_nova", "shadow_plugin"
SIDES = (STEERED, NOVA, WOULD)
# The choices of these sides took effect.
REAL = (STEERED, NOVA)

# Each table has at most this many names. Later names are counted together.
MAX_NAMES = 1000
OTHERS = "(others)"

_OF_REGIONS = (counts.WARM, counts.COLD, counts.RELOADED, counts.PROGRAMMINGS, counts.OVERWRITES)
_OF_FUNCTIONS = (counts.WARM, counts.COLD, counts.RELOADED, counts.PROGRAMMINGS, "overwritten")
_OF_SERVERS = ("placed", "accelerated", "refused")

# By side, and by what is counted.
_Counts = collections.Counter[tuple[str, str]]

K = TypeVar("K")

MAX_PERIODS = 100

# Each is a multiple of the last, so that periods merge exactly. After these they double.
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)


class Summary:
    def __init__(self) -> None:
        self._span: tuple[datetime.datetime, datetime.datetime] | None = None
        self._timeline: Timeline[tuple[str, str]] = Timeline()
        self._functions: dict[str, collections.Counter[str]] = {}
        self._causes: collections.Counter[str] = collections.Counter()
        self._refusals: collections.Counter[str] = collections.Counter()

    def add(self, record: Record) -> None:
        made, time = record.decision, record.request.time
        first, last = self._span or (time, time)
        self._span = min(first, time), max(last, time)
        self._timeline.add(time.timestamp(), _events(made))
        if made.choice is None:
            self._causes[_key(self._causes, made.cause or "unknown")] += 1
        for code in {refused.code for refused in made.refusals}:
            self._refusals[_key(self._refusals, code)] += 1
        for device in made.choice.devices if made.choice else ():
            if device.function is not None:
                self._function(device.function).update(counts.of_device(device))
            if device.overwrites is not None:
                self._function(device.overwrites)["overwritten"] += 1

    def document(self) -> dict[str, Any]:
        """What ``report -f json`` prints. The text and the page show this too."""
        periods = self._timeline.periods()
        total: _Counts = sum(periods.values(), collections.Counter())
        first, last = (
            (_iso(time.timestamp()) for time in self._span) if self._span else (None, None)
        )
        busiest = sorted(self._functions.items(), key=lambda item: (-_asked(item[1]), item[0]))
        real = _figures(total, *REAL)
        return {
            "records": real["placed"] + real["refused"],
            "first": first,
            "last": last,
            **real,
            "would_do_better": total[WOULD, "better"],
            **{side: _figures(total, side) for side in SIDES},
            "functions": {
                name: {key: counted[key] for key in _OF_FUNCTIONS} for name, counted in busiest
            },
            "no_valid_host": dict(self._causes.most_common()),
            "refused_devices": dict(self._refusals.most_common()),
            "period_seconds": self._timeline.period,
            "periods": [
                {"start": _iso(start), **{side: _figures(counted, side) for side in SIDES}}
                for start, counted in periods.items()
            ],
        }

    def _function(self, name: str) -> collections.Counter[str]:
        key = _key(self._functions, name)
        if key not in self._functions:
            self._functions[key] = collections.Counter()
        return self._functions[key]


def _events(made: Decision) -> Iterator[tuple[str, str]]:
    yield from _events_of(NOVA if made.shadow else STEERED, made.choice)
    if made.shadow:
        # Where Nova lost the race for our choice as well, ours is unknown, and Nova's stands in.
        ours = made.would_choose or (None if made.would_do_better else made.choice)
        yield from _events_of(WOULD, ours)
    if made.would_do_better:
        yield WOULD, "better"


def _events_of(side: str, choice: Choice | None) -> Iterator[tuple[str, str]]:
    yield side, "placed" if choice else "refused"
    if choice and choice.devices:
        yield side, "accelerated"
        yield from ((side, name) for device in choice.devices for name in counts.of_device(device))


def _figures(counted: _Counts, *sides: str) -> dict[str, Any]:
    figures = {key: sum(counted[side, key] for side in sides) for key in _OF_SERVERS + _OF_REGIONS}
    asked = _asked(figures)
    return {**figures, "warm_share": round(figures[counts.WARM] / asked, 4) if asked else None}


def _asked(figures: dict[str, int]) -> int:
    return figures[counts.WARM] + figures[counts.COLD] + figures[counts.RELOADED]


def _key(table: dict[str, Any], name: str) -> str:
    return name if name in table or len(table) < MAX_NAMES else OTHERS


def _iso(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(int(seconds), datetime.timezone.utc).isoformat()


class Timeline(Generic[K]):
    def __init__(self) -> None:
        self.period = _SECONDS[0]
        # By each period's start, in seconds since 1970.
        self._counts: dict[int, collections.Counter[K]] = {}

    def add(self, time: float, keys: Iterable[K]) -> None:
        start = int(time // self.period) * self.period
        if start in self._counts:
            self._counts[start].update(keys)
            return
        self._counts[start] = collections.Counter(keys)
        while max(self._counts) - min(self._counts) >= MAX_PERIODS * self.period:
            self._lengthen()

    def periods(self) -> dict[int, collections.Counter[K]]:
        """From the first to the last, with the empty ones."""
        first, last = min(self._counts, default=0), max(self._counts, default=-1)
        starts = range(first, last + 1, self.period)
        return {start: self._counts.get(start, collections.Counter()) for start in starts}

    def _lengthen(self) -> None:
        self.period = next((s for s in _SECONDS if s > self.period), 2 * self.period)
        merged: dict[int, collections.Counter[K]] = {}
        for start, counted in self._counts.items():
            merged.setdefault(start - start % self.period, collections.Counter()).update(counted)
        self._counts = merged
