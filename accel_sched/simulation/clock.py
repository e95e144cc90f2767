"""The times of one trace, which are all seconds or all timestamps, and lengths of time in words."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import iso8601

from accel_sched.errors import BadInput

# Room for nanoseconds since 1970.
MAX_SECONDS = 1e19

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class Clock:
    def __init__(self, times: Sequence[str], dot_may_group: bool) -> None:
        """``dot_may_group``: the file may come from where 1.200 is twelve hundred."""
        self._first: tuple[str, str] | None = None
        # Marks that the file never shows to be decimal, as 0,5 or 1,25 would.
        self._doubtful_marks = [
            mark
            for mark in (",." if dot_may_group else ",")
            if all(_THOUSANDS.fullmatch(time) for time in times if mark in time)
        ]

    def lifetime(self, start: str, end: str) -> tuple[float, float]:
        """In seconds. A server with no end is never deleted."""
        if not start:
            raise BadInput("no start")
        first, last = self._seconds(start), self._seconds(end) if end else math.inf
        if last < first:
            raise BadInput(f"the end, {end}, is before the start, {start}")
        return first, last

    def _seconds(self, time: str) -> float:
        value, kind = self._number(time) if _NUMBER.fullmatch(time) else _timestamp(time)
        self._first = first_time, first_kind = self._first or (time, kind)
        if kind != first_kind:
            raise BadInput(
                f"{time} is {kind}, but {first_time} is {first_kind}; write all times alike"
            )
        return value

    def _number(self, time: str) -> tuple[float, str]:
        if any(mark in time for mark in self._doubtful_marks):
            raise BadInput(
                f"{time} may be in thousands or have decimals; write the times with no "
                "thousands separator, and with more or fewer than three decimals"
            )
        value = float(time.replace(",", "."))
        if abs(value) > MAX_SECONDS:
            raise BadInput(f"{time} is beyond the limit of {MAX_SECONDS:g} seconds")
        return value, "a number"


def _timestamp(time: str) -> tuple[float, str]:
    try:
        zoned = iso8601.parse_date(time, default_timezone=None).tzinfo
        seconds = iso8601.parse_date(time).timestamp()
    except iso8601.ParseError:
        raise BadInput(
            f"{time[:60]!r} is not a time; write seconds, such as 90.5, "
            "or ISO 8601, such as 2026-01-31T09:30:00Z"
        ) from None
    return seconds, f"a timestamp {'with' if zoned else 'without'} a time zone"


def in_words(seconds: float) -> str:
    size, unit = unit_for(seconds)
    return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"


def unit_for(seconds: float) -> tuple[int, str]:
    """The seconds in, and the name of, the largest unit that this time has two of."""
    larger = (86400, "days"), (3600, "hours"), (60, "minutes")
    return next((unit for unit in larger if abs(seconds) >= 2 * unit[0]), (1, "seconds"))
