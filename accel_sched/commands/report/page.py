"""The summary as one HTML page, with its charts."""

from __future__ import annotations

import datetime
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from accel_sched.commands.report import tables
from accel_sched.commands.report.summary import NOVA, REAL, STEERED, WOULD
from accel_sched.commands.report.tables import Document, cell
from accel_sched.pages import plots, templates
from accel_sched.pages.templates import Headline

_TEMPLATE = "commands/report/page.html"
# Each layout has a size in inches, the area of the plot, and the most ticks on the time axis. All
# charts share the area, so that their times line up. The second layout is for a phone.
_LAYOUTS = (
    ((plots.WIDTH, 2.0), (0.06, 0.14, 0.91, 0.8), 12),
    ((4.2, 1.9), (0.14, 0.15, 0.8, 0.79), 6),
)
# For ticks that are years, months, days, hours, minutes and seconds apart.
_TICKS = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"]
_COLOURS = {STEERED: plots.PLUGIN, NOVA: plots.STOCK, WOULD: "#5b4fb3"}
_BAND = (
    "A point is the most that any request left among the hosts that placement offered it, and the "
    "band goes down to the fewest."
)
_POINTS: dict[str, Any] = {"marker": "o", "markersize": 3.5, "clip_on": False}


class Chart(NamedTuple):
    title: str
    # There is one for each layout, and the page shows the one that fits the screen.
    svgs: Sequence[str]
    # The legend has names with their colours. It is HTML, since the names may be other people's.
    legend: Sequence[tuple[str, str]]
    note: str = ""


def render(summary: Document) -> str:
    if not summary["records"]:
        return templates.render(_TEMPLATE, span=tables.NO_RECORDS, tables=[])
    return templates.render(
        _TEMPLATE,
        span=tables.span(summary),
        headlines=_headlines(summary),
        shadow_note=tables.shadow_decisions(summary) and tables.PER_DECISION,
        charts=_charts(summary),
        tables=tables.of(summary),
        has_regions=tables.has_regions(summary),
        has_batches=bool(summary["batches"]),
    )


def _headlines(summary: Document) -> Iterator[Headline]:
    if decisions := tables.shadow_decisions(summary):
        better = summary["would_do_better"]
        remark = f"{better:,} of {decisions:,} decisions"
        yield Headline("Would do better", cell(better / decisions), remark)
    accelerated = f"with accelerators: {summary['accelerated']:,}"
    yield Headline("Servers placed", cell(summary["placed"]), accelerated)
    share = f"{summary['refused'] / summary['records']:.1%} of all servers"
    yield Headline("No valid host", cell(summary["refused"]), share)
    if tables.has_regions(summary):
        warm = f"warm regions: {summary['warm']:,}"
        yield Headline("Warm share", cell(summary["warm_share"]), warm)
        overwrites = f"functions overwritten: {summary['overwrites']:,}"
        yield Headline("Programmings", cell(summary["programmings"]), overwrites)
    for key, spans in itertools.islice(summary["batches"].items(), 1):
        batches = sum(span["batches"] for span in spans)
        together = sum(span["batches"] for span in spans if span["spanned"] == 1)
        remark = f"{together:,} of {batches:,} batches"
        yield Headline(f"Batches in one {key}", cell(together / batches), remark)


def _charts(summary: Document) -> Iterator[Chart]:
    each = f"in each {_length(summary['period_seconds'])}"
    sides = tables.sides(summary)
    real = [side for side in sides if side in REAL]
    if summary["warm_share"] is not None:
        yield Chart(f"Warm share {each}", _warm_share_chart(summary, sides), _legend(sides))
    if colours := dict(zip(summary["whole_hosts"], plots.PALETTE)):
        svgs = _whole_hosts_chart(summary, colours)
        yield Chart(f"Whole hosts {each}", svgs, list(colours.items()), _BAND)
    for key, title in ("programmings", "Programmings"), ("refused", "Servers with no valid host"):
        if summary[key]:
            yield Chart(f"{title} {each}", _counts_chart(summary, key, real), _legend(real))


