"""The summary as one HTML page, with its charts."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterator
from typing import Any

from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from accel_sched.commands.report import tables
from accel_sched.commands.report.summary import NOVA, REAL, STEERED, WOULD
from accel_sched.commands.report.tables import Document, cell
from accel_sched.pages import plots, templates
from accel_sched.pages.templates import Headline, Row

# Inches.
_HEIGHT = 2.2
# The same in every chart, so that their times line up.
_PLOT_AREA = (0.06, 0.12, 0.91, 0.74)
# For ticks that are years, months, days, hours, minutes and seconds apart.
_TICKS = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"]
_LOOKS: dict[str, dict[str, Any]] = {
    STEERED: {"color": plots.PLUGIN},
    NOVA: {"color": plots.STOCK},
    WOULD: {"color": plots.PLUGIN, "linestyle": "--", "markerfacecolor": "white"},
}


def render(summary: Document) -> str:
    has_records = bool(summary["records"])
    remarks = [tables.span(summary) if has_records else "These files have no records."]
    return templates.render(
        "commands/report/page.html",
        remarks=remarks + [tables.PER_DECISION] * bool(tables.shadow_decisions(summary)),
        headlines=_figures(summary) if has_records else (),
        charts=_charts(summary),
        tables=[
            (table.title, table.header, [Row(name, cells) for name, *cells in table.rows])
            for table in (tables.of(summary) if has_records else ())
        ],
    )


def _charts(summary: Document) -> Iterator[tuple[str, str]]:
    each = f"in each {_length(summary['period_seconds'])}"
    if summary["warm_share"] is not None:
        yield f"Warm share {each}", _warm_share_chart(summary)
    for key, title in ("programmings", "Programmings"), ("refused", "Servers with no valid host"):
        if summary[key]:
            yield f"{title} {each}", _counts_chart(summary, key)


def _figures(summary: Document) -> Iterator[Headline]:
    if decisions := tables.shadow_decisions(summary):
        better = summary["would_do_better"]
        remark = f"{better:,} of {decisions:,} decisions"
        yield Headline("Would do better", cell(better / decisions), remark)
    warm = f"warm regions: {summary['warm']:,}"
    yield Headline("Warm share", cell(summary["warm_share"]), warm)
    overwrites = f"functions overwritten: {summary['overwrites']:,}"
    yield Headline("Programmings", cell(summary["programmings"]), overwrites)
    placed = f"servers placed: {summary['placed']:,}"
    yield Headline("No valid host", cell(summary["refused"]), placed)


def _length(seconds: int) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
    unit = next(unit for unit in units if seconds % units[unit] == 0)
    return unit if seconds == units[unit] else f"{seconds // units[unit]} {unit}s"


@plots.styled
def _warm_share_chart(summary: Document) -> str:
    figure, axes = _over_time(summary)
    for side in tables.sides(summary):
        shares = [period[side]["warm_share"] for period in summary["periods"]]
        # A period with no region asked for has no share, which is not a share of 0.
        points = [math.nan if share is None else share for share in shares]
        look = {"marker": "o", "markersize": 3.5, "clip_on": False, **_LOOKS[side]}
        axes.plot(_middles(summary), points, label=tables.SIDE_NAMES[side], **look)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return _finished(figure, axes, "warm_share")


@plots.styled
def _counts_chart(summary: Document, key: str) -> str:
    """What really happened in each period."""
    figure, axes = _over_time(summary)
    below = [0] * len(summary["periods"])
    for side in (side for side in tables.sides(summary) if side in REAL):
        heights = [period[side][key] for period in summary["periods"]]
        look = {"color": _LOOKS[side]["color"], "label": tables.SIDE_NAMES[side]}
        axes.bar(_middles(summary), heights, 0.8 * _days(summary), below, **look)
        below = [low + height for low, height in zip(below, heights)]
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    return _finished(figure, axes, key)


def _over_time(summary: Document) -> tuple[Figure, Axes]:
    figure = Figure((plots.WIDTH, _HEIGHT))
    axes = figure.add_axes(_PLOT_AREA)
    middles, margin = _middles(summary), max(_days(summary) / 2, 3 / dates.SEC_PER_DAY)
    axes.set_xlim(middles[0] - margin, middles[-1] + margin)
    utc = datetime.timezone.utc
    locator = dates.AutoDateLocator(utc)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    labels = dates.ConciseDateFormatter(locator, utc, _TICKS, show_offset=False)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(labels)
    axes.grid(axis="y", color=plots.RULE)
    axes.set_axisbelow(True)
    return figure, axes


def _finished(figure: Figure, axes: Axes, name: str) -> str:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1.02), ncols=3, frameon=False, borderpad=0)
    return plots.svg(figure, name)


def _days(summary: Document) -> float:
    """A period's length, in the unit of a time axis."""
    return float(summary["period_seconds"] / dates.SEC_PER_DAY)


def _middles(summary: Document) -> list[float]:
    starts = [datetime.datetime.fromisoformat(period["start"]) for period in summary["periods"]]
    return [start + _days(summary) / 2 for start in dates.date2num(starts)]  # type: ignore[no-untyped-call]
