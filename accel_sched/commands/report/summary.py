"""Adding up records, in memory that does not grow with their number."""

from __future__ import annotations

import collections
import dataclasses
import datetime
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Optional, TypeVar

from accel_sched.model.decision import Choice, Decision
from accel_sched.records.record import (
    COLD,
    OVERWRITES,
    PROGRAMMINGS,
    RELOADED,
    WARM,
    Record,
    RecordedRequest,
    counted_as,
)

# A side says whose choice is counted: the plugin's, or in shadow mode Nova's and the one that the
# plugin would have made.
STEERED, NOVA, WOULD = "steered", "shadow_nova", "shadow_plugin"
SIDES = (STEERED, NOVA, WOULD)
# The choices of these sides took effect.
REAL = (STEERED, NOVA)

# Each table has at most this many names. Later names are counted together.
MAX_NAMES = 1000
OTHERS = "(others)"
UNNAMED = "(no name)"
# A real log stays far below these, which hold for each flavor, function and period.
MAX_CAUSES = MAX_CLASSES = 50
MAX_PERIODS = 100

OF_REGIONS = (WARM, COLD, RELOADED, PROGRAMMINGS, OVERWRITES)
_OF_FUNCTIONS = (WARM, COLD, RELOADED, PROGRAMMINGS, "overwritten")
_OF_SERVERS = ("placed", "accelerated", "refused")

# Each is a multiple of the last, so that periods merge exactly. After these they double.
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400)

# The keys are a side and what is counted.
_Counts = collections.Counter[tuple[str, str]]

K = TypeVar("K")


class Summary:
    def __init__(self) -> None:
        self._span: tuple[datetime.datetime, datetime.datetime] | None = None
        self._timeline = _Timeline()
        self._regions: dict[str, collections.Counter[str]] = collections.defaultdict(
            collections.Counter
        )
        self._outcomes = _Outcomes()
        self._flavors: dict[str, _Outcomes] = collections.defaultdict(_Outcomes)
        self._functions: dict[str, _Outcomes] = collections.defaultdict(_Outcomes)
        self._refusals: collections.Counter[str] = collections.Counter()
        # In shadow mode, each project has the servers that we would have refused, by the cause.
        self._spared: dict[str, collections.Counter[str]] = collections.defaultdict(
            collections.Counter
        )
        self._classes: set[str] = set()
        # Each topology key and number of its domains has its batches, and their servers.
        self._batches: collections.Counter[tuple[str, int | None]] = collections.Counter()
        self._batched_servers: collections.Counter[tuple[str, int | None]] = collections.Counter()

    def add(self, record: Record) -> None:
        request, made, time = record.request, record.decision, record.request.time
        first, last = self._span or (time, time)
        self._span = min(first, time), max(last, time)
        period = self._timeline.period_at(time.timestamp())
        period.counts.update(_events(made))
        self._add_outcome(request, made)
        for code in {refused.code for refused in made.refusals}:
            self._refusals[_key(self._refusals, code, OTHERS)] += 1
        if made.choice and made.would_do_better and made.refusals and not made.would_choose:
            of_project = self._spared[_key(self._spared, request.project or UNNAMED, OTHERS)]
            of_project[_key(of_project, made.refusals[0].code, OTHERS, MAX_CAUSES)] += 1
        if made.choice:
            for device in made.choice.devices:
                if device.function is not None:
                    self._regions_of(device.function).update(counted_as(device))
                if device.overwrites is not None:
                    self._regions_of(device.overwrites)["overwritten"] += 1
        # Each record of a batch describes the whole request, so the first stands for them all.
        if record.index == 0:
            self._add_whole_hosts(request, period)
            self._add_batch(request)

    def document(self) -> dict[str, Any]:
        """Return what ``report -f json`` prints. The text and the page show this too."""
        periods, total = self._timeline.periods(), _Period()
        for period in periods.values():
            total.merge(period)
        first, last = (
            (_iso(time.timestamp()) for time in self._span) if self._span else (None, None)
        )
        busiest = sorted(self._regions.items(), key=lambda item: (-_asked(item[1]), item[0]))
        real = _figures(total.counts, *REAL)
        by_cause: collections.Counter[str] = collections.Counter()
        for (cause, *_), servers in self._outcomes.refused.items():
            by_cause[cause] += servers
        return {
            "records": real["placed"] + real["refused"],
            "first": first,
            "last": last,
            **real,
            "would_do_better": total.counts[WOULD, "better"],
            **{side: _figures(total.counts, side) for side in SIDES},
            "functions": {
                name: {key: counted[key] for key in _OF_FUNCTIONS} for name, counted in busiest
            },
            "no_valid_host": dict(by_cause.most_common()),
            "causes": self._outcomes.causes(),
            "refused_by_flavor": _most_refused(self._flavors),
            "refused_by_function": _most_refused(self._functions),
            "refused_devices": dict(self._refusals.most_common()),
            "would_refuse_by_project": {
                project: dict(codes.most_common())
                for project, codes in sorted(
                    self._spared.items(), key=lambda i: -sum(i[1].values())
                )
            },
            "whole_hosts": total.whole_hosts(),
            "batches": self._batches_by_key(),
            "period_seconds": self._timeline.seconds,
            "periods": [
                {
                    "start": _iso(start),
                    **{side: _figures(period.counts, side) for side in SIDES},
                    "whole_hosts": period.whole_hosts(),
                }
                for start, period in periods.items()
            ],
        }

    def _regions_of(self, function: str) -> collections.Counter[str]:
        return self._regions[_key(self._regions, function, OTHERS)]

    def _add_outcome(self, request: RecordedRequest, made: Decision) -> None:
        self._outcomes.add(made)
        self._flavors[_key(self._flavors, request.flavor or UNNAMED, OTHERS)].add(made)
        functions = (asked.function for asked in request.accelerators or () if asked.function)
        for key in {_key(self._functions, function, OTHERS) for function in functions}:
            self._functions[key].add(made)

    def _add_whole_hosts(self, request: RecordedRequest, period: _Period) -> None:
        for whole in request.whole_hosts:
            if whole.resource_class in self._classes or len(self._classes) < MAX_CLASSES:
                self._classes.add(whole.resource_class)
                seen = _Seen(whole.hosts, whole.hosts, (request.time, whole.hosts))
                period.see(whole.resource_class, seen)

    def _add_batch(self, request: RecordedRequest) -> None:
        if request.servers > 1:
            for span in request.spans:
                key = _key(self._batches, (span.key, span.count), (OTHERS, None))
                self._batches[key] += 1
                self._batched_servers[key] += request.servers

    def _batches_by_key(self) -> dict[str, list[dict[str, int | None]]]:
        """The keys stay in the site's order, narrowest first."""
        by_key: dict[str, list[dict[str, int | None]]] = {key: [] for key, _ in self._batches}
        for key, count in sorted(self._batches, key=lambda pair: (pair[1] is None, pair[1])):
            batches, servers = self._batches[key, count], self._batched_servers[key, count]
            by_key[key].append({"spanned": count, "batches": batches, "servers": servers})
        return by_key