def _legend(sides: Sequence[str]) -> list[tuple[str, str]]:
    """Without shadow mode there is only one side, which needs no name."""
    return [(tables.SIDE_NAMES[s], _COLOURS[s]) for s in sides if list(sides) != [STEERED]]


def _length(seconds: int) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
    unit = next(unit for unit in units if seconds % units[unit] == 0)
    return unit if seconds == units[unit] else f"{seconds // units[unit]} {unit}s"


@plots.styled
def _warm_share_chart(summary: Document, sides: Sequence[str]) -> list[str]:
    figure, axes = _over_time(summary)
    for side in sides:
        shares = [period[side]["warm_share"] for period in summary["periods"]]
        # A period with no region asked for has no share, which is not a share of 0.
        points = [math.nan if share is None else share for share in shares]
        dashes = "--" if side == WOULD else "-"
        axes.plot(_middles(summary), points, dashes, color=_COLOURS[side], **_POINTS)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return _svgs(figure, axes, "warm_share")


@plots.styled
def _whole_hosts_chart(summary: Document, colours: Mapping[str, str]) -> list[str]:
    figure, axes = _over_time(summary)
    periods = list(zip(_middles(summary), summary["periods"]))
    for name, colour in colours.items():
        # A period in which no request asked for the class has no figure.
        seen = {
            at: period["whole_hosts"][name]
            for at, period in periods
            if name in period["whole_hosts"]
        }
        fewest, most = ([counts[key] for counts in seen.values()] for key in ("fewest", "most"))
        axes.fill_between(list(seen), fewest, most, color=colour, alpha=0.2, linewidth=0)
        axes.plot(list(seen), most, color=colour, **_POINTS)
    _count_axis(axes, max(summary["whole_hosts"][name]["most"] for name in colours))
    return _svgs(figure, axes, "whole_hosts")


@plots.styled
def _counts_chart(summary: Document, key: str, sides: Sequence[str]) -> list[str]:
    figure, axes = _over_time(summary)
    below = [0] * len(summary["periods"])
    for side in sides:
        heights = [period[side][key] for period in summary["periods"]]
        axes.bar(_middles(summary), heights, 0.8 * _days(summary), below, color=_COLOURS[side])
        below = [low + height for low, height in zip(below, heights)]
    _count_axis(axes, max(below))
    return _svgs(figure, axes, key)


def _count_axis(axes: Axes, highest: int) -> None:
    axes.set_ylim(0, 1.05 * max(highest, 1))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.0f}")


def _over_time(summary: Document) -> tuple[Figure, Axes]:
    figure = Figure()
    axes = figure.add_subplot()
    middles, margin = _middles(summary), max(_days(summary) / 2, 3 / dates.SEC_PER_DAY)
    axes.set_xlim(middles[0] - margin, middles[-1] + margin)
    axes.grid(axis="y", color=plots.RULE)
    axes.set_axisbelow(True)
    return figure, axes


def _svgs(figure: Figure, axes: Axes, name: str) -> list[str]:
    svgs, utc = [], datetime.timezone.utc
    for size, area, ticks in _LAYOUTS:
        figure.set_size_inches(size)
        axes.set_position(area)
        locator = dates.AutoDateLocator(utc, ticks // 3, ticks)  # type: ignore[no-untyped-call]
        labels = dates.ConciseDateFormatter(locator, utc, _TICKS, show_offset=False)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(labels)
        svgs.append(plots.svg(figure, f"{name}{size}"))
    return svgs


def _days(summary: Document) -> float:
    """A period's length, in the unit of a time axis."""
    return float(summary["period_seconds"] / dates.SEC_PER_DAY)


def _middles(summary: Document) -> list[float]:
    starts = [datetime.datetime.fromisoformat(period["start"]) for period in summary["periods"]]
    return [start + _days(summary) / 2 for start in dates.date2num(starts)]  # type: ignore[no-untyped-call]
