"""What the charts of both kinds of replay share."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from accel_sched.pages import plots
from accel_sched.simulation import clock

# The time axis goes on a little, so that the last event shows.
_OVERRUN = 1.02


class Line(NamedTuple):
    colour: str
    dashes: str


STOCK, PLUGIN, THIRD = Line(plots.STOCK, "--"), Line(plots.PLUGIN, "-"), Line("#5b4fb3", "-.")


class TimeAxis(NamedTuple):
    """From the first server to the last event, in seconds."""

    first: float
    last: float

    @classmethod
    def over(cls, times: Iterable[float]) -> TimeAxis:
        finite = list(filter(math.isfinite, times))
        return cls(min(finite), max(finite))

    def place(self, time: float) -> float:
        """A time beyond the axis is at its end."""
        span = self.last - self.first
        return min(max(time - self.first, 0), span * _OVERRUN or 1) / clock.unit_for(span)[0]

    def draw(self, axes: Axes) -> None:
        unit = clock.unit_for(self.last - self.first)[1]
        axes.set_xlim(0, self.place(math.inf))
        axes.set_xlabel(f"{unit.capitalize()} since the first server")


def new_figure(height: float) -> Figure:
    """As wide as the page, and ``height`` inches high."""
    return Figure((plots.WIDTH, height), layout="constrained")


def bar(row: float, left: float, right: float, half: float) -> list[tuple[float, float]]:
    """The corners of a bar that is twice ``half`` thick, for a PolyCollection."""
    top, bottom = row - half, row + half
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


@plots.styled
def totals(
    name: str, time: TimeAxis, series: Mapping[str, tuple[Line, Iterable[tuple[float, int]]]]
) -> str:
    """A rising line for each label, from its events: a time and an amount each, in order."""
    figure = new_figure(2.3)
    axes = figure.subplots()
    for label, (line, events) in series.items():
        times, amounts = zip((time.first, 0), *events, (time.last, 0))
        places, sums = list(map(time.place, times)), list(itertools.accumulate(amounts))
        axes.step(places, sums, line.dashes, where="post", color=line.colour, label=label)
    time.draw(axes)
    axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color=plots.RULE)
    axes.legend(loc="upper left", framealpha=1, edgecolor="none")
    return plots.svg(figure, name)
