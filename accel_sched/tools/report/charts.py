"""The page's charts, as SVG elements."""

from __future__ import annotations

import datetime
import math
from typing import Any

from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from accel_sched.pages import plots
from accel_sched.tools.report import tables
from accel_sched.tools.report.summary import NOVA, REAL, STEERED, WOULD
from accel_sched.tools.report.tables import Document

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


@plots.styled
def warm_share(summary: Document) -> str:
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
def counts(summary: Document, key: str) -> str:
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