class _Outcomes:
    """What became of some servers, such as those of one flavor."""

    def __init__(self) -> None:
        self.servers = 0
        # The keys are the last step, the filter of Nova's that is to blame, and the cause's code.
        self.refused = collections.Counter[tuple[str, Optional[str], Optional[str]]]()

    def add(self, made: Decision) -> None:
        self.servers += 1
        if made.choice is None:
            found = made.diagnosis
            name, code = (found.filter, found.code) if found else (made.last_filter, None)
            key = made.cause or "unknown", name, code
            self.refused[_key(self.refused, key, (OTHERS, None, None), MAX_CAUSES)] += 1

    def causes(self) -> list[dict[str, Any]]:
        commonest = sorted(self.refused.items(), key=lambda item: (-item[1], str(item[0])))
        return [
            {"cause": cause, "filter": name, "code": code, "servers": servers}
            for (cause, name, code), servers in commonest
        ]


def _most_refused(table: dict[str, _Outcomes]) -> dict[str, dict[str, Any]]:
    refused = {name: sum(tally.refused.values()) for name, tally in table.items() if tally.refused}
    return {
        name: {"servers": table[name].servers, "refused": count, "causes": table[name].causes()}
        for name, count in sorted(refused.items(), key=lambda item: (-item[1], item[0]))
    }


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
        yield from ((side, name) for device in choice.devices for name in counted_as(device))


def _figures(counted: _Counts, *sides: str) -> dict[str, Any]:
    figures = {key: sum(counted[side, key] for side in sides) for key in _OF_SERVERS + OF_REGIONS}
    asked = _asked(figures)
    return {**figures, "warm_share": round(figures[WARM] / asked, 4) if asked else None}


def _asked(figures: dict[str, int]) -> int:
    return figures[WARM] + figures[COLD] + figures[RELOADED]


def _key(table: Collection[K], key: K, others: K, limit: int = MAX_NAMES) -> K:
    return key if key in table or len(table) < limit else others


def _iso(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(int(seconds), datetime.timezone.utc).isoformat()


class _Seen(NamedTuple):
    """The whole hosts of one class that some requests left."""

    fewest: int
    most: int
    # This has the time of the last of those requests, and its figure.
    latest: tuple[datetime.datetime, int]


@dataclasses.dataclass
class _Period:
    counts: _Counts = dataclasses.field(default_factory=collections.Counter)
    seen: dict[str, _Seen] = dataclasses.field(default_factory=dict)

    def see(self, resource_class: str, new: _Seen) -> None:
        old = self.seen.get(resource_class, new)
        self.seen[resource_class] = _Seen(
            min(old.fewest, new.fewest), max(old.most, new.most), max(old.latest, new.latest)
        )

    def merge(self, other: _Period) -> None:
        self.counts.update(other.counts)
        for resource_class, seen in other.seen.items():
            self.see(resource_class, seen)

    def whole_hosts(self) -> dict[str, dict[str, int]]:
        return {
            name: {"fewest": fewest, "most": most, "latest": latest}
            for name, (fewest, most, (_, latest)) in sorted(self.seen.items())
        }


class _Timeline:
    """Periods of one length, which grows whenever there would be too many of them."""

    def __init__(self) -> None:
        self.seconds = _SECONDS[0]
        # The keys are the periods' starts, in seconds since 1970.
        self._periods: dict[int, _Period] = {}

    def period_at(self, time: float) -> _Period:
        if self._start(time) not in self._periods:
            self._periods[self._start(time)] = _Period()
            while max(self._periods) - min(self._periods) >= MAX_PERIODS * self.seconds:
                self._lengthen()
        return self._periods[self._start(time)]

    def periods(self) -> dict[int, _Period]:
        """Return them from the first to the last, with the empty ones."""
        first, last = min(self._periods, default=0), max(self._periods, default=-1)
        starts = range(first, last + 1, self.seconds)
        return {start: self._periods.get(start) or _Period() for start in starts}

    def _start(self, time: float) -> int:
        return int(time // self.seconds) * self.seconds

    def _lengthen(self) -> None:
        self.seconds = next((s for s in _SECONDS if s > self.seconds), 2 * self.seconds)
        shorter, self._periods = self._periods, {}
        for start, period in shorter.items():
            self._periods.setdefault(self._start(start), _Period()).merge(period)
